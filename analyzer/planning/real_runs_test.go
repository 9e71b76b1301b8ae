package planning

import (
	"compress/gzip"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"

	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

// realRuns holds runs of real vLLM on real GPUs. They are not ours, and so are not in the repository.
const realRuns = "../../../shared/data/real-runs"

func openRun(t *testing.T, run, name string) *os.File {
	t.Helper()
	file, err := os.Open(filepath.Join(realRuns, run, name))
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// meansOf returns a function for the mean of a column of a run's table between two times.
func meansOf(t *testing.T, run, name string, from, to float64) func(column string) float64 {
	t.Helper()
	column := columnsOf(t, run, name)
	times := column("relative_time_sec")
	return func(name string) float64 {
		var inside []float64
		for i, value := range column(name) {
			if times[i] >= from && times[i] < to {
				inside = append(inside, value)
			}
		}
		return stat.Mean(inside, nil)
	}
}

func columnsOf(t *testing.T, run, name string) func(column string) []float64 {
	t.Helper()
	text, err := gzip.NewReader(openRun(t, run, name))
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return func(column string) (values []float64) {
		for _, row := range rows[1:] {
			value, err := strconv.ParseFloat(row[slices.Index(rows[0], column)], 64)
			if err != nil {
				t.Fatal(err)
			}
			values = append(values, value)
		}
		return values
	}
}

// truthOf returns the requests in flight and some figures in the middle half of a run. Loads and rates are
// the server's, since in some runs it had as many clients again as those whose requests were kept.
func truthOf(t *testing.T, run string) (inFlight int, seen map[figure.Figure]float64) {
	t.Helper()
	length := slices.Max(columnsOf(t, run, "clients.csv.gz")("relative_time_sec"))
	server, clients := meansOf(t, run, "server.csv.gz", length/4, length*3/4), meansOf(t, run, "clients.csv.gz", length/4, length*3/4)
	return int(math.Round(server("num_requests_running") + server("num_requests_waiting"))), map[figure.Figure]float64{
		figure.Throughput:         server("interval_throughput_tok_per_sec"),
		figure.Mean(catalog.TTFT): clients("ttft_ms") / 1000,
		figure.Mean(catalog.TPOT): clients("tpot_ms") / 1000,
		figure.Mean(catalog.E2E):  clients("latency_ms") / 1000,
	}
}

// TestRealRunsFromTheLogOfALighterOne logs the errors that the manual gives. It holds a forecast
// only to the direction: more clients get more tokens, each of them more slowly.
func TestRealRunsFromTheLogOfALighterOne(t *testing.T) {
	for _, c := range []struct {
		from, to  string
		sequences int
	}{
		{"llama-tp1-c16-offload-off", "llama-tp1-c32-offload-off", 32},
		{"llama-tp2-c128-offload-off", "llama-tp2-c256-offload-on", 256},
		{"llama-tp1-c32-offload-off", "llama-tp1-c256-offload-off", 256},
		{"llama-tp2-c16-offload-off", "llama-tp2-c128-offload-off", 128},
	} {
		t.Run(c.to, func(t *testing.T) {
			reader := serverlog.NewReader(serverlog.Range{}, time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC))
			if err := reader.Read(t.Context(), c.from, openRun(t, c.from, "server.log.gz")); err != nil {
				t.Fatal(err)
			}
			m, err := reader.Measurement()
			if err != nil {
				t.Fatal(err)
			}
			d := mustFit(t, m)
			server, w := d.Server, d.demand().workloads[0]
			clients, seen := truthOf(t, c.to)
			server.MaxSequences, w.Streams = c.sequences, clients
			f, err := d.Model.Forecast(w.limit(server), w.Traffic)
			if err != nil {
				t.Fatal(err)
			}
			t.Logf("%d clients; %s", clients, d.Model.Check)
			for _, of := range []figure.Figure{figure.Throughput, figure.Mean(catalog.E2E), figure.Mean(catalog.TPOT), figure.Mean(catalog.TTFT)} {
				got, _ := f.Figure(of)
				t.Logf("%s: %.4g (%.4g to %.4g), measured %.4g, off by %+.1f%%", of.Title, got.Value, got.Low, got.High, seen[of], 100*(got.Value/seen[of]-1))
			}
			lighter, before := truthOf(t, c.from)
			got, _ := f.Figure(figure.Throughput)
			if gain := got.Value / before[figure.Throughput]; gain <= 1 || gain >= float64(clients)/float64(lighter) {
				t.Errorf("%d clients in place of %d get %.2f times the tokens", clients, lighter, gain)
			}
		})
	}
}
