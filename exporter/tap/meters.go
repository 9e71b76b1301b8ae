package tap

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/exporter/metric"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

func nameOf(s *catalog.Signal) string { return s.Sources[0][0].Metric }

var (
	requests = metric.Counter(nameOf(catalog.TapRequests),
		"Inference requests by outcome: ok, client_error, server_error, stream_error, cut_short, abandoned_before_first_token or abandoned_after_first_token.", string(catalog.OutcomeLabel))
	unparsed = metric.Counter("booster_tap_unparsed_replies_total", "Generations that passed as ok in a form that the tap could not read.")
	tokens   = metric.Counter(nameOf(catalog.TapTokens), "Output tokens that passed, by the engine's count or else one for each chunk.")
	choices  = metric.Counter(nameOf(catalog.TapExtraChoices), "Choices after the first in replies that succeeded. vLLM counts each as a request.")
	ttft     = metric.Histogram(nameOf(catalog.TapTTFT), "Time from a streamed request's arrival to its first token.")
	itl      = metric.Histogram(nameOf(catalog.TapITL), "Time between the chunks of a stream.")
	tpot     = metric.Histogram(nameOf(catalog.TapTPOT), "Mean time per token after the first, of each stream that succeeded, with usage and one choice.")
	e2e      = metric.Histogram(nameOf(catalog.TapE2E), "Time from arrival to the end of each generation that succeeded.")
)

// Metrics lists what a Tap collects.
func Metrics() []*metric.Def {
	return []*metric.Def{requests, unparsed, tokens, choices, ttft, itl, tpot, e2e}
}

// meters have no label that a client could choose.
type meters struct {
	*prometheus.Registry
	requests                  map[catalog.Outcome]prometheus.Counter
	unparsed, tokens, choices prometheus.Counter
	ttft, itl, tpot, e2e      prometheus.Histogram
}

func newMeters(objectives []slo.Objective) *meters {
	m := &meters{Registry: prometheus.NewRegistry(), requests: map[catalog.Outcome]prometheus.Counter{}}
	counter := func(d *metric.Def, labels prometheus.Labels) prometheus.Counter {
		c := prometheus.NewCounter(prometheus.CounterOpts{Name: d.Name, Help: d.Help, ConstLabels: labels})
		m.MustRegister(c)
		return c
	}
	histogram := func(d *metric.Def, signal *catalog.Signal) prometheus.Histogram {
		edges := catalog.TapEdges(signal)
		for _, o := range objectives {
			if o.Figure.Signal == signal && o.Figure.Stat == figure.StatQuantile {
				edges = append(edges, o.Target)
			}
		}
		slices.Sort(edges)
		h := prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: d.Name, Help: d.Help, Buckets: slices.Compact(edges),
			// A microsecond to an hour is at most 1,016 buckets, so they need no limit.
			NativeHistogramBucketFactor: 1.03, NativeHistogramZeroThreshold: 1e-6,
		})
		m.MustRegister(h)
		return h
	}
	for _, o := range catalog.Outcomes {
		m.requests[o] = counter(requests, prometheus.Labels{string(catalog.OutcomeLabel): string(o)})
	}
	m.unparsed, m.tokens, m.choices = counter(unparsed, nil), counter(tokens, nil), counter(choices, nil)
	m.ttft, m.itl, m.tpot, m.e2e = histogram(ttft, catalog.TTFT), histogram(itl, catalog.ITL), histogram(tpot, catalog.TPOT), histogram(e2e, catalog.E2E)
	return m
}
