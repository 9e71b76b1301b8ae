package rules

import (
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

// minBadEvents keeps a few unlucky requests at night from waking anyone.
const minBadEvents = 10

// Every objective with a budget records these two, under its own labels. Their ratio is the burn rate.
const (
	badEvents     = "deployment:booster_bad_events:rate5m"
	allowedEvents = "deployment:booster_allowed_events:rate5m"
)

// recordEvents records the events of a goal's figure, for all of its goals, or else silences the alert.
func (g *generator) recordEvents(name string, o goal) (q figure.EventsQuery, ok bool) {
	if !g.needs(name, catalog.OutputTokens) {
		return q, false
	}
	if o.Figure.Stat == figure.StatQuantile && (g.Has(o.Figure.Signal) || g.Has(catalog.AtTap[o.Figure.Signal])) && len(g.judgedHistograms(o)) == 0 {
		g.silence(name, fmt.Sprintf("the replicas have no bucket edge at or above the %s target of %s", o.Name(), o.target()))
		return q, false
	}
	if q = o.Figure.EventsQuery(g.Writer, o.Target); q.Bad == "" || q.All == "" {
		g.silence(name, noMetric(o.Figure.Signal))
		return q, false
	}
	ofFigure := model.LabelSet{slaLabel: model.LabelValue(o.Name())}
	join := fmt.Sprintf("on %s group_right ()", g.ByDeployment())
	budget := promql.Metric(budgets).Equal(ofFigure)
	g.addRecord(badEvents, "Adding 0 gives each deployment the labels of its objective.", fmt.Sprintf("%s + %s 0 * %s", q.Bad, join, budget), ofFigure)
	g.addRecord(allowedEvents, "", fmt.Sprintf("%s * %s %s", q.All, join, budget), ofFigure)
	return q, true
}

// judgedHistograms returns those of the engine and the tap that have a finite edge at or above a goal's target.
func (g *generator) judgedHistograms(o goal) []*catalog.Signal {
	return slices.DeleteFunc([]*catalog.Signal{o.Figure.Signal, catalog.AtTap[o.Figure.Signal]}, func(h *catalog.Signal) bool {
		if !g.Has(h) {
			return true
		}
		_, above := g.EdgesAround(h, o.Target)
		return len(above) == 0 || math.IsInf(above[0], 1)
	})
}

// ofGoals selects the series of some goals in a record.
func ofGoals(record string, goals []goal) string {
	var names []string
	for _, o := range goals {
		names = append(names, o.Name())
	}
	slices.Sort(names)
	return promql.Metric(record).OneOf(slaLabel, slices.Compact(names)...).String()
}

// burnRate records how many times its budget each objective spends in a window. Rates are added up
// and then divided: in a mean of ratios a quiet minute would weigh as much as a busy one.
func (g *generator) burnRate(window string) string {
	expr := fmt.Sprintf("sum_over_time(%s[%s]) / sum_over_time(%s[%[2]s])", badEvents, window, allowedEvents)
	if window == "5m" {
		expr = badEvents + " / " + allowedEvents
	}
	return g.addLateRecord("deployment:booster_burn:ratio"+window, expr)
}

// enoughBadEvents holds if a window has had minBadEvents.
func enoughBadEvents(window string) string {
	return fmt.Sprintf("sum_over_time(%s[%s]) * %g >= %d", badEvents, window, interval.Seconds(), minBadEvents)
}

// inUse holds while replicas get over a request a minute each. A health probe
// every few minutes stays under that in a fleet of any size.
func (g *generator) inUse(requestsPerSecond string) string {
	return fmt.Sprintf("on %s %s * 60 > %s", g.ByDeployment(), requestsPerSecond, g.replicas())
}

// playEvents gives a replica so many of a goal's events a minute, of which a share is bad. It
// counts them at the tap if atTap is true, or if only the tap can.
func (g *generator) playEvents(r replica, o goal, atTap bool, perMinute, badShare float64) {
	switch {
	case o.Figure.Stat == figure.StatQuantile:
		histograms := g.judgedHistograms(o)
		h := histograms[0]
		if atTap {
			h = histograms[len(histograms)-1]
		}
		_, above := g.EdgesAround(h, o.Target)
		r.histogram(h, above[0], perMinute, badShare)
		if perRequest, isGaps := map[*catalog.Signal]*catalog.Signal{catalog.ITL: catalog.TTFT, catalog.TapITL: catalog.TapTTFT}[h]; isGaps && g.Has(perRequest) {
			r.write(perRequest, catalog.CountSuffix, rising(perMinute))
		}
		if h.IsFrom(catalog.Tap) {
			r.tapped(perMinute)
		}
	case o.Figure == figure.AbandonedRatio:
		r.outcome(catalog.OutcomeAbandonedAfter, perMinute*badShare)
		r.tapped(perMinute * (1 - badShare))
	case !atTap && g.Has(catalog.HTTPErrors):
		r.set(catalog.HTTPErrors, rising(perMinute*badShare))
		r.set(catalog.HTTPRequests, rising(perMinute))
	case !atTap && (g.Has(catalog.FailedRequests) || !g.Has(catalog.TapErrors)):
		failures := catalog.FinishErrors
		if g.Has(catalog.FailedRequests) {
			failures, perMinute, badShare = catalog.FailedRequests, perMinute*(1-badShare), badShare/(1-badShare)
		}
		r.set(failures, rising(perMinute*badShare))
		r.set(catalog.Requests, rising(perMinute))
	default:
		r.outcome(catalog.OutcomeStreamError, perMinute*badShare)
		r.tapped(perMinute * (1 - badShare))
	}
}

// A plot is the two stories of an alert on events. It fires when a share of 600 events a minute
// is bad, and is quiet with a calm number and share of them.
type plot struct {
	loud          string
	loudShare     func(goal) float64
	calm          string
	calmPerMinute float64
	calmShare     func(goal) float64
}

func (g *generator) tell(a alert, p plot) alert {
	firingOf := func(s *story, r replica) firing { return firing{r.deployment(), p.loudShare(s.goal) / s.goal.Budget()} }
	a.fires = func(s *story) firing {
		r := s.serving(p.loud, 0)
		g.playEvents(r, s.goal, false, 600, p.loudShare(s.goal))
		return firingOf(s, r)
	}
	a.quiet = func(s *story) {
		g.playEvents(s.serving(p.calm, 0), s.goal, false, p.calmPerMinute, p.calmShare(s.goal))
	}
	o := a.goals[0]
	hasBothSources := o.Figure == figure.ErrorRatio && g.Has(catalog.TapErrors) && g.Has(catalog.HTTPErrors)
	if hasBothSources || o.Figure.IsLatency() && !slices.ContainsFunc(a.goals, func(o goal) bool { return len(g.judgedHistograms(o)) < 2 }) {
		a.firesAtTap = func(s *story) firing {
			r := s.serving(p.loud+", which the engine does not see", 0)
			g.playEvents(r, s.goal, true, 600, p.loudShare(s.goal))
			g.playEvents(r, s.goal, false, 600, 0)
			return firingOf(s, r)
		}
	}
	return a
}
