package serverlog_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

var (
	noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	now  = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)
)

// A script writes the lines of a server as time passes.
type script struct {
	clock time.Time
	lines []string
	// times has the time of each line, for prefixes.
	times []time.Time
}

func (s *script) write(line string) *script {
	s.lines, s.times = append(s.lines, line), append(s.times, s.clock)
	return s
}

func (s *script) log(level, message string) *script {
	return s.write(fmt.Sprintf("(APIServer pid=7) %s %s [some.py:1] %s", level, s.clock.Format("01-02 15:04:05"), message))
}

func (s *script) wait(d time.Duration) *script {
	s.clock = s.clock.Add(d)
	return s
}

// start takes a minute. arguments are further items of the dictionary.
func (s *script) start(arguments string) *script {
	s.log("INFO", "vLLM API server version 0.15.0").log("INFO", "non-default args: {'model': 'org/m'"+arguments+"}")
	return s.wait(time.Minute).log("INFO", "GPU KV cache size: 780,992 tokens").write("(APIServer pid=7) INFO:     Application startup complete.")
}

func (s *script) reply(request string, status int) *script {
	return s.write(fmt.Sprintf(`(APIServer pid=7) INFO:     127.0.0.1:5 - "%s HTTP/1.1" %d OK`, request, status))
}

const periodic = "Engine %03d: Avg prompt throughput: %.1f tokens/s, Avg generation throughput: %.1f tokens/s, " +
	"Running: %d reqs, Waiting: %d reqs, GPU KV cache usage: %.1f%%, Prefix cache hit rate: 25.0%%"

// busy writes so many lines, 10 s apart. Each stands for one request and 1,000 output tokens.
func (s *script) busy(lines int) *script {
	for range lines {
		s.wait(10*time.Second).reply("POST /v1/completions", 200).reply("GET /metrics", 200).log("INFO", fmt.Sprintf(periodic, 0, 400., 100., 8, 2, 50.))
	}
	return s
}

// rest writes the one line that an engine writes as it becomes idle.
func (s *script) rest() *script {
	return s.wait(10*time.Second).log("INFO", fmt.Sprintf(periodic, 0, 0., 0., 0, 0, 0.))
}

func (s *script) String() string { return strings.Join(s.lines, "\n") + "\n" }

// wrapped returns the log with each line as wrap gives it.
func (s *script) wrapped(wrap func(line string, at time.Time) string) string {
	var text strings.Builder
	for i, line := range s.lines {
		text.WriteString(wrap(line, s.times[i]) + "\n")
	}
	return text.String()
}

// startedAtNoon returns a server that is ready at noon.
func startedAtNoon(arguments string) *script {
	return (&script{clock: noon.Add(-time.Minute)}).start(arguments)
}

func readPart(t *testing.T, log string, part serverlog.Range) (*measure.Measurement, error) {
	t.Helper()
	reader := serverlog.NewReader(part, now)
	if err := reader.Read(t.Context(), "server.log", strings.NewReader(log)); err != nil {
		return nil, err
	}
	return reader.Measurement()
}

func read(t *testing.T, log string) *measure.Measurement {
	t.Helper()
	m, err := readPart(t, log, serverlog.Range{})
	if err != nil {
		t.Fatal(err)
	}
	return m
}

type figures map[figure.Figure]float64

var (
	outputTokens = figure.Total(catalog.OutputTokens)
	promptTokens = figure.Total(catalog.PromptTokens)
	httpRequests = figure.Total(catalog.HTTPRequests)
	meanRunning  = figure.Mean(catalog.RunningRequests)
	meanWaiting  = figure.Mean(catalog.WaitingRequests)
	meanKVUsage  = figure.Mean(catalog.KVUsage)
)

// expect holds the figures of all deployments together to a relative tolerance.
func expect(t *testing.T, m *measure.Measurement, tolerance float64, want figures) {
	t.Helper()
	for f, value := range want {
		got, absent := m.Whole(m.Total).Figure(f)
		if absent != "" || math.Abs(got.Value-value) > tolerance*value {
			t.Errorf("%s = %v %s, want %v", f.Name, got.Value, absent, value)
		}
	}
}

// exactly allows for the seven digits that a gauge keeps.
const exactly = 1e-5

func hasNote(m *measure.Measurement, part string) bool {
	return slices.ContainsFunc(m.Notes, func(note string) bool { return strings.Contains(note, part) })
}

func expectNote(t *testing.T, m *measure.Measurement, part string) {
	t.Helper()
	if !hasNote(m, part) {
		t.Errorf("no note has %q: %q", part, m.Notes)
	}
}
