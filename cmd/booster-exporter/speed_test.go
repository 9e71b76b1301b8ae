//go:build bench && linux

package main

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/gpu/nvml/nvmltest"
	"gpubooster/internal/peertest"
)

func TestSpeedScrape(t *testing.T) {
	program := peertest.Build(t, "booster-exporter")
	for _, c := range []struct {
		name             string
		host             nvmltest.Options
		engines, scrapes int
	}{
		{"8 GPUs", nvmltest.Options{}, 1, 100_000},
		{"8 GPUs, one hung", nvmltest.Options{Hung: []int{3}}, 1, 5000},
		{"16 GPUs, 16 engines", nvmltest.Options{GPUs: 16}, 16, 5000},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := []string{"--web.listen-address=127.0.0.1:0", "--poll-interval=1s", "--nvml-library", nvmltest.Library(t, c.host)}
			for i := range c.engines {
				args = append(args, "--engine-url", simulatedEngine(t), "--engine-gpus", fmt.Sprint(i))
			}
			cmd := exec.CommandContext(t.Context(), program, args...)
			url := start(t, cmd)
			page := await(t, url, `booster_engine_up.* 1`, `booster_gpu_sm_activ.*`)

			times, resident := make([]time.Duration, c.scrapes), []string{}
			for i := range times {
				begin := time.Now()
				get(t, url+"/metrics")
				if times[i] = time.Since(begin); (i+1)%(c.scrapes/5) == 0 {
					resident = append(resident, fmt.Sprintf("%.1f", peertest.Mebibytes(cmd.Process.Pid, "VmRSS")))
				}
			}
			slices.Sort(times)
			t.Logf("%d series: median %v (limit 2ms), p99 %v; resident %v MiB, peak %.1f (limit 25)", strings.Count(page, "\n")-strings.Count(page, "# "),
				times[len(times)/2], times[len(times)*99/100], resident, peertest.Mebibytes(cmd.Process.Pid, "VmHWM"))
		})
	}
}
