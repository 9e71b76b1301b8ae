package main

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
)

// requireFirings compares each firing's name, namespace and severity, leaving out the alerts that only ever warn.
func requireFirings(t *testing.T, cfg *config.Config, f *fleet, want ...string) {
	t.Helper()
	cfg.Prometheus.URL = f.Serve(t)
	var got []string
	for _, firing := range replay(t, cfg, writerFor(t, cfg, f, false), f.Span()) {
		if !slices.Contains([]string{"EngineDown", "AvailabilityBudgetSlowBurn", "ErrorBudgetSlowBurn", "LatencyBudgetSlowBurn"}, firing.Alert) {
			got = append(got, fmt.Sprint(firing.Alert, " ", firing.Labels["namespace"], " ", firing.Labels["severity"]))
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestStagingWarnsOnceWhereProdPagesOnce(t *testing.T) {
	t.Parallel()
	f, outage := fleettest.New(hour), fleettest.Between(20*minute, 40*minute, down, healthy(0))
	f.Add(pod{Name: "m-0", Model: "m", Work: outage}, pod{Name: "m-0", Model: "m", Namespace: "staging-2", Address: "b", Work: outage})
	cfg := parseConfig(t, `alerts: {overrides: [{match: {namespace: staging-*}, labels: {severity: warning}}]}`)
	requireFirings(t, cfg, f, "ModelDown prod critical", "ModelDown staging-2 warning")
}

func TestAnAlertThatDoesNotPageHidesNoPage(t *testing.T) {
	t.Parallel()
	f := fleettest.New(hour)
	f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Between(20*minute, 40*minute, down, healthy(0))})
	cfg := parseConfig(t, `alerts: {overrides: [{match: {alertname: ModelDown}, labels: {severity: info}}]}`)
	requireFirings(t, cfg, f, "AvailabilityBudgetFastBurn prod critical", "ModelDown prod info")
}

func TestEachBrokenGPUPagesOnce(t *testing.T) {
	t.Parallel()
	f := fleettest.New(hour)
	f.Add(pod{Name: "m-0", Model: "m", Work: healthy})
	change := func(name string, series model.LabelSet, before, after float64) {
		f.Gauge(name, series, func(at time.Duration) float64 {
			return fleettest.Between(20*minute, 2*hour, work{Rate: after}, work{Rate: before})(at).Rate
		})
	}
	// A double-bit error raises an XID and a counter, and then the GPU stops answering.
	broken := model.LabelSet{model.InstanceLabel: "h", "gpu": "0", "uuid": "GPU-0"}
	change("booster_gpu_xid_errors_total", broken.Merge(model.LabelSet{"xid": "48"}), 0, 1)
	change("booster_gpu_ecc_errors_total", broken.Merge(model.LabelSet{"type": "uncorrected"}), 0, 1)
	change("booster_gpu_up", broken, 1, 0)
	change("booster_gpu_up", model.LabelSet{model.InstanceLabel: "h", "gpu": "1", "uuid": "GPU-1"}, 1, 0)
	requireFirings(t, config.Default(), f, "GPUFatalXID  critical", "GPULost  critical")
}
