package serverlog_test

import (
	"compress/gzip"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/peertest"
)

// TestCapturedLogsAgreeWithTheEnginesPages holds the settings in a log to the labels that the same engine exported.
func TestCapturedLogsAgreeWithTheEnginesPages(t *testing.T) {
	t.Parallel()
	refusals := map[string]string{"vllm-0.36-data-parallel": "--api-server-count 1", "vllm-0.36-embeddings": "--disable-log-stats"}
	for _, c := range peertest.Captures(t) {
		t.Run(c.Name, func(t *testing.T) {
			m, err := readPart(t, c.Log, serverlog.Range{})
			if !strings.Contains(c.Log, "Avg prompt throughput") {
				if err == nil || !strings.Contains(err.Error(), refusals[c.Name]) {
					t.Error(err)
				}
				return
			} else if err != nil {
				t.Fatal(err)
			}
			d := m.Deployments[0]
			settings := d.Replicas[0].Settings()
			if d.Model != "tiny" || settings[catalog.KVTokensLabel] == "" || d.Down.Duration() > 0 {
				t.Errorf("%s with %v is down in %v", d.Model, settings, d.Down)
			}
			for label, value := range settings {
				exported := regexp.MustCompile(`[{,]` + string(label) + `="([^"]*)"`).FindStringSubmatch(c.After[0])
				if exported != nil && exported[1] != string(value) {
					t.Errorf("%s is %s in the log and %s on the page", label, value, exported[1])
				}
			}
			if c.Name == "vllm-0.10" { // The others served more than the load. Its last moments are in no line.
				expect(t, m, 0.02, figures{outputTokens: float64(c.Clients.OutputTokens), promptTokens: float64(c.Clients.PromptTokens)})
			}
		})
	}
}

// readColumns returns the columns of a compressed CSV file of numbers.
func readColumns(t *testing.T, path string) map[string][]float64 {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	columns := map[string][]float64{}
	for _, row := range rows[1:] {
		for i, name := range rows[0] {
			n, _ := strconv.ParseFloat(row[i], 64) // The columns that are compared have no gaps.
			columns[name] = append(columns[name], n)
		}
	}
	return columns
}

// TestRealRunsAgreeWithTheirMetrics holds logs of vLLM on real GPUs to the metrics that were read from it every second.
func TestRealRunsAgreeWithTheirMetrics(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("../../../shared/data/real-runs/*/server.csv.gz")
	if len(paths) == 0 {
		t.Skip("the real runs are not here")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			columns := readColumns(t, path)
			times := columns["timestamp_sec"]
			// The comparison is over the whole minutes that both have.
			at := func(seconds float64) time.Time { return time.Unix(int64(seconds), 0) }
			part := serverlog.Range{Start: at(times[0]).Add(time.Minute).Truncate(time.Minute), End: at(times[len(times)-1]).Truncate(time.Minute)}
			over := func(column string, margin float64) (growth, mean float64) {
				from, to := float64(part.Start.Unix())-margin, float64(part.End.Unix())+margin
				for i, values := 1, columns[column]; i < len(times); i++ {
					if inside := min(times[i], to) - max(times[i-1], from); inside > 0 {
						growth += (values[i] - values[i-1]) * inside / (times[i] - times[i-1])
						mean += values[i] * inside / (to - from)
					}
				}
				return growth, mean
			}

			log, err := os.ReadFile(strings.Replace(path, ".csv", ".log", 1))
			if err != nil {
				t.Fatal(err)
			}
			m, err := readPart(t, string(log), part)
			if err != nil {
				t.Fatal(err)
			}
			prompts := "prompt_tokens_total"
			if hasNote(m, "only those that were computed") {
				prompts = "prompt_tokens_local_compute"
			}
			whole := m.Whole(m.Total)
			// A line does not say when in its 10 s the tokens came, so those near the ends may fall on either side.
			for f, column := range map[figure.Figure]string{outputTokens: "generation_tokens_total", promptTokens: prompts} {
				least, _ := over(column, -10)
				most, _ := over(column, 10)
				if got, _ := whole.Figure(f); got.Value < least || got.Value > most {
					t.Errorf("%s = %v, want from %v to %v", f.Name, got.Value, least, most)
				}
			}
			// A log has every tenth reading of a gauge.
			_, running := over("num_requests_running", 0)
			_, kvPercent := over("kv_cache_usage_pct", 0)
			expect(t, m, 0.02, figures{meanRunning: running, meanKVUsage: kvPercent / 100, figure.Availability: 1})
			_, waiting := over("num_requests_waiting", 0)
			if got, _ := whole.Figure(meanWaiting); math.Abs(got.Value-waiting) > max(0.1, 0.05*waiting) {
				t.Errorf("%v wait, want %v", got.Value, waiting)
			}
		})
	}
}
