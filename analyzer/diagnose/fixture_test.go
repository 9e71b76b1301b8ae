package diagnose_test

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A minute is what one engine did in that time.
type minute struct{ tally.Tally }

// holding returns a minute in which an engine's gauges stood still.
func holding(running, waiting, kvUsage float64) *minute {
	var m minute
	for signal, value := range map[*catalog.Signal]float64{catalog.RunningRequests: running, catalog.WaitingRequests: waiting, catalog.KVUsage: kvUsage} {
		m.AddGauge(signal, tally.Gauge{Integral: 60 * value, Seconds: 60, Max: value})
	}
	return &m
}

func (m *minute) count(signal *catalog.Signal, n float64) *minute {
	m.Count(signal, n)
	return m
}

// serving adds requests of the given lengths.
func (m *minute) serving(requests, prompt, output float64) *minute {
	return m.count(catalog.Requests, requests).count(catalog.PromptTokens, requests*prompt).count(catalog.OutputTokens, requests*output)
}

// timing adds n samples of a latency, in vLLM's buckets.
func (m *minute) timing(signal *catalog.Signal, n, seconds float64) *minute {
	h := tally.Histogram{Edges: catalog.VLLMEdges[signal], Count: n, Sum: n * seconds, Summed: n}
	h.Cumulative = make([]float64, len(h.Edges))
	for i, edge := range h.Edges {
		if seconds <= edge {
			h.Cumulative[i] = n
		}
	}
	m.Add(tally.Tally{Histograms: map[*catalog.Signal]tally.Histogram{signal: h}})
	return m
}

// starting adds n first tokens, each after a time in the queue and one of prefill.
func (m *minute) starting(n, queue, prefill float64) *minute {
	return m.timing(catalog.TTFT, n, queue+prefill).timing(catalog.QueueTime, n, queue).timing(catalog.PrefillTime, n, prefill)
}

func (m *minute) times(n int) []*minute { return slices.Repeat([]*minute{m}, n) }

// faultsOf diagnoses the minutes of an engine that is known to have the flags, by the default objectives. There must be a fault.
func faultsOf(t *testing.T, minutes []*minute, flags ...string) []diagnose.Finding {
	t.Helper()
	start := model.TimeFromUnixNano(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).UnixNano())
	span := timespan.Span{From: start, To: start.Add(time.Duration(len(minutes)) * time.Minute)}
	grid := timespan.NewGrid(span, time.Minute)
	m := &measure.Measurement{Grid: grid, Fine: grid}
	pool := m.NewGroup(deployment.ID{Model: "m"})
	replica := &measure.Replica{Name: "a", Dialect: catalog.VLLM, Engines: 1, Steps: tally.NewColumns(grid.Len())}
	var err error
	if replica.Flags, err = engine.ParseFlags(flags, nil); err != nil {
		t.Fatal(err)
	}
	replica.Scraped, pool.Scraped, pool.Replicas = timespan.Spans{span}, timespan.Spans{span}, []*measure.Replica{replica}
	for i, each := range minutes {
		pool.Steps[i].Add(each.Tally)
		figure.Derive(&pool.Steps[i])
		replica.Steps.Add(i, pool.Steps[i])
		replica.Total.Add(pool.Steps[i])
	}
	d := *pool
	d.Pools, m.Deployments = []*measure.Group{pool}, []*measure.Group{&d}
	m.Complete(nil)

	cfg, whole := config.Default(), m.Whole(&d)
	findings := diagnose.Diagnose(diagnose.Case{Window: whole, Whole: whole, Objectives: cfg.Objectives, Config: cfg})
	faults := slices.DeleteFunc(findings, func(f diagnose.Finding) bool { return f.Kind != diagnose.Fault })
	if len(faults) == 0 {
		t.Fatal("no fault was found")
	}
	return faults
}

// expectFirst returns the first fault, which must have the id.
func expectFirst(t *testing.T, faults []diagnose.Finding, id string) diagnose.Finding {
	t.Helper()
	if faults[0].ID != id {
		t.Fatalf("want %s first, got %s: %s", id, faults[0].ID, faults[0].Evidence)
	}
	return faults[0]
}
