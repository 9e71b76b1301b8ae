//go:build bench

package main

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
)

// TestSpeedRulesOnAFleetDay moves the incident around the clock: 13 hours before
// the end is the daily peak, and 1 hour the dead of night.
func TestSpeedRulesOnAFleetDay(t *testing.T) {
	const maxFirings, maxDelay, grace = 25, 5 * time.Minute, 10 * time.Minute
	for seed, ago := range []string{"1h", "4h20m15s", "7h", "13h", "18h30m45s", "23h"} {
		t.Run(ago, func(t *testing.T) {
			blocks := t.TempDir()
			text, err := exec.CommandContext(t.Context(), peertest.Program(t, "yardstick/fleetgen"), "-out", blocks, "-incident-ago", ago, "-seed", fmt.Sprint(seed+1)).Output()
			if err != nil {
				t.Fatal(err)
			}
			var truth struct {
				End  time.Time `json:"end"`
				From time.Time `json:"incident_start"`
				To   time.Time `json:"incident_end"`
			}
			if err := json.Unmarshal(text, &truth); err != nil {
				t.Fatal(err)
			}

			firings := replayRules(t, config.Default(), embeddedtest.ServeDir(t, blocks), truth.End.Add(-24*time.Hour), truth.End)
			counts, delay := map[string]int{}, 24*time.Hour
			for _, f := range firings {
				counts[f.Alert]++
				if f.Labels["severity"] != "critical" {
					continue
				}
				if f.Start.Before(truth.From) || f.Start.After(truth.To.Add(grace)) {
					t.Errorf("%s starts at %v, outside the incident from %v to %v", f.Alert, f.Start, truth.From, truth.To)
				}
				delay = min(delay, f.Start.Sub(truth.From))
			}
			t.Logf("%d firings, the first critical one after %v: %v", len(firings), delay, counts)
			if len(firings) > maxFirings || delay > maxDelay {
				t.Errorf("want at most %d firings, and a critical one within %v", maxFirings, maxDelay)
			}
		})
	}
}
