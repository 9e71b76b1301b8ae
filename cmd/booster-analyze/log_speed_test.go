//go:build bench && linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

// TestSpeedLog reads logs of 1 GB: that of a busy server, and the shapes that are hardest on time and on memory.
func TestSpeedLog(t *testing.T) {
	const (
		process  = "\x1b[0;36m(APIServer pid=995517)\x1b[0;0m "
		access   = process + "INFO:     127.0.0.1:56032 - \"POST /v1/chat/completions HTTP/1.1\" 200 OK\n"
		periodic = process + "INFO %s [loggers.py:257] Engine 000: Avg prompt throughput: 8568.3 tokens/s, Avg generation throughput: 2971.5 tokens/s, " +
			"Running: 249 reqs, Waiting: 7 reqs, GPU KV cache usage: 69.8%%, Prefix cache hit rate: 55.6%%, External prefix cache hit rate: 8.7%%\n"
	)
	program := peertest.Build(t, "booster-analyze")
	for _, shape := range []struct {
		name           string
		pods, requests int
	}{{"busy server", 1, 50}, {"a year of one quiet server", 1, 1}, {"200 pods with timestamps", 200, 0}, {"16 busy pods with timestamps", 16, 50}} {
		t.Run(shape.name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "server.log")
			file, err := os.Create(path)
			if err != nil {
				t.Fatal(err)
			}
			defer file.Close()
			w, lines := bufio.NewWriter(file), 0
			for at, size := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), 0; size < 1e9; at = at.Add(10 * time.Second) {
				for pod := range shape.pods {
					prefix := ""
					if shape.pods > 1 {
						prefix = fmt.Sprintf("[pod/chat-%d/vllm] %s ", pod, at.Format("2006-01-02T15:04:05.000000000Z"))
					}
					for range shape.requests {
						n, _ := w.WriteString(prefix + access) // Flush reports any error.
						size += n
					}
					n, _ := fmt.Fprintf(w, prefix+periodic, at.Format("01-02 15:04:05"))
					size, lines = size+n, lines+1
				}
			}
			if err := w.Flush(); err != nil {
				t.Fatal(err)
			}

			var result struct {
				Figures map[string]struct{ Value float64 }
			}
			usage := runForJSON(t, &result, program, "--log", path, "--format", "json")
			cpu, megabytes := time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), usage.Maxrss*1024/1e6
			t.Logf("%.1f s of CPU, %d MB at peak", cpu.Seconds(), megabytes)
			if cpu > 10*time.Second || megabytes > 200 {
				t.Error("the limits are 10 s and 200 MB")
			}
			if share := result.Figures["output_tokens"].Value / (29715 * float64(lines)); share < 0.9999 || share > 1.0001 {
				t.Errorf("the report has %v of the tokens", share)
			}
		})
	}
}
