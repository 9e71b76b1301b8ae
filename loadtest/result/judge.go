package result

import (
	"cmp"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
)

// Figure returns one of the catalog's figures, if the run gives it.
func (r *Run) Figure(f figure.Figure) (figure.Estimate, bool) {
	server := cmp.Or(r.Server, &Server{})
	switch f {
	case figure.Rate(catalog.OutputTokens):
		return exactly(r.OutputRate)
	case figure.TotalThroughput:
		return exactly(r.TotalRate)
	case figure.Rate(catalog.Requests):
		return exactly(r.RequestRate)
	case figure.Total(catalog.Preemptions):
		return exactly(server.Preemptions)
	case figure.Mean(catalog.GPUUtilization):
		return exactly(server.GPUUtilization)
	case figure.GPUMemoryUtilization:
		return exactly(server.GPUMemory)
	case figure.ErrorRatio, figure.CacheHitRatio:
		if value, err := f.OfTally(r.counts()); err == nil {
			return value, true
		} else if f == figure.CacheHitRatio && server.CacheHitRatio != nil {
			return *server.CacheHitRatio, true
		}
	}
	switch l := r.latency(f.Signal); {
	case l != nil && f.Stat == figure.StatMean:
		return exactly(l.Mean)
	case l != nil && f.Stat == figure.StatQuantile:
		return l.Percentile(f.Percent())
	default:
		return figure.Estimate{}, false
	}
}

// counts returns what the clients counted, as an engine would have.
func (r *Run) counts() *tally.Tally {
	var t tally.Tally
	if failed := r.Requests.Failed; failed != nil {
		t.Count(catalog.Requests, float64(r.Requests.OK))
		t.Count(catalog.FailedRequests, float64(*failed))
	}
	if r.CachedTokens != nil && r.InputTokens != nil {
		t.Count(catalog.PromptTokens, float64(*r.InputTokens))
		t.Count(catalog.CachedTokens, float64(*r.CachedTokens))
	}
	figure.Derive(&t)
	return &t
}

func exactly(v *float64) (figure.Estimate, bool) {
	if v == nil {
		return figure.Estimate{}, false
	}
	return figure.Exactly(*v), true
}

// Judge gives the run's verdict on an objective. Latencies describe the requests
// that succeeded, so those that never finished can take a pass away.
func (r *Run) Judge(o slo.Objective) slo.Verdict {
	verdict := r.judgeFigure(o)
	switch {
	case o.Comparison == slo.AtMost && r.withUnfinished(o.Figure.Signal).judgeFigure(o) == slo.Missed:
		return slo.Missed
	case verdict == slo.Met && (r.StalledSeconds > 0 && o.Figure.IsService() || r.mayHideAMiss(o)):
		return slo.Undetermined
	case verdict == slo.Met && r.isInDoubt(o.Figure.Signal):
		return slo.Undetermined
	default:
		return verdict
	}
}

// mayHideAMiss reports whether unfinished requests were over a limit in a run
// that was read back from its printed form, which has no samples to weigh them by.
func (r *Run) mayHideAMiss(o slo.Objective) bool {
	unfinished := map[*catalog.Signal]*Latency{catalog.TTFT: r.UnfinishedTTFT, catalog.E2E: r.UnfinishedE2E}[o.Figure.Signal]
	return unfinished != nil && unfinished.samples == nil && o.Comparison == slo.AtMost && unfinished.Percentiles[99] > o.Target
}

// withUnfinished returns a run with only a lower bound of one latency over all
// requests: as if each unfinished one had been answered as the run ended.
func (r *Run) withUnfinished(s *catalog.Signal) *Run {
	var bound Run
	switch {
	case s == catalog.TTFT && r.UnfinishedTTFT != nil:
		bound.TTFT = merge([]*Latency{r.TTFT, r.UnfinishedTTFT})
	case s == catalog.E2E && r.UnfinishedE2E != nil:
		bound.E2E = merge([]*Latency{r.E2E, r.UnfinishedE2E})
	}
	return &bound
}

func (r *Run) judgeFigure(o slo.Objective) slo.Verdict {
	if value, known := r.Figure(o.Figure); known {
		return o.Judge(value)
	}
	return slo.NoData
}

// IsGood reports whether a successful request was within every latency limit
// among the objectives. Its TPOT stands for its ITL.
func IsGood(r *Record, objectives []slo.Objective) bool {
	delay := *cmp.Or(r.DispatchDelay, new(0.0))
	for _, o := range objectives {
		var value *float64
		limit := o.Target
		switch o.Figure.Signal {
		case catalog.TTFT:
			value, limit = r.TTFT, limit-delay
		case catalog.E2E:
			value, limit = r.Latency, limit-delay
		case catalog.ITL, catalog.TPOT:
			value = r.worstTPOT()
		}
		if value != nil && o.Comparison == slo.AtMost && *value > limit {
			return false
		}
	}
	return true
}

// Measurable reports whether a client can measure an objective's figure at all.
func Measurable(o slo.Objective) bool {
	return o.Figure.Signal != catalog.QueueTime && o.Figure.Signal != catalog.PrefillTime && o.Figure != figure.AbandonedRatio
}

// ServiceVerdict sums up the latency and error objectives.
func (r *Run) ServiceVerdict(objectives []slo.Objective) slo.Verdict {
	all := slo.Met
	for _, o := range r.Applicable(objectives) {
		switch verdict := r.Judge(o); {
		case !o.Figure.IsService() || !Measurable(o) || verdict == slo.Met:
		case verdict == slo.Missed:
			return slo.Missed
		default:
			all = slo.Undetermined
		}
	}
	return all
}
