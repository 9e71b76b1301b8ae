package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
)

// minBadEvents keeps a few unlucky requests at night from waking anyone.
const minBadEvents = 10

// An indicator tells the bad events of a service objective from the rest. Each
// model's come from its taps while they see all, and otherwise from its engines.
type indicator struct {
	// bad and events record events per second over a window, and return the name.
	bad, events func(window string) string
	// requests is the record of requests per second.
	requests string
	// badness completes "5% of ...".
	badness string
	// One of the two may be nil.
	tap, engine *witness
}

// A witness is where events can be counted.
type witness struct {
	// bad, events and requests give rates by model.
	bad, events, requests func(query.Reading) string
	// play gives a replica so many events a minute, of which a share is bad. A tap
	// sees them as a part of the replica's traffic.
	play func(r replica, perMinute, badShare, part float64)
}

// indicator returns that of a goal, or silences the alert.
func (g *generator) indicator(name string, o goal) (indicator, bool) {
	switch {
	case !g.needs(name, catalog.OutputTokens):
		return indicator{}, false
	case o.Figure.Stat == catalog.ErrorRatio:
		return g.failures(name)
	case o.Figure.Stat == catalog.AbandonedRatio:
		return g.abandonment(name)
	default:
		return g.slowness(name, o)
	}
}

// recorder returns a function that records one of the witnesses' rates over a
// window. speaks names the record of the models for which the tap speaks.
func (g *generator) recorder(in indicator, speaks func() string, name, comment string, of func(*witness) func(query.Reading) string) func(string) string {
	return func(window string) string {
		var atTap, atEngine string
		if in.tap != nil {
			atTap = all(of(in.tap)(query.Over("rate", window)), speaks())
		}
		if in.engine != nil {
			atEngine = of(in.engine)(query.Over("rate", window))
		}
		return g.record(fmt.Sprintf("model:booster_%s:rate%s", name, window), comment, query.First("", atTap, atEngine))
	}
}

func badOf(w *witness) func(query.Reading) string      { return w.bad }
func eventsOf(w *witness) func(query.Reading) string   { return w.events }
func requestsOf(w *witness) func(query.Reading) string { return w.requests }

// slowness counts the samples above the first bucket edge at or over the target.
// Those surely missed it, while nothing is known of the ones in between.
func (g *generator) slowness(name string, o goal) (indicator, bool) {
	signal := o.Figure.Signal
	requests := signal
	if signal == catalog.ITL {
		requests = catalog.TTFT // One request has hundreds of gaps.
	}
	if !g.Has(catalog.AtTap[signal]) && !g.needs(name, signal, requests) {
		return indicator{}, false
	}
	var in indicator
	var names, texts []string
	watch := func(histogram, perRequest *catalog.Signal) *witness {
		edges := g.EdgesFor(o.Target, histogram, slices.DeleteFunc(slices.Clone(g.Models), func(m string) bool { return !admits(o.models, m) })...)
		i, _ := slices.BinarySearch(edges, o.Target)
		if i == len(edges) || !g.Has(perRequest) {
			return nil
		}
		edge := time.Duration(edges[i] * float64(time.Second)).Round(time.Microsecond)
		names = slices.Compact(append(names, strings.NewReplacer(".", "_", "µ", "u").Replace(edge.String())))
		texts = slices.Compact(append(texts, report.Quantity(edges[i], catalog.Seconds)))
		return g.overEdge(histogram, perRequest, edges[i])
	}
	if in.tap, in.engine = watch(catalog.AtTap[signal], query.TimedBy(signal)), watch(signal, requests); len(names) == 0 {
		g.silence(name, fmt.Sprintf("the replicas share no bucket edge at or above the %s target of %s", o.Name(), o.target()))
		return indicator{}, false
	}
	edgeText := texts[0]
	if len(texts) > 1 {
		edgeText += fmt.Sprintf(" (%s without a tap)", texts[1])
	}
	speaks := func() string { return g.tapTimesAll(signal) }
	in.requests = g.recorder(in, speaks, requests.Name+"_samples", "", requestsOf)("5m")
	in.events = g.recorder(in, speaks, signal.Name+"_samples", "", eventsOf)
	in.bad = g.recorder(in, speaks, signal.Name+"_over_"+strings.Join(names, "_or_"), fmt.Sprintf("%s samples over the bucket edge at %s.", signal.Title, edgeText), badOf)
	in.badness = fmt.Sprintf("%s samples were over %s", signal.Title, edgeText)
	return in, true
}

// overEdge is a histogram as the witness of samples above one of its edges.
func (g *generator) overEdge(histogram, perRequest *catalog.Signal, edge float64) *witness {
	return &witness{
		bad: func(rate query.Reading) string {
			return perModel(perReplica(g.Count(histogram, rate)) + " - " + perReplica(g.Buckets(histogram, rate, edge)))
		},
		events:   func(rate query.Reading) string { return perModel(g.Count(histogram, rate)) },
		requests: func(rate query.Reading) string { return perModel(g.Count(perRequest, rate)) },
		play: func(r replica, perMinute, badShare, part float64) {
			r.histogram(histogram, edge, perMinute, badShare)
			if perRequest != histogram {
				r.histogram(perRequest, edge, perMinute, 0)
			}
			if histogram.Sources[0][0].Dialect == catalog.Tap {
				r.tapped(perMinute, part)
			}
		},
	}
}

func (g *generator) failures(name string) (indicator, bool) {
	const overlap = "At an engine, a 5xx reply and a finish by an error may be one request, so the larger count stands."
	in := indicator{badness: "requests failed", tap: g.outcomes(catalog.TapErrors, catalog.OutcomeStreamError), engine: g.engineFailures()}
	if in.tap == nil && in.engine == nil {
		g.silence(name, noMetric(catalog.HTTPErrors))
		return indicator{}, false
	}
	in.events = g.recorder(in, g.tapSeesAll, "requests", "Requests, failed or not. An HTTP counter takes its model from its target.", eventsOf)
	in.bad = g.recorder(in, g.tapSeesAll, "failed_requests", overlap, badOf)
	if in.requests = in.events("5m"); in.tap != nil && in.engine != nil {
		atEngine := g.recorder(indicator{engine: in.engine}, nil, "failed_at_engine", overlap, badOf)
		in.bad = func(window string) string {
			atTap := in.tap.bad(query.Over("rate", window))
			return g.record("model:booster_failed_requests:rate"+window, "The few requests that miss the taps can burn a budget, so the engines' count stands if it is larger.",
				fmt.Sprintf("%s and %s unless %[1]s < %[3]s or %[3]s", atTap, g.tapSeesAll(), atEngine(window)))
		}
	}
	return in, true
}

func (g *generator) engineFailures() *witness {
	if failed, _ := g.Errors(rate5m); failed == "" {
		return nil
	}
	return &witness{
		bad: func(rate query.Reading) string {
			failed, _ := g.Errors(rate)
			return perModel(failed)
		},
		events: func(rate query.Reading) string {
			_, requests := g.Errors(rate)
			return perModel(requests)
		},
		play: func(r replica, perMinute, badShare, _ float64) {
			if g.Has(catalog.HTTPErrors) {
				r.set(catalog.HTTPErrors, rising(perMinute*badShare))
				r.set(catalog.HTTPRequests, rising(perMinute))
			} else {
				r.set(catalog.FailedRequests, rising(perMinute*badShare))
				r.set(catalog.Requests, rising(perMinute*(1-badShare)))
			}
		},
	}
}

func (g *generator) abandonment(name string) (indicator, bool) {
	if !g.needs(name, catalog.TapAbandoned) {
		return indicator{}, false
	}
	in := indicator{badness: "requests were abandoned", tap: g.outcomes(catalog.TapAbandoned, catalog.OutcomeAbandonedAfter)}
	in.events = g.recorder(in, g.tapSeesAll, "tapped_requests", "Requests, where the taps see all.", eventsOf)
	in.bad = g.recorder(in, g.tapSeesAll, "abandoned_requests", "Requests whose client hung up.", badOf)
	in.requests = in.events("5m")
	return in, true
}

// outcomes is the tap as the witness of some outcomes, or nil if there is none.
func (g *generator) outcomes(bad *catalog.Signal, example catalog.Outcome) *witness {
	if !g.Has(bad) {
		return nil
	}
	return &witness{
		bad:    func(rate query.Reading) string { return perModel(g.Series(bad, rate)) },
		events: func(rate query.Reading) string { return perModel(g.Series(catalog.TapRequests, rate)) },
		play: func(r replica, perMinute, badShare, part float64) {
			r.outcome(example, perMinute*badShare)
			r.tapped(perMinute*(1-badShare), part)
		},
	}
}

// tell gives an alert its stories. It fires when a share of 600 events a minute
// is bad, and is quiet with a calm number and share of them.
func (in indicator) tell(a alert, loud string, badShare float64, calm string, calmPerMinute, calmShare float64) alert {
	only := in.engine
	if only == nil {
		only = in.tap
	}
	a.fires = func(s *story) firing {
		r := s.serving(loud, 0)
		only.play(r, 600, badShare, 1)
		return firing{r.model(), badShare}
	}
	a.quiet = func(s *story) { only.play(s.serving(calm, 0), calmPerMinute, calmShare, 1) }
	if in.tap == nil || in.engine == nil {
		return a
	}
	a.firesAtTap = func(s *story) firing {
		r := s.serving(loud+", which the engine does not see", 0)
		in.tap.play(r, 600, badShare, 1)
		in.engine.play(r, 600, 0, 1)
		return firing{r.model(), badShare}
	}
	a.quiet = func(s *story) {
		r := s.serving(calm+". A tap on half of the traffic sees worse", 0)
		in.tap.play(r, 300, badShare, 0.5)
		in.engine.play(r, calmPerMinute, calmShare, 1)
	}
	return a
}

// inUse holds while replicas get over a request a minute each. A health probe
// every few minutes stays under that in a fleet of any size.
func (g *generator) inUse(requestsPerSecond string) string {
	return fmt.Sprintf("%s * 60 > %s", requestsPerSecond, g.replicas())
}

func admits(models query.Selector, name string) bool {
	return accepts(models, catalog.ModelLabel, model.LabelValue(name))
}
