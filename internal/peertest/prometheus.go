//go:build peers || bench

package peertest

import (
	"os"
	"path/filepath"
	"testing"
)

// Store is a server that answers the Prometheus API.
type Store struct {
	// Name suits a subtest.
	Name string
	// Start serves the TSDB blocks in a folder, which it leaves unchanged, and
	// returns the server's base URL once all of them can be queried.
	Start func(tb testing.TB, blocks string) string
}

// Stores lists the servers on which every query must give the same answer.
func Stores() []Store {
	victoriaMetrics := func(program string) func(testing.TB, string) string {
		return func(tb testing.TB, blocks string) string { return startVictoriaMetrics(tb, program, blocks) }
	}
	return []Store{
		{"prometheus-3.16", Prometheus3},
		{"prometheus-2.42", Prometheus2},
		{"victoria-metrics-1.148", victoriaMetrics("bin/victoria-metrics")},
		{"victoria-metrics-1.79", victoriaMetrics("debian/usr/bin/victoria-metrics")},
		{"thanos", func(tb testing.TB, blocks string) string { return Thanos(tb, blocks, blocks) }},
	}
}

// Prometheus3 serves a copy of the blocks with Prometheus 3.16 and returns its base URL.
func Prometheus3(tb testing.TB, blocks string) string {
	tb.Helper()
	return startPrometheus(tb, "bin/prometheus", blocks, os.DevNull)
}

// Prometheus2 serves a copy of the blocks with Prometheus 2.42 and returns its base URL.
func Prometheus2(tb testing.TB, blocks string) string {
	tb.Helper()
	return startPrometheus(tb, "debian/usr/bin/prometheus", blocks, os.DevNull)
}

func startPrometheus(tb testing.TB, program, blocks, configFile string) string {
	tb.Helper()
	data := tb.TempDir()
	for _, block := range blockDirs(tb, blocks) {
		if err := os.CopyFS(filepath.Join(data, filepath.Base(block)), os.DirFS(block)); err != nil {
			tb.Fatal(err)
		}
	}
	address := FreeAddress(tb).String()
	url := "http://" + address
	start(tb, program, answers(url+"/-/ready"),
		"--web.listen-address="+address,
		"--config.file="+configFile,
		"--storage.tsdb.path="+data,
		"--storage.tsdb.retention.time=100y",
		"--storage.tsdb.max-block-duration=2h", // No compaction competes with the test.
	)
	return url
}

// blockDirs returns the blocks in a data folder, and fails the test if it has none.
func blockDirs(tb testing.TB, dir string) []string {
	tb.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		tb.Fatal(err)
	}
	var blocks []string
	for _, entry := range entries {
		block := filepath.Join(dir, entry.Name())
		if _, err := os.Stat(filepath.Join(block, "meta.json")); err == nil {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) == 0 {
		tb.Fatalf("%s holds no TSDB blocks", dir)
	}
	return blocks
}
