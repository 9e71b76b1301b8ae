//go:build bench && linux

package analyzer_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
	"gpubooster/internal/timespan"
)

var firstSeed = flag.Uint64("diagnosis-seed", 1_000_000, "first seed of the diagnosis' scenarios")

func TestSpeedDiagnosisScore(t *testing.T) {
	const seedsPerCause, seedsPerHealthy = 5, 3
	seed, trials, firsts, applications := *firstSeed, 0, 0, 0
	for _, c := range causes {
		for range seedsPerCause {
			seed, trials = seed+1, trials+1
			t.Run(fmt.Sprint(c.id, "/", seed), func(t *testing.T) {
				first, applied := c.try(t, seed)
				if first {
					firsts++
				}
				if applied {
					applications++
				}
			})
		}
	}
	for i, vary := range healthy {
		for range seedsPerHealthy {
			seed++
			t.Run(fmt.Sprint("healthy/", i, "/", seed), func(t *testing.T) { tryHealthy(t, seed, vary) })
		}
	}
	t.Logf("%d causes; first in %d of %d scenarios; %d proposals applied; %d healthy scenarios", len(causes), firsts, trials, applications, seedsPerHealthy*len(healthy))
	if firsts*10 < trials*9 {
		t.Error("the cause ranks first in less than 90%")
	}
}

func TestSpeedDiagnosisOfFleetIncidents(t *testing.T) {
	for i, ago := range []string{"1h7m", "5h", "9h33m", "13h", "17h41m", "22h2m"} {
		t.Run(ago, func(t *testing.T) {
			blocks := filepath.Join(t.TempDir(), "blocks")
			var truth struct {
				End  time.Time `json:"end"`
				From time.Time `json:"incident_start"`
				To   time.Time `json:"incident_end"`
			}
			text := output(t, peertest.Program(t, "yardstick/fleetgen"), "-out", blocks, "-incident-ago", ago, "-seed", fmt.Sprint(i+1))
			if err := json.Unmarshal(text, &truth); err != nil {
				t.Fatal(err)
			}
			r := analyze(t, embeddedtest.ServeDir(t, blocks), truth.End.Add(-24*time.Hour), truth.End)
			if len(r.Incidents) != 1 {
				t.Fatalf("want one incident, got %+v", r.Incidents)
			}
			in := r.Incidents[0]
			early, late := in.Start.Sub(truth.From), in.End.Sub(truth.To)
			t.Logf("at %s UTC: start off by %v, end by %v%s", truth.From.Format("15:04"), early, late, describeFindings(r.Findings))
			if max(early.Abs(), late.Abs()) > 5*time.Minute {
				t.Error("an end is off by more than 5 minutes")
			}
			if first := r.Findings[0]; len(in.Findings) == 0 || in.Findings[0] != first.ID || !strings.HasPrefix(first.Title, "The KV cache was full and requests queued") {
				t.Errorf("the incident is traced to %v, and %s is first", in.Findings, first.ID)
			}
		})
	}
}

func TestSpeedDiagnosisOf640GPUs(t *testing.T) {
	f, cfg := fleetSpec{days: 1, replicas: 80, seed: 1}.load(t), config.Default()
	cfg.Prometheus.URL = peertest.Prometheus3(t, f.blocks)
	client, scope, err := inventory.Connect(cfg)
	if err != nil {
		t.Fatal(err)
	}
	end := model.Time(f.End.UnixMilli())
	m, err := measure.Measure(t.Context(), client, measure.Request{Span: timespan.Span{From: end.Add(-24 * time.Hour), To: end}, Scope: scope})
	if err != nil {
		t.Fatal(err)
	}
	whole, best := m.Whole(m.Deployments[0]), time.Hour
	for range timedRuns {
		start := time.Now()
		diagnose.Diagnose(diagnose.Case{Window: whole, Whole: whole, Objectives: cfg.Objectives, Config: cfg})
		best = min(best, time.Since(start))
	}
	t.Logf("a day of %d GPUs is diagnosed in %v", len(m.Total.GPUs), best.Round(time.Millisecond))
}
