package forecast_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
)

// A row is a run of real vLLM, as InferenceMAX publishes it.
type row struct {
	Model, HW          string
	TP, Conc, ISL, OSL int
	PerGPU             float64 `json:"output_tput_per_gpu"`
	MeanTTFT           float64 `json:"mean_ttft"`
	MedianTTFT         float64 `json:"median_ttft"`
	P99TTFT            float64 `json:"p99_ttft"`
	MeanTPOT           float64 `json:"mean_tpot"`
	MedianITL          float64 `json:"median_itl"`
	MeanE2E            float64 `json:"mean_e2el"`
}

func (r row) observation() forecast.Observation {
	return forecast.Observation{
		Server: forecast.NewServer(),
		Traffic: forecast.Traffic{
			Streams: r.Conc, Requests: 10 * r.Conc, Prompt: forecast.Between(r.ISL*8/10, r.ISL), Output: forecast.Between(r.OSL*8/10, r.OSL),
		},
		Seen: map[figure.Figure]float64{
			figure.Mean(catalog.TTFT): r.MeanTTFT, figure.Percentile(catalog.TTFT, 50): r.MedianTTFT, figure.Percentile(catalog.TTFT, 99): r.P99TTFT,
			figure.Mean(catalog.TPOT): r.MeanTPOT, figure.Percentile(catalog.ITL, 50): r.MedianITL, figure.Mean(catalog.E2E): r.MeanE2E,
			figure.Throughput: r.PerGPU * float64(r.TP),
		},
	}
}

// readServers leaves out the runs that queued behind a full KV cache, whose size is not recorded.
func readServers(t *testing.T) map[string][]row {
	text, err := os.ReadFile("../../../shared/data/sweeps/rows.json")
	if err != nil {
		t.Skip(err)
	}
	var rows []row
	if err := json.Unmarshal(text, &rows); err != nil {
		t.Fatal(err)
	}
	servers := map[string][]row{}
	for _, r := range rows {
		i := slices.IndexFunc(rows, func(o row) bool {
			return o.Conc == 4 && o.Model == r.Model && o.HW == r.HW && [3]int{o.TP, o.ISL, o.OSL} == [3]int{r.TP, r.ISL, r.OSL}
		})
		if name := fmt.Sprint(r.Model, r.HW, r.TP); i >= 0 && r.MedianTTFT <= 3*rows[i].MedianTTFT && r.MeanTTFT <= 12*rows[i].MeanTTFT {
			servers[name] = append(servers[name], r)
		}
	}
	return servers
}

func TestForecastsOfRealServers(t *testing.T) {
	figures := []figure.Figure{figure.Throughput, figure.Mean(catalog.E2E), figure.Mean(catalog.TTFT)}
	for name, task := range map[string]struct {
		isGiven func(row) bool
		limits  []float64
	}{
		"load":    {func(r row) bool { return r.Conc <= 16 }, []float64{0.06, 0.06, 0.09}},
		"lengths": {func(r row) bool { return r.ISL == r.OSL }, []float64{0.09, 0.11, 0.18}},
	} {
		misses := make([][]float64, len(figures))
		var inside, widths []float64
		for server, rows := range readServers(t) {
			var given []forecast.Observation
			for _, r := range rows {
				if task.isGiven(r) {
					given = append(given, r.observation())
				}
			}
			m, err := forecast.Fit(given, forecast.Hardware{})
			if err != nil {
				t.Fatal(server, err)
			}
			for _, r := range slices.DeleteFunc(rows, task.isGiven) {
				truth := r.observation()
				f, err := m.Forecast(truth.Server, truth.Traffic)
				if err != nil {
					t.Fatal(server, err)
				}
				for i, of := range figures {
					got, _ := f.Figure(of)
					want := truth.Seen[of]
					if misses[i] = append(misses[i], math.Abs(got.Value/want-1)); of == figure.Throughput {
						inside, widths = append(inside, map[bool]float64{true: 1}[got.Low <= want && want <= got.High]), append(widths, (got.High-got.Low)/want)
					}
				}
			}
		}
		share := stat.Mean(inside, nil)
		t.Logf("%s: %.0f%% of %d truths are inside ranges that are %.0f%% wide", name, 100*share, len(inside), 100*stat.Mean(widths, nil))
		if share < 0.8 {
			t.Fail()
		}
		for i, of := range figures {
			miss := stat.Mean(misses[i], nil)
			if t.Logf("%s: %s is off by %.1f%%", name, of.Name, 100*miss); miss > task.limits[i] {
				t.Errorf("the limit is %g%%", 100*task.limits[i])
			}
		}
	}
}
