package planning

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A step is one of a measurement's in which every replica served throughout, with the latest settings.
type step struct {
	*tally.Tally
	engineSeconds float64
	// isSteady says that about as many requests finished as arrived.
	isSteady bool
}

// finished counts requests. Most logs tell only of replies.
func finished(t *tally.Tally) float64 {
	if t.Has(catalog.Requests) {
		return t.Counters[catalog.Requests]
	}
	return t.Counters[catalog.HTTPRequests] - t.Counters[catalog.HTTPErrors]
}

// queueOf returns the readings of the requests that waited for capacity.
func queueOf(t *tally.Tally) tally.Gauge {
	return cmp.Or(t.Gauges[catalog.QueuedRequests], t.Gauges[catalog.WaitingRequests])
}

// isQueued reports whether a queue stood, so that the engines' speed set the rate and not the clients.
func (s step) isQueued() bool {
	const shareOfRunning = 0.25
	queue := queueOf(s.Tally).Integral
	return queue > s.engineSeconds && queue > shareOfRunning*s.Gauges[catalog.RunningRequests].Integral
}

// latestReplica returns, of the replicas that were scraped last, the one whose settings are newest.
func latestReplica(g *measure.Group) *measure.Replica {
	since := func(r *measure.Replica) model.Time {
		if n := len(r.Configurations); n > 0 {
			return r.Configurations[n-1].Since
		}
		return r.Scraped[0].From
	}
	last := lastServing(g)
	if len(last) == 0 {
		return &measure.Replica{}
	}
	return slices.MaxFunc(last, func(a, b *measure.Replica) int { return cmp.Compare(since(a), since(b)) })
}

// lastServing returns the replicas that served in the last minute in which any did.
func lastServing(g *measure.Group) []*measure.Replica {
	if len(g.Scraped) == 0 {
		return nil
	}
	end := g.Scraped[len(g.Scraped)-1].To
	last := timespan.Span{From: end.Add(-time.Minute), To: end}
	return slices.DeleteFunc(slices.Clone(g.Replicas), func(r *measure.Replica) bool { return r.Scraped.Inside(last).Duration() == 0 })
}

// stepsLike returns the steps with traffic in which all replicas were well and had the settings of one.
func stepsLike(latest *measure.Replica, m *measure.Measurement, g *measure.Group) (steps []step) {
	for i := range g.Steps {
		span, t := m.Grid.At(i), &g.Steps[i]
		engines := enginesLike(latest, g, span)
		if engines == 0 || span.Duration() < m.Grid.Step || t.Counters[catalog.OutputTokens] == 0 {
			continue
		}
		// Between two readings, the requests in flight differ by chance by about the root of their number.
		const growthShare, chance = 0.1, 2
		tolerated := growthShare*finished(t) + chance*math.Sqrt(inFlight(m, g, i))
		steps = append(steps, step{t, float64(engines) * span.Duration().Seconds(), math.Abs(growth(m, g, i)) <= tolerated})
	}
	return steps
}

// enginesLike counts the engines that served in a span. It returns 0 if any of them did so for only
// a part of it, restarted, stalled or had other settings.
func enginesLike(latest *measure.Replica, g *measure.Group, span timespan.Span) (engines int) {
	for _, r := range g.Replicas {
		known := r.Scraped.Inside(span).Duration()
		if known == 0 && r.Bridged.Inside(span).Duration() == 0 {
			continue
		}
		restarted := slices.ContainsFunc(r.Restarts, timespan.Spans{span}.Covers)
		wasWell := known == span.Duration() && !restarted && r.Stalled().Inside(span).Duration() == 0
		if !wasWell || r.Revision != latest.Revision || !hadSettings(r, span, latest.Settings()) {
			return 0
		}
		engines += max(r.Engines, 1)
	}
	return engines
}

// hadSettings reports whether a replica had some settings throughout a span.
func hadSettings(r *measure.Replica, span timespan.Span, settings model.LabelSet) bool {
	for i, c := range r.Configurations {
		hadEnded := i+1 < len(r.Configurations) && r.Configurations[i+1].Since <= span.From
		if !hadEnded && c.Since < span.To && !areAlike(c.Settings, settings) {
			return false
		}
	}
	return true
}

// areAlike compares settings. The size of the KV cache differs a little from one start to the next.
func areAlike(a, b model.LabelSet) bool {
	const sizeTolerance = 0.05
	for _, label := range catalog.Settings {
		isSize := label == catalog.KVBlocksLabel || label == catalog.KVTokensLabel
		isNear := isSize && math.Abs(number(a[label])-number(b[label])) <= sizeTolerance*number(b[label])
		if a[label] != b[label] && !isNear {
			return false
		}
	}
	return true
}

// inFlight returns the mean number of requests that ran or waited in a step, or in the nearest one.
func inFlight(m *measure.Measurement, g *measure.Group, i int) float64 {
	i = min(max(i, 0), len(g.Steps)-1)
	gauges := g.Steps[i].Gauges
	return (gauges[catalog.RunningRequests].Integral + gauges[catalog.WaitingRequests].Integral) / m.Grid.At(i).Duration().Seconds()
}

// growth returns by how many the requests in flight rose during a step. At an edge they
// are taken to be halfway between the means of the steps on either side.
func growth(m *measure.Measurement, g *measure.Group, i int) float64 {
	return (inFlight(m, g, i+1) - inFlight(m, g, i-1)) / 2
}
