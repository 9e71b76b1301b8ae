package planning

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/stat"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/tally"
)

// TrafficOf returns what all replicas were asked in a window, with a phase for each step. The window
// may be of another measurement of the deployment, such as a close-up.
func (d *Deployment) TrafficOf(w *measure.Window) forecast.Traffic {
	t := d.mixDuring(&w.Tally)
	for i := w.First; i < w.End; i++ {
		t.Phases = append(t.Phases, forecast.Phase{Length: w.M.Grid.At(i).Duration(), Rate: arrivalRate(w.M, w.Group, i)})
	}
	return t
}

// mixDuring returns the lengths and reuse of a tally, or the usual ones if it has too few requests.
func (d *Deployment) mixDuring(t *tally.Tally) forecast.Traffic {
	if finished(t) < leastRequests {
		return d.mix
	}
	whole, usual := d.mixOf(t, d.mix.Output.Spread), d.mixOf(&d.usual, d.mix.Output.Spread)
	// Long documents among chats fill a KV cache far sooner than as many requests of the mean lengths would.
	const leastShare, narrow = 0.01, 0.3
	long := figure.Percentile(catalog.PromptLength, 99)
	longest, err := long.OfTally(&d.usual)
	if err != nil || longest.IsOpen() || !t.Has(catalog.PromptLength) {
		return whole
	}
	share := long.Events(t, longest.Upper).Share().Lower - long.Events(&d.usual, longest.Upper).Share().Lower
	if !(share >= leastShare) || whole.Prompt.Mean <= usual.Prompt.Mean {
		return whole
	}
	rest := func(all, usual forecast.Lengths) forecast.Lengths {
		return forecast.Lengths{Mean: max((all.Mean-(1-share)*usual.Mean)/share, 1), Spread: narrow}
	}
	usual.Others = forecast.Others{Share: share, Prompt: rest(whole.Prompt, usual.Prompt), Output: rest(whole.Output, usual.Output)}
	return usual
}

// arrivalRate returns the requests a second that came in a step: those that finished, were shed or stayed.
func arrivalRate(m *measure.Measurement, g *measure.Group, i int) float64 {
	t := &g.Steps[i]
	arrivals := finished(t) + t.Counters[catalog.Rejections]
	if t.Has(catalog.Requests) { // A streamed reply is logged when it begins, so replies are arrivals already.
		arrivals += growth(m, g, i)
	}
	known := g.Known(m.Grid.At(i))
	if known == 0 {
		return 0
	}
	return max(arrivals, 0) / known.Seconds()
}

// assumedSpread is that of replies where nothing tells it: one in twenty is over twice the mean. Replies
// of one length would keep a closed loop in step, as real ones never do.
const assumedSpread = 0.5

// usualMix returns the lengths and reuse of some steps. No engine has a histogram of reply lengths in
// the catalog, but where nothing queues, a request's time varies as the length of its reply does.
func (d *Deployment) usualMix(steps []step) forecast.Traffic {
	free, _ := partition(steps, func(s step) bool { return !s.isQueued() })
	all := sumOf(steps)
	return d.mixOf(&all.Tally, cmp.Or(spreadOf(sumOf(free).Histograms[catalog.E2E]), assumedSpread))
}

// mixOf returns traffic with the lengths and reuse of a tally, and no load.
func (d *Deployment) mixOf(t *tally.Tally, outputSpread float64) (mix forecast.Traffic) {
	requests := finished(t)
	if requests <= 0 {
		return mix
	}
	mix.Prompt = forecast.Lengths{Mean: max(t.Counters[catalog.PromptTokens]/requests, 1), Spread: spreadOf(t.Histograms[catalog.PromptLength])}
	mix.Output = forecast.Lengths{Mean: max(t.Counters[catalog.OutputTokens]/requests, 1), Spread: outputSpread}
	if reuse, isKnown := figure.ReuseOf(t); isKnown {
		mix.Reuse = reuse.Hit.Value
	} else {
		mix.Reuse = loggedReuse(t)
	}
	if d.m.OmitsCachedPrompts {
		mix.Prompt.Mean /= 1 - mix.Reuse
	}
	return mix
}

// loggedReuse estimates the share of prompt tokens that came from a cache by the hit rates in a log.
// The second tier is asked for what the GPUs lacked.
func loggedReuse(t *tally.Tally) float64 {
	const most = 0.99
	hitRate := func(signal *catalog.Signal) float64 {
		if !t.Has(signal) {
			return 0
		}
		return t.Gauges[signal].Mean()
	}
	return min(1-(1-hitRate(catalog.LoggedHitRate))*(1-hitRate(catalog.LoggedExternalHitRate)), most)
}

// spreadOf returns the standard deviation of the logarithm of a histogram's samples, or 0 if it has none.
func spreadOf(h tally.Histogram) float64 {
	if h.Count == 0 || len(h.Edges) == 0 {
		return 0
	}
	var middles, widths, counts []float64
	lower, below := h.Edges[0]/2, 0.0
	add := func(upper, through float64) {
		if lower > 0 && through > below {
			middles, widths, counts = append(middles, math.Log(lower*upper)/2), append(widths, math.Log(upper/lower)), append(counts, through-below)
		}
		lower, below = upper, through
	}
	for i, edge := range h.Edges {
		add(edge, h.Cumulative[i])
	}
	add(2*lower, h.Count)
	if len(counts) < 2 {
		return 0
	}
	// Sheppard's correction takes out what putting each sample in the middle of its bucket adds.
	width := stat.Mean(widths, counts)
	return math.Sqrt(max(stat.PopVariance(middles, counts)-width*width/12, 0))
}
