package gpus_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	dto "github.com/prometheus/client_model/go"

	"gpubooster/exporter/gpus"
)

// A rig is a Monitor with its own clock and a log that tests can read.
type rig struct {
	*gpus.Monitor
	t   *testing.T
	now time.Time
	log bytes.Buffer
}

func newRig(t *testing.T, opts gpus.Options) *rig {
	r := &rig{t: t, now: time.Unix(1_700_000_000, 0)}
	opts.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.Monitor = gpus.New(opts)
	t.Cleanup(r.Close)
	return r
}

// Describe makes the rig an unchecked prometheus.Collector.
func (*rig) Describe(chan<- *prometheus.Desc) {}

// poll runs a round five seconds after the last. Its error must hold the given
// text, or be nil if that is empty.
func (r *rig) poll(wantErr string) {
	r.t.Helper()
	r.now = r.now.Add(5 * time.Second)
	err := r.Poll(r.t.Context(), r.now)
	if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
		r.t.Fatalf("Poll: got error %v, want %q", err, wantErr)
	}
}

// gather scrapes the Monitor, and fails the test if the page is not clean.
func (r *rig) gather() []*dto.MetricFamily {
	r.t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r)
	families, err := registry.Gather()
	if err != nil {
		r.t.Fatal(err)
	}
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		r.t.Fatalf("promlint: %v %v", problems, err)
	}
	return families
}

// series returns the values that have a gpu label. A key is the name without
// "booster_gpu_", then the values of the labels other than gpu and uuid.
func (r *rig) series(index int) map[string]float64 {
	r.t.Helper()
	values := map[string]float64{}
	for _, family := range r.gather() {
		for _, m := range family.GetMetric() {
			key, wanted := strings.TrimPrefix(family.GetName(), "booster_gpu_"), false
			for _, label := range m.GetLabel() {
				if label.GetName() == "gpu" {
					wanted = label.GetValue() == fmt.Sprint(index)
				} else if label.GetName() != "uuid" {
					key += " " + label.GetValue()
				}
			}
			if wanted {
				values[key] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return values
}

// readings returns a GPU's series other than those that outlast a failure.
func (r *rig) readings(index int) map[string]float64 {
	r.t.Helper()
	values := r.series(index)
	maps.DeleteFunc(values, func(key string, _ float64) bool {
		return key == "up" || key == "reading_timestamp_seconds" || strings.HasPrefix(key, "info") || strings.HasPrefix(key, "xid_")
	})
	return values
}

func (r *rig) want(index int, key string, want float64) {
	r.t.Helper()
	if got, ok := r.series(index)[key]; !ok || got != want {
		r.t.Errorf("GPU %d: %s is %v (present: %v), want %v", index, key, got, ok, want)
	}
}

// wantUp checks each GPU against a digit. Only those that are up have readings.
func (r *rig) wantUp(want string) {
	r.t.Helper()
	var got strings.Builder
	for _, s := range r.States() {
		up := r.series(s.Index)["up"]
		fmt.Fprint(&got, up)
		if readings := r.readings(s.Index); s.Up != (up == 1) || s.Up != (len(readings) > 0) || s.HasEnergy && !s.Up {
			r.t.Errorf("GPU %d: up is %v with state %+v and readings %v", s.Index, up, s, readings)
		}
	}
	if got.String() != want {
		r.t.Errorf("up is %q, want %q", got.String(), want)
	}
}

func (r *rig) wantLoggedOnce(text string) {
	r.t.Helper()
	if got := strings.Count(r.log.String(), text); got != 1 {
		r.t.Errorf("%q is logged %d times, want once:\n%s", text, got, &r.log)
	}
}
