package forecast

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
)

// A trial is one run of the model.
type trial struct {
	perfmodel.Outcome
	// judged are the requests that count, and from and to the time that does.
	judged   []perfmodel.Request
	from, to time.Duration
	engines  int
	// samples holds each latency that has been asked for, in order of length.
	samples map[*catalog.Signal][]sample
}

type sample struct{ seconds, weight float64 }

// try serves the requests of a load, which it leaves as they are.
func try(s Server, costs perfmodel.Costs, load perfmodel.Load, isSteady bool) *trial {
	load.Requests = slices.Clone(load.Requests)
	t := &trial{judged: load.Requests, engines: s.Engines, samples: map[*catalog.Signal][]sample{}}
	// A token is taken to go from one pool to the other as fast as it comes from the second tier.
	fleet := perfmodel.Fleet{Settings: s.Settings, Costs: costs, Engines: s.Engines, PrefillEngines: s.PrefillEngines, Transfer: costs.Load}
	t.Outcome = perfmodel.Run(fleet, load)
	if n := len(t.judged); isSteady {
		// The first requests meet an empty server, and the last ones no newcomers.
		t.from, t.to, t.judged = t.judged[n/4].ArrivedAt, t.judged[n-1].ArrivedAt, t.judged[n/4:n-n/8]
		return t
	}
	for i := range t.judged {
		t.to = max(t.to, t.judged[i].LastTokenAt)
	}
	return t
}

// value returns a figure, or NaN if the model does not give it.
func (t *trial) value(f figure.Figure) float64 {
	sum := func(of func(*perfmodel.Request) float64) (total float64) {
		for i := range t.judged {
			total += of(&t.judged[i])
		}
		return total
	}
	prompts := func(r *perfmodel.Request) float64 { return float64(r.PromptTokens) }
	outputs := func(r *perfmodel.Request) float64 { return float64(r.OutputTokens) }
	switch {
	case f == figure.Throughput:
		return sum(outputs) / t.servingSeconds()
	case f == figure.TotalThroughput:
		return (sum(prompts) + sum(outputs)) / t.servingSeconds()
	case f == figure.Rate(catalog.Requests):
		return float64(len(t.judged)) / t.servingSeconds()
	case f == figure.Mean(catalog.RunningRequests):
		return sum(func(r *perfmodel.Request) float64 { return (r.LastTokenAt - r.AdmittedAt).Seconds() }) / t.servingSeconds()
	case f == figure.CacheHitRatio:
		return sum(func(r *perfmodel.Request) float64 { return float64(r.GPUHits + r.TierHits) }) / sum(prompts)
	case f.IsLatency() && f.Stat == figure.StatMean:
		return mean(t.latencies(f.Signal))
	case f.IsLatency() && f.Stat == figure.StatQuantile:
		return t.quantile(f.Signal, f.Quantile)
	default:
		return math.NaN()
	}
}

// servingSeconds is the time that the judged requests stand for. In a steady state that is
// the time over which they came, or over which they were let in if the queue grew.
func (t *trial) servingSeconds() float64 {
	if t.from == 0 {
		return t.to.Seconds()
	}
	first, last := t.judged[0], t.judged[len(t.judged)-1]
	return max(last.ArrivedAt-first.ArrivedAt, last.AdmittedAt-first.AdmittedAt).Seconds()
}

func (t *trial) latencies(signal *catalog.Signal) (all []sample) {
	if signal == catalog.ITL {
		for _, gap := range t.Gaps {
			if gap.At > t.from && gap.At <= t.to {
				all = append(all, sample{gap.Length.Seconds(), float64(gap.Count)})
			}
		}
		return all
	}
	all = make([]sample, 0, len(t.judged))
	for i := range t.judged {
		var took time.Duration
		switch r := &t.judged[i]; {
		case signal == catalog.TTFT:
			took = r.FirstTokenAt - r.ArrivedAt
		case signal == catalog.E2E:
			took = r.LastTokenAt - r.ArrivedAt
		case signal == catalog.QueueTime:
			took = r.AdmittedAt - r.QueuedAt
		case signal == catalog.PrefillTime:
			took = r.FirstTokenAt - r.AdmittedAt
		case r.OutputTokens > 1:
			took = (r.LastTokenAt - r.FirstTokenAt) / time.Duration(r.OutputTokens-1)
		default:
			continue
		}
		all = append(all, sample{took.Seconds(), 1})
	}
	return all
}

func mean(samples []sample) float64 {
	var sum, weights float64
	for _, s := range samples {
		sum, weights = sum+s.seconds*s.weight, weights+s.weight
	}
	return sum / weights
}

func (t *trial) quantile(signal *catalog.Signal, q float64) float64 {
	if t.samples[signal] == nil {
		t.samples[signal] = t.latencies(signal)
		slices.SortFunc(t.samples[signal], func(a, b sample) int { return cmp.Compare(a.seconds, b.seconds) })
	}
	var left float64
	for _, s := range t.samples[signal] {
		left += q * s.weight
	}
	for _, s := range t.samples[signal] {
		if left -= s.weight; left <= 0 {
			return s.seconds
		}
	}
	return math.NaN()
}
