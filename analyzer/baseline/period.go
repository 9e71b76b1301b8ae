// Package baseline finds what is normal for a deployment, and the targets that it meets
// in normal times. Its functions are pure.
package baseline

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// leastRequests is how many requests a period needs for its 95th percentile to mean something.
const leastRequests = 100

// A period is some steps with traffic, in order: at least an alert's window and leastRequests.
type period struct {
	tally.Tally
	spans timespan.Spans
}

func (p *period) add(o period) {
	p.Add(o.Tally)
	p.spans = p.spans.Plus(o.spans)
}

func sum(periods []period) (total period) {
	for _, p := range periods {
		total.add(p)
	}
	return total
}

func (p *period) misses(o slo.Objective) bool { return o.JudgeEvents(o.Events(&p.Tally)) == slo.Missed }

func requestsIn(t *tally.Tally) float64 {
	return max(t.Counters[catalog.Requests], t.Histograms[catalog.TTFT].Count, figure.ErrorRatio.Events(t, 0).All)
}

// periodsOf cuts a deployment's history into periods. It leaves out the steps in which
// the deployment was idle, down or stalled. What is left over joins the last period.
func periodsOf(m *measure.Measurement, g *measure.Group) (periods []period) {
	outages := outagesOf(g)
	var open period
	for i, step := range g.Steps {
		span := m.Grid.At(i)
		if requestsIn(&step) == 0 || outages.Inside(span).Duration() > 0 {
			continue
		}
		open.add(period{step, timespan.Spans{span}})
		if open.spans.Duration() >= figure.EventsWindow && requestsIn(&open.Tally) >= leastRequests {
			periods, open = append(periods, open), period{}
		}
	}
	if len(periods) > 0 {
		periods[len(periods)-1].add(open)
	}
	return periods
}

func outagesOf(g *measure.Group) timespan.Spans { return g.Down.Plus(g.Stalled()) }

const (
	// nearlyAll is the share of the time for which a target must be missed to be unfit.
	nearlyAll = 0.9
	// Less traffic than leastHistory, or than leastPeriods, may all be one incident.
	leastHistory = time.Hour
	leastPeriods = 3
)

// IsDefaultLatency reports whether o is a target for a latency that nobody chose.
func IsDefaultLatency(o slo.Objective) bool {
	return !o.Configured && o.Figure.Stat == figure.StatQuantile && o.HasBudget()
}

// Unfit returns the default latency targets that a deployment missed nearly all the time.
func Unfit(m *measure.Measurement, g *measure.Group, objectives []slo.Objective) (unfit []slo.Objective) {
	if m.Partial || !slices.ContainsFunc(objectives, IsDefaultLatency) {
		return nil
	}
	periods := periodsOf(m, g)
	for _, o := range objectives {
		var all, missed time.Duration
		for _, p := range periods {
			if all += p.spans.Duration(); IsDefaultLatency(o) && p.misses(o) {
				missed += p.spans.Duration()
			}
		}
		isLongEnough := all >= leastHistory && len(periods) >= leastPeriods
		if isLongEnough && missed.Seconds() >= nearlyAll*all.Seconds() {
			unfit = append(unfit, o)
		}
	}
	return unfit
}
