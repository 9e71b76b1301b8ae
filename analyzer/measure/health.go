package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/query"
)

// healthSignals are the signals behind GPU events.
var healthSignals = []*catalog.Signal{catalog.GPUXIDs, catalog.GPULastXID, catalog.GPUUncorrectedECC, catalog.GPUThermalThrottle, catalog.GPUPowerThrottle}

// A GPUEvent says that a GPU was throttled or had errors in a step.
type GPUEvent struct {
	Step int
	// Signal is catalog.GPUXIDs, GPUUncorrectedECC, GPUThermalThrottle or GPUPowerThrottle.
	Signal *catalog.Signal
	// XID is the code of an event of catalog.GPUXIDs.
	XID int
	// Amount is the number of errors, or the seconds of throttling.
	Amount float64
}

// A healthKey names one of a card's counters, whichever pod had the card.
type healthKey struct {
	card, metric string
	signal       *catalog.Signal
	// part is the XID or the reason for throttling.
	part model.LabelValue
}

func healthKeyOf(m catalog.Metric, series model.LabelSet) healthKey {
	key := healthKey{catalog.IdentifyGPU(series).Card(), m.Name, m.Signal, series[catalog.XIDLabel]}
	for _, label := range m.Term.Copies {
		key.part += series[label]
	}
	return key
}

// addEvents reads the health series among those found. It asks nothing if there
// are none, and otherwise only for readings above zero.
func (r *run) addEvents(ctx context.Context, gpus []*GPU, found []model.LabelSet) error {
	present := map[string]bool{}
	for _, series := range found {
		present[string(series[model.MetricNameLabel])] = true
	}
	var metrics []catalog.Metric
	for _, signal := range healthSignals { // One metric can serve two signals.
		metrics = append(metrics, slices.DeleteFunc(catalog.Metrics(signal), func(m catalog.Metric) bool { return !present[m.Name] })...)
	}
	if len(metrics) == 0 {
		return nil
	}
	atStart, err := r.client.Instant(ctx, over("last_over_time", r.GPUs.Named(slices.Sorted(maps.Keys(present))...), lookback), r.Span.From)
	if err != nil {
		return err
	}
	// since has the first step before which each card was read. A counter that
	// appears from then on was zero; one that is there sooner brings its past.
	since := map[string]int{}
	for _, g := range gpus {
		first := slices.IndexFunc(g.steps, func(t gpuReading) bool { return t != gpuReading{} })
		since[g.Card()] = min(cmp.Or(since[g.Card()], first+1), first+1)
	}
	for _, s := range atStart {
		since[catalog.IdentifyGPU(s.Labels).Card()] = 0
	}

	var mu sync.Mutex
	events := map[string][]GPUEvent{}
	err = inParallel(ctx, metrics, func(ctx context.Context, m catalog.Metric) error {
		rows, err := r.readHealth(ctx, m, atStart)
		mu.Lock()
		defer mu.Unlock()
		for key, row := range rows {
			events[key.card] = append(events[key.card], r.eventsOf(key, row, since[key.card])...)
		}
		return err
	})
	for card, all := range events {
		events[card] = distinct(all)
	}
	for _, g := range gpus {
		g.Events = events[g.Card()]
	}
	return err
}

// readHealth returns each counter's reading at every edge of the grid, or 0.
func (r *run) readHealth(ctx context.Context, m catalog.Metric, atStart []promapi.Series) (map[healthKey][]float64, error) {
	selector := slices.Concat(r.GPUs, query.SelectorOf(m.Term, ""))
	found, err := r.client.Steps(ctx, r.grid, func(step time.Duration) string {
		// An error is often followed by a reset within the step. Throttling is not.
		reading := over("max_over_time", selector, step)
		if m.Signal.Unit == catalog.Seconds {
			reading = over("max_over_time", selector, min(step, lookback))
		}
		return reading + " > 0"
	})
	rows := map[healthKey][]float64{}
	store := func(series model.LabelSet, edge int, v float64) {
		key := healthKeyOf(m, series)
		if rows[key] == nil {
			rows[key] = make([]float64, len(r.grid.Edges))
		}
		rows[key][edge] = max(rows[key][edge], v*m.Term.Scale)
	}
	for _, s := range atStart {
		if string(s.Labels[model.MetricNameLabel]) == m.Name && m.Term.Selects(s.Labels) && s.Points[0].V > 0 {
			store(s.Labels, 0, s.Points[0].V)
		}
	}
	for _, s := range found {
		for _, p := range s.Points {
			store(s.Labels, r.grid.Index(p.T)+1, p.V)
		}
	}
	return rows, err
}

// eventsOf turns readings at the edges into events in the steps from since on.
func (r *run) eventsOf(key healthKey, row []float64, since int) (events []GPUEvent) {
	last := row[0]
	for step, v := range row[1:] {
		if v == 0 || v == last {
			continue
		}
		e := GPUEvent{Step: step, Signal: key.signal, Amount: v}
		if v > last {
			e.Amount -= last
		}
		switch {
		case key.signal == catalog.GPULastXID:
			e = GPUEvent{Step: step, Signal: catalog.GPUXIDs, XID: int(v), Amount: 1}
		case key.signal == catalog.GPUXIDs:
			e.XID, _ = strconv.Atoi(string(key.part)) // Without a code it is still an error.
		case key.signal.Unit == catalog.Seconds:
			e.Amount = min(e.Amount, r.grid.At(step).Duration().Seconds())
		}
		if last = v; step >= since {
			events = append(events, e)
		}
	}
	return events
}

// distinct sorts events and keeps the largest of those that repeat one another,
// as two exporters or two reasons for throttling do.
func distinct(events []GPUEvent) []GPUEvent {
	order := func(a, b GPUEvent) int {
		return cmp.Or(cmp.Compare(a.Step, b.Step), cmp.Compare(a.Signal.Name, b.Signal.Name), cmp.Compare(a.XID, b.XID))
	}
	slices.SortFunc(events, func(a, b GPUEvent) int { return cmp.Or(order(a, b), cmp.Compare(b.Amount, a.Amount)) })
	return slices.CompactFunc(events, func(a, b GPUEvent) bool { return order(a, b) == 0 })
}
