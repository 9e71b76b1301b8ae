package serverlog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

const notTold measure.Absence = "the log does not tell this; it takes the server's metrics in Prometheus"

// Measurement returns what the logs tell. No log may be read after it.
func (r *Reader) Measurement() (*measure.Measurement, error) {
	for _, rep := range r.replicas {
		rep.finish()
	}
	if r.cells.err != nil {
		return nil, r.cells.err
	}
	if !slices.ContainsFunc(r.replicas, func(rep *replica) bool { return len(rep.streams) > 0 }) {
		return nil, r.explainNoLines()
	}
	// A router or a sidecar has access lines too. An idle replica has only those of its start.
	replicas := slices.DeleteFunc(slices.Clone(r.replicas), func(rep *replica) bool {
		isIdle := len(rep.launches) > 0 && len(rep.up) > 0 && !rep.tells[httpRequests]
		return len(rep.streams) == 0 && !isIdle
	})
	span, err := r.spanOf(replicas)
	if err != nil {
		return nil, err
	}
	replicas = slices.DeleteFunc(replicas, func(rep *replica) bool { return rep.watched().Inside(span).Duration() == 0 })

	interval := r.cells.width() / 2
	byModel := map[string][]*replica{}
	for _, rep := range replicas {
		interval = max(interval, rep.intervals.usual())
		byModel[rep.model] = append(byModel[rep.model], rep)
	}
	m := &measure.Measurement{NotTold: notTold, Notes: r.notes(replicas, span)}
	m.OmitsCachedPrompts = slices.ContainsFunc(replicas, func(rep *replica) bool {
		return rep.release == nil || rep.release.GreaterThanOrEqual(computedPromptsOnly)
	})
	m.Grid, m.Fine = measure.Grids(span, interval)
	for _, name := range slices.Sorted(maps.Keys(byModel)) {
		m.Deployments = append(m.Deployments, deploymentOf(m, name, byModel[name]))
	}
	m.Complete(nil)
	return m, nil
}

func (r *replica) watched() timespan.Spans { return timespan.Join(slices.Concat(r.up, r.down), 0) }

// spanOf returns the time from when a replica first served to the last line, cut to the
// part that was asked for. A cut moves to the edge of a cell.
func (r *Reader) spanOf(replicas []*replica) (timespan.Span, error) {
	var all timespan.Spans
	for _, rep := range replicas {
		all = all.Plus(rep.watched())
	}
	if all.Duration() == 0 {
		return timespan.Span{}, errors.New("the log covers no time; wait for more periodic lines")
	}
	whole := timespan.Span{From: all[0].From, To: all[len(all)-1].To}
	asked, part := whole, r.part
	if !part.End.IsZero() {
		asked.To = instantOf(part.End)
	}
	if !part.Start.IsZero() {
		if asked.From = instantOf(part.Start); part.Length > 0 {
			asked.To = asked.From.Add(part.Length)
		}
	} else if part.Length > 0 {
		asked.From = asked.To.Add(-part.Length)
	}
	span := whole
	if asked.From > whole.From {
		span.From = r.cells.endOf(asked.From)
	}
	span.To = min(whole.To, r.cells.endOf(asked.To))

	const longest = 400 * 24 * time.Hour
	covers := fmt.Sprintf("it covers %s to %s", whole.From.Time().UTC().Format(time.RFC3339), whole.To.Time().UTC().Format(time.RFC3339))
	switch {
	case span.Duration() == 0 || all.Inside(span).Duration() == 0:
		return span, fmt.Errorf("the log has nothing in that range; %s", covers)
	case span.Duration() > longest:
		return span, fmt.Errorf("the log is longer than %s, as %s; choose a part with --range", report.Duration(longest), covers)
	}
	return span, nil
}

func deploymentOf(m *measure.Measurement, modelName string, replicas []*replica) *measure.Group {
	pool := m.NewGroup(deployment.ID{Model: modelName, Labels: model.LabelSet{}})
	slices.SortStableFunc(replicas, func(a, b *replica) int { return cmp.Compare(a.name, b.name) })
	for _, rep := range replicas {
		measured := rep.describe(m.Grid.Whole())
		measured.Steps = tally.NewColumns(m.Grid.Len())
		rep.eachStep(m.Grid, measured, func(i int, c *cell, scraped time.Duration) {
			t := rep.countersOf(c)
			addGauges(&t, c, float64(measured.Engines)*scraped.Seconds())
			measured.Total.Add(t)
			measured.Steps.Add(i, t)
			pool.Steps[i].Add(t)
		})
		rep.eachStep(m.Fine, measured, func(i int, c *cell, _ time.Duration) { pool.Fine[i].Add(rep.countersOf(c)) })
		pool.Replicas = append(pool.Replicas, measured)
		pool.Scraped, pool.Down = pool.Scraped.Plus(measured.Scraped), pool.Down.Plus(measured.Down)
	}
	pool.Down = pool.Down.Minus(pool.Scraped)
	d := *pool
	d.Pools = []*measure.Group{pool}
	return &d
}

// describe returns all of a replica within a span but its tallies.
func (r *replica) describe(span timespan.Span) *measure.Replica {
	inside := func(spans []timespan.Span) timespan.Spans {
		return timespan.Join(spans, 0).Inside(span).Lasting(time.Millisecond)
	}
	name := fitToShow(r.name)
	measured := &measure.Replica{Name: name, Labels: model.LabelSet{model.InstanceLabel: model.LabelValue(name)}, Dialect: catalog.VLLM}
	measured.Scraped, measured.Down = inside(r.up).Minus(inside(r.untold)), inside(r.down)
	measured.Restarts = slices.DeleteFunc(slices.Clone(r.restarts), func(at instant) bool { return at <= span.From || at > span.To })
	for _, l := range r.launches {
		if l.at > span.To {
			break
		}
		if l.at <= span.From {
			measured.Configurations = nil
		}
		measured.Flags, measured.KVBytesPerGPU = l.flags, l.kvGiB*(1<<30)
		if !l.settings().Equal(measured.Settings()) {
			measured.Configurations = append(measured.Configurations, measure.Configuration{Since: max(l.at, span.From), Settings: l.settings()})
		}
	}
	measured.Engines = max(r.engines, len(r.ranks()), localEngines(measured.Flags))
	for _, rank := range r.ranks() {
		if s := r.streams[streamKey{engine: rank}]; s != nil {
			for _, stall := range inside(s.still.Lasting(figure.ShortestStall)) {
				measured.Stalls = append(measured.Stalls, measure.Stall{Span: stall, Engine: strconv.Itoa(rank)})
			}
		}
	}
	return measured
}

// localEngines returns the number of engines that the flags put behind this log. One that is never used writes no line.
func localEngines(flags engine.Flags) int {
	settings, err := engine.ReadSettings(flags)
	if err != nil || settings.MayLeaveHost {
		return 1
	}
	return settings.Data
}

// eachStep visits the steps in which the replica served or replied, each with the sum of its cells.
func (r *replica) eachStep(grid timespan.Grid, measured *measure.Replica, visit func(i int, c *cell, scraped time.Duration)) {
	span, width := grid.Whole(), r.cells.store.width()
	first := span.From + 1
	if len(r.up) > 0 && r.up[0].From == span.From {
		first-- // Replies in the log's first instant belong to no earlier step.
	}
	ends := slices.DeleteFunc(slices.Sorted(maps.Keys(r.cells.cells)), func(end instant) bool { return end < first || end.Add(-width) >= span.To })
	for i := range grid.Len() {
		var sum cell
		for ; len(ends) > 0 && min(ends[0], span.To) <= grid.Edges[i+1]; ends = ends[1:] {
			sum.add(r.cells.cells[ends[0]], 1)
		}
		if scraped := measured.Scraped.Inside(grid.At(i)).Duration(); scraped > 0 || sum != (cell{}) {
			visit(i, &sum, scraped)
		}
	}
}

func (r *replica) countersOf(c *cell) (t tally.Tally) {
	for i, signal := range counterSignals {
		if i == outputTokens || i == promptTokens || r.tells[i] {
			t.Count(signal, c.counters[i])
		}
	}
	figure.Derive(&t)
	return t
}

// addGauges adds those of c. An idle engine writes no line, so its load counts as zero
// for the rest of engineSeconds. Its hit rates have no value then.
func addGauges(t *tally.Tally, c *cell, engineSeconds float64) {
	for i, signal := range gaugeSignals {
		g := tally.Gauge{Integral: float64(c.gauges[i].integral), Seconds: float64(c.gauges[i].seconds), Max: float64(c.gauges[i].highest)}
		if i != hitRate && i != externalHitRate {
			g.Seconds = max(g.Seconds, engineSeconds)
		}
		if g.Seconds > 0 {
			t.AddGauge(signal, g)
		}
	}
}
