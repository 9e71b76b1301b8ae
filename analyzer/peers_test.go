//go:build peers

package analyzer_test

import (
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/internal/sim"
)

// A troubledHistory has two crashes, a rollout, errors, a surge, and a gap in
// which the engines served and nothing scraped them.
type troubledHistory struct {
	scenario sim.Scenario
	rollout  sim.Outage
	gap      sim.Window
	// gpus holds the readings that were recorded, by time since the start.
	gpus map[time.Duration][]sim.GPUReading
}

func newTroubledHistory() *troubledHistory {
	const m = time.Minute
	h := &troubledHistory{
		scenario: steadyLoad(240 * m),
		rollout:  crash("sim-1", 120*m, 3*m),
		gap:      sim.Window{From: 80 * m, For: 12 * m},
		gpus:     map[time.Duration][]sim.GPUReading{},
	}
	h.scenario.Outages = []sim.Outage{crash("sim-0", 40*m, 8*m), crash("sim-1", 65*m, 0), h.rollout}
	h.scenario.ErrorBursts = []sim.ErrorBurst{{From: 46 * m, For: 5 * m, Share: 0.1}}
	h.scenario.Surges = longDocuments(150 * m)
	return h
}

// record writes one scrape, as a Prometheus with service discovery would have.
func (h *troubledHistory) record(to *embedded.History, s sim.Scrape) error {
	elapsed := s.Time.Sub(h.scenario.Start)
	if elapsed > h.gap.From && elapsed < h.gap.From+h.gap.For {
		return nil
	}
	h.gpus[elapsed] = append(h.gpus[elapsed], s.GPUs...)
	if s.Job == sim.EngineJob && strings.HasPrefix(s.Instance, h.rollout.Host) && elapsed > h.rollout.From {
		if !s.Up {
			return to.Retire(s.Time, s.Job, s.Instance)
		}
		s.Instance = "new-" + s.Instance
	}
	return to.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer)
}

// truthAt returns the truth of the history's first part.
func (h *troubledHistory) truthAt(t *testing.T, elapsed time.Duration) sim.Truth {
	t.Helper()
	s := h.scenario
	s.Duration = elapsed
	truth, err := sim.Play(t.Context(), s, func(sim.Scrape) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return truth
}

// gpuMeans returns the means of the readings after from and up to to. Unlike a
// counter's, a gauge's values in the gap are lost to any analysis.
func (h *troubledHistory) gpuMeans(from, to time.Duration) figures {
	var n, busy, used, installed float64
	for elapsed, readings := range h.gpus {
		if elapsed <= from || elapsed > to {
			continue
		}
		for _, g := range readings {
			n, busy, used = n+1, busy+g.Busy, used+float64(g.MemoryUsedBytes)
			installed += float64(g.MemoryUsedBytes + g.MemoryFreeBytes + g.MemoryReservedBytes)
		}
	}
	return figures{"gpu_utilization_ratio": busy / n, "gpu_memory_ratio": used / installed}
}

func TestPeerStoresGiveTheTruth(t *testing.T) {
	// The history goes on after the ranges, which end between two scrapes.
	const end, offScrape = 217 * time.Minute, 1337 * time.Millisecond
	h := newTroubledHistory()
	blocks := embeddedtest.Blocks(t, func(to *embedded.History) error {
		_, err := sim.Play(t.Context(), h.scenario, func(s sim.Scrape) error { return h.record(to, s) })
		return err
	})
	atEnd := h.truthAt(t, end)
	if atEnd.Errors == 0 || atEnd.Preemptions == 0 {
		t.Fatalf("the history has %d errors and %d preemptions; it needs both", atEnd.Errors, atEnd.Preemptions)
	}
	ranges := []struct {
		name   string
		length time.Duration
		want   figures
	}{
		{"inside the history", end - 23*time.Minute, countedBetween(h.truthAt(t, 23*time.Minute), atEnd)},
		{"6h", 6 * time.Hour, figuresOf(atEnd)},
		{"24h", 24 * time.Hour, figuresOf(atEnd)},
		{"30d", 30 * 24 * time.Hour, figuresOf(atEnd)},
	}
	for _, r := range ranges {
		maps.Copy(r.want, h.gpuMeans(end-r.length, end))
		r.want["output_tokens_per_second"] = r.want["output_tokens"] / min(r.length, end).Seconds()
	}

	to := h.scenario.Start.Add(end + offScrape)
	for _, store := range peertest.Stores() {
		t.Run(store.Name, func(t *testing.T) {
			url := store.Start(t, blocks)
			for _, tc := range ranges {
				t.Run(tc.name, func(t *testing.T) {
					r := analyze(t, url, to.Add(-tc.length), to)
					checkAccuracy(t, r, tc.want)
					scraped, want := r.Coverage*tc.length.Seconds(), (min(tc.length, end) - h.gap.For).Seconds()
					if math.Abs(scraped-want) > 2*h.scenario.ScrapeInterval.Seconds() || r.DownSeconds != 0 {
						t.Errorf("%g s scraped and %g s down, want %g and 0", scraped, r.DownSeconds, want)
					}
					checkRestarts(t, r, 3, 2)
				})
			}
		})
	}
}
