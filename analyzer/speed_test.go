//go:build bench && linux

package analyzer_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/view"
	"gpubooster/internal/deployment"
	"gpubooster/internal/embedded"
	"gpubooster/internal/figure"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// timedRuns is the number of runs, after one that warms up, of which the best counts.
const timedRuns = 3

// A fleetSpec holds the parameters of the yardstick's fleetgen.
type fleetSpec struct{ days, replicas, seed int }

var (
	fleetDay   = fleetSpec{days: 1, replicas: 8, seed: 1}
	fleetMonth = fleetSpec{days: 30, replicas: 8, seed: 2}
)

func (s fleetSpec) String() string {
	return fmt.Sprintf("%dd-%dreplicas-seed%d", s.days, s.replicas, s.seed)
}

// A fleet is a generated history with the true figures of its last days.
type fleet struct {
	blocks string
	End    time.Time `json:"end"`
	Day    figures   `json:"1d"`
	Week   figures   `json:"7d"`
	Month  figures   `json:"30d"`
}

// load returns the fleet from .cache/fleets/, where it is generated once for
// each end date and replaces those of earlier dates.
func (s fleetSpec) load(t *testing.T) fleet {
	t.Helper()
	// This is fleetgen's end: the latest 04:00 UTC that is an hour old.
	date := time.Now().UTC().Add(-5 * time.Hour).Format(time.DateOnly)
	parent := filepath.Join("..", ".cache", "fleets", s.String())
	f := fleet{blocks: filepath.Join(parent, date, "blocks")}
	truthFile := filepath.Join(parent, date, "truth.json")

	// The truth is written last, so that an interrupted run is done again.
	text, err := os.ReadFile(truthFile)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.RemoveAll(parent); err != nil {
			t.Fatal(err)
		}
		text = output(t, peertest.Program(t, "yardstick/fleetgen"), "-out", f.blocks,
			"-days", strconv.Itoa(s.days), "-replicas", strconv.Itoa(s.replicas), "-seed", strconv.Itoa(s.seed))
		err = os.WriteFile(truthFile, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &f); err != nil {
		t.Fatalf("%s: %v", truthFile, err)
	}
	return f
}

// output runs a program and returns what it printed.
func output(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return text
}

func TestSpeedFleetAccuracy(t *testing.T) {
	worst := figures{}
	for _, spec := range []fleetSpec{fleetDay, {days: 1, replicas: 8, seed: 4}, {days: 7, replicas: 8, seed: 3}, fleetMonth} {
		t.Run(spec.String(), func(t *testing.T) {
			f := spec.load(t)
			truths := map[int]figures{1: f.Day, 7: f.Week, 30: f.Month}
			for _, store := range peertest.Stores() {
				t.Run(store.Name, func(t *testing.T) {
					server := store.Start(t, f.blocks)
					for _, days := range slices.Sorted(maps.Keys(truths)) {
						if days > spec.days {
							break
						}
						t.Run(fmt.Sprintf("%dd", days), func(t *testing.T) {
							for name, e := range checkFleet(t, server, f.End, days, truths[days]) {
								worst[name] = max(worst[name], e)
							}
						})
					}
				})
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(worst)) {
		if allowed := tolerances[name]; allowed.relative {
			t.Logf("worst error of %-26s %.4f%% (limit %g%%)", name, 100*worst[name], 100*allowed.limit)
		} else {
			t.Logf("worst error of %-26s %.6f (limit %g)", name, worst[name], allowed.limit)
		}
	}
}

// checkFleet checks the report on a fleet's last days and returns its errors.
func checkFleet(t *testing.T, server string, end time.Time, days int, truth figures) figures {
	t.Helper()
	if len(truth) == 0 {
		t.Fatal("fleetgen gave no truth for this range")
	}
	r := analyze(t, server, end.AddDate(0, 0, -days), end)
	if got := verdictOf(t, r, "ttft_p95_seconds"); got != slo.Undetermined {
		t.Errorf("ttft_p95 is %s, although its bucket holds the target", got)
	}
	return checkAccuracy(t, r, truth)
}

func TestSpeedMonthAgainstBaseline(t *testing.T) {
	f := fleetMonth.load(t)
	t.Logf("ratio %.2f (target 1, limit 1.5)", raceBaseline(t, f, peertest.Prometheus3(t, f.blocks)))
}

func TestSpeedRecordedMonthAgainstBaseline(t *testing.T) {
	f := fleetMonth.load(t)
	// The name holds the rules, so that a change to them is backfilled anew.
	blocks := fmt.Sprintf("%s-%x", f.blocks, crc32.ChecksumIEEE(fmt.Append(nil, query.Writer{Inventory: inventory.Expected(), Scheme: deployment.DefaultScheme()}.History())))
	if _, err := os.Stat(blocks); err != nil {
		draft, server := t.TempDir(), peertest.Prometheus3(t, f.blocks)
		rules := embedded.NewHistory(draft)
		if err := errors.Join(backfill(t.Context(), server, f.End.AddDate(0, 0, -31), f.End, rules), rules.Close(),
			os.CopyFS(blocks, os.DirFS(draft)), os.CopyFS(blocks, os.DirFS(f.blocks))); err != nil {
			t.Fatal(err, os.RemoveAll(blocks))
		}
	}
	server := peertest.Prometheus3(t, blocks)
	if !analyze(t, server, f.End.AddDate(0, 0, -30), f.End).Source.Recorded {
		t.Error("the recorded series were not used")
	}
	t.Logf("errors: %v", checkFleet(t, server, f.End, 30, f.Month))
	t.Logf("ratio %.2f (limit 0.2)", raceBaseline(t, f, server))
}

func TestSpeedMonthAnHourLaterAgainstBaseline(t *testing.T) {
	f := fleetMonth.load(t)
	server := peertest.Prometheus3(t, f.blocks)
	address, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	a := newAnalyzer(t, server)
	var ours, baseline []time.Duration
	var last *analyzer.Result
	var span timespan.Span
	for hoursLeft := timedRuns + 1; hoursLeft >= 0; hoursLeft-- {
		end := f.End.Add(-time.Duration(hoursLeft) * time.Hour)
		span = timespan.Span{From: model.TimeFromUnix(end.AddDate(0, 0, -30).Unix()), To: model.TimeFromUnix(end.Unix())}
		start := time.Now()
		if last, err = a.Report(t.Context(), analyzer.Query{Span: span}); err != nil {
			t.Fatal(err)
		}
		if err := report.WriteHTML(io.Discard, view.Report{Result: last}.Document()); err != nil {
			t.Fatal(err)
		}
		ours = append(ours, time.Since(start).Round(time.Millisecond))
		start = time.Now()
		output(t, peertest.Program(t, "yardstick/baseline"), "-port", address.Port(), "-range", "30d", "-end", end.Format(time.RFC3339))
		baseline = append(baseline, time.Since(start).Round(time.Millisecond))
	}
	checkAccuracy(t, last, f.Month)
	if fresh, err := a.Analyze(t.Context(), span); err != nil || !reflect.DeepEqual(fresh.Scope, last.Scope) {
		t.Errorf("a fresh reading differs: %v", err)
	}
	t.Logf("first view %v, then each hour %v; baseline %v", ours[0], ours[1:], baseline)
	t.Logf("ratio %.2f (limit 0.1)", slices.Min(ours[1:]).Seconds()/slices.Min(baseline).Seconds())
}

// raceBaseline returns the time of a month's report over that of the baseline.
func raceBaseline(t *testing.T, f fleet, server string) float64 {
	t.Helper()
	program := peertest.Build(t, "booster-analyze")
	address, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}

	// The two take turns, so that other load on the machine falls on both.
	var ours, baseline []time.Duration
	var peak float64
	for range 1 + timedRuns {
		wall, megabytes := timeReport(t, program, server, "30d", f.End, f.Month)
		ours, peak = append(ours, wall), max(peak, megabytes)
		start := time.Now()
		output(t, peertest.Program(t, "yardstick/baseline"), "-port", address.Port(), "-range", "30d", "-end", f.End.Format(time.RFC3339))
		baseline = append(baseline, time.Since(start).Round(time.Millisecond))
	}
	ours, baseline = ours[1:], baseline[1:]
	t.Logf("booster-analyze: best %v of %v, peak RSS %.0f MB", slices.Min(ours), ours, peak)
	t.Logf("baseline:        best %v of %v", slices.Min(baseline), baseline)
	return slices.Min(ours).Seconds() / slices.Min(baseline).Seconds()
}

func TestSpeedTenTimesTheReplicas(t *testing.T) {
	program := peertest.Build(t, "booster-analyze")
	var best []time.Duration
	for _, spec := range []fleetSpec{fleetDay, {days: 1, replicas: 80, seed: 1}} {
		t.Run(spec.String(), func(t *testing.T) {
			f := spec.load(t)
			server := peertest.Prometheus3(t, f.blocks)
			var walls []time.Duration
			var peak float64
			for range 1 + timedRuns {
				wall, megabytes := timeReport(t, program, server, "24h", f.End, f.Day)
				walls, peak = append(walls, wall), max(peak, megabytes)
			}
			walls = walls[1:]
			best = append(best, slices.Min(walls))
			t.Logf("best %v of %v, peak RSS %.0f MB (limit 200)", slices.Min(walls), walls, peak)
		})
	}
	if len(best) == 2 {
		t.Logf("ratio %.1f (limit 10)", best[1].Seconds()/best[0].Seconds())
	}
}

// timeReport runs the analyzer for a JSON report, checks the report, and returns
// the wall time and peak resident memory that it took.
func timeReport(t *testing.T, program, server, length string, end time.Time, truth figures) (wall time.Duration, megabytes float64) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "--prometheus-url", server, "--range", length, "--end", end.Format(time.RFC3339), "--format", "json")
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	// A child's rusage includes the peak of the process that started it. Its own
	// is read while it waits to write a report that is larger than the pipe.
	var text bytes.Buffer
	for err == nil {
		_, err = io.CopyN(&text, stdout, 32<<10)
		megabytes = max(megabytes, peertest.Mebibytes(cmd.Process.Pid, "VmHWM")*(1<<20)/1e6)
	}
	if err := cmd.Wait(); err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	wall = time.Since(start).Round(time.Millisecond)
	if megabytes == 0 {
		t.Error("the process ended before its memory was read")
	}
	checkReport(t, text.Bytes(), truth)
	return wall, megabytes
}

// checkReport checks that a JSON report is accurate and has its time series.
func checkReport(t *testing.T, text []byte, truth figures) {
	t.Helper()
	var report struct {
		Figures map[string]figure.Estimate
		Series  map[string][]*figure.Estimate
	}
	if err := json.Unmarshal(text, &report); err != nil {
		t.Fatal(err)
	}
	if series := report.Series["output_tokens_per_second"]; len(series) == 0 || slices.Contains(series, nil) {
		t.Error("the time series of throughput is missing or has holes")
	}
	checkAccuracy(t, &analyzer.Result{Figures: report.Figures}, truth)
}
