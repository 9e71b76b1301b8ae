package baseline

import (
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

const (
	// enoughBadEvents is the fewest that are more than bad luck. Alerts need as many.
	enoughBadEvents = 10
	// A period is abnormal at farAbove times the median period, however much periods vary,
	// and never under clearlyAbove times the upper quartile, unless that is more.
	farAbove     = 4
	clearlyAbove = 1.5
)

// split tells normal periods from incidents. An incident misses one of the objectives, and is
// far worse than the deployment's other periods.
func split(periods []period, objectives []slo.Objective) (normal, incidents []period) {
	var tests []func(period) bool
	for _, o := range objectives {
		switch {
		case o.Figure == figure.ErrorRatio:
			tests = append(tests, errorBurstTest(periods, o))
		case o.Figure.Stat == figure.StatQuantile:
			tests = append(tests, slowdownTest(periods, o))
		}
	}
	for _, p := range periods {
		if slices.ContainsFunc(tests, func(isIncident func(period) bool) bool { return isIncident(p) }) {
			incidents = append(incidents, p)
		} else {
			normal = append(normal, p)
		}
	}
	return normal, incidents
}

func errorBurstTest(periods []period, o slo.Objective) func(period) bool {
	var ratios stats.Sample
	for _, p := range periods {
		if events := o.Events(&p.Tally); events.All > 0 {
			ratios.Xs = append(ratios.Xs, events.Share().Lower)
		}
	}
	// The lower quartile is a normal period even if a burst fills most of the range.
	limit := farAbove * max(ratios.Quantile(0.25), o.Budget())
	return func(p period) bool {
		events := o.Events(&p.Tally)
		return events.Bad.Lower >= enoughBadEvents && events.Share().Lower > limit
	}
}

// slowdownTest uses Tukey's fence on the logarithms of the periods' means, so that the
// peaks of a deployment whose latency follows the hour of the day are normal.
func slowdownTest(periods []period, o slo.Objective) func(period) bool {
	var means stats.Sample
	for _, p := range periods {
		if mean, ok := p.mean(o); ok {
			means.Xs = append(means.Xs, mean)
		}
	}
	lower, median, upper := means.Quantile(0.25), means.Quantile(0.5), means.Quantile(0.75)
	limit := min(farAbove*median, upper*max(clearlyAbove, math.Pow(upper/lower, 1.5)))
	// Against a median that lies in a long overload, the overload would pass for normal.
	queueLimit := farAbove * lower
	return func(p period) bool {
		mean, ok := p.mean(o)
		return ok && p.misses(o) && (mean > limit || mean > queueLimit && p.isQueueing())
	}
}

// mean returns the mean of the latency that o limits.
func (p *period) mean(o slo.Objective) (float64, bool) {
	value, err := figure.Mean(o.Figure.Signal).OfTally(&p.Tally)
	return value.Value, err == nil
}

// isQueueing reports whether waiting in the queue was most of the time to the first token.
func (p *period) isQueueing() bool {
	queue, hasQueue := p.Histograms[catalog.QueueTime].Mean()
	ttft, hasTTFT := p.Histograms[catalog.TTFT].Mean()
	return hasQueue && hasTTFT && queue > ttft/2
}
