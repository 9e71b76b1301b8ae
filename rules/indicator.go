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

// An indicator tells the bad events of a latency or error objective from the rest.
type indicator struct {
	// bad and events record events per second over a window, and return the name.
	bad, events func(window string) string
	// requests is the record of requests per second.
	requests string
	// badness completes "5% of ...".
	badness string
	// play gives a replica so many events a minute, of which a share is bad.
	play func(r replica, perMinute, badShare float64)
}

// indicator returns that of a goal, or silences the alert.
func (g *generator) indicator(name string, o goal) (indicator, bool) {
	switch {
	case !g.needs(name, catalog.OutputTokens):
		return indicator{}, false
	case o.Figure.Stat == catalog.ErrorRatio:
		return g.failures(name)
	default:
		return g.slowness(name, o)
	}
}

// slowness counts the samples above the first bucket edge at or over the target.
// Those surely missed it, while nothing is known of the ones in between.
func (g *generator) slowness(name string, o goal) (indicator, bool) {
	signal := o.Figure.Signal
	requests := signal
	if signal == catalog.ITL {
		requests = catalog.TTFT // One request has hundreds of gaps.
	}
	if !g.needs(name, signal, requests) {
		return indicator{}, false
	}
	edges := g.Edges(signal, slices.DeleteFunc(slices.Clone(g.Models), func(m string) bool { return !admits(o.models, m) })...)
	i, _ := slices.BinarySearch(edges, o.Target)
	if i == len(edges) {
		g.silence(name, fmt.Sprintf("the replicas share no bucket edge at or above the %s target of %s", o.Name(), o.target()))
		return indicator{}, false
	}
	edge := edges[i]
	edgeText := report.Quantity(edge, catalog.Seconds)
	edgeName := strings.NewReplacer(".", "_", "µ", "u").Replace(time.Duration(edge * float64(time.Second)).Round(time.Microsecond).String())

	samples := func(s *catalog.Signal, window string) string {
		return g.record(fmt.Sprintf("model:booster_%s_samples:rate%s", s.Name, window), "", perModel(g.Count(s, query.Over("rate", window))))
	}
	return indicator{
		requests: samples(requests, "5m"),
		events:   func(window string) string { return samples(signal, window) },
		bad: func(window string) string {
			rate := query.Over("rate", window)
			return g.record(fmt.Sprintf("model:booster_%s_over_%s:rate%s", signal.Name, edgeName, window),
				fmt.Sprintf("%s samples over the bucket edge at %s.", signal.Title, edgeText),
				perModel(perReplica(g.Count(signal, rate))+" - "+perReplica(g.Buckets(signal, rate, edge))))
		},
		badness: fmt.Sprintf("%s samples were over %s", signal.Title, edgeText),
		play: func(r replica, perMinute, badShare float64) {
			r.histogram(signal, edge, perMinute, badShare)
			if requests != signal {
				r.histogram(requests, edge, perMinute, 0)
			}
		},
	}, true
}

func (g *generator) failures(name string) (indicator, bool) {
	if failed, _ := g.Errors(rate5m); failed == "" {
		g.silence(name, noMetric(catalog.HTTPErrors))
		return indicator{}, false
	}
	events := func(window string) string {
		_, requests := g.Errors(query.Over("rate", window))
		return g.record("model:booster_requests:rate"+window, "Requests, failed or not. An HTTP counter takes its model from its target.", perModel(requests))
	}
	return indicator{
		requests: events("5m"),
		events:   events,
		bad: func(window string) string {
			failed, _ := g.Errors(query.Over("rate", window))
			return g.record("model:booster_failed_requests:rate"+window, "A 5xx reply and a finish by an error may be one request, so the larger count stands.", perModel(failed))
		},
		badness: "requests failed",
		play: func(r replica, perMinute, badShare float64) {
			if g.Has(catalog.HTTPErrors) {
				r.set(catalog.HTTPErrors, rising(perMinute*badShare))
				r.set(catalog.HTTPRequests, rising(perMinute))
			} else {
				r.set(catalog.FailedRequests, rising(perMinute*badShare))
				r.set(catalog.Requests, rising(perMinute*(1-badShare)))
			}
		},
	}, true
}

// inUse holds while replicas get over a request a minute each. A health probe
// every few minutes stays under that in a fleet of any size.
func (g *generator) inUse(requestsPerSecond string) string {
	return fmt.Sprintf("%s * 60 > %s", requestsPerSecond, g.replicas())
}

func admits(models query.Selector, name string) bool {
	return accepts(models, catalog.ModelLabel, model.LabelValue(name))
}
