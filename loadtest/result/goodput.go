package result

import (
	"cmp"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// GoodputLimits are the seconds within which a request counts as goodput. Zero is no limit.
type GoodputLimits struct {
	TTFT float64 `json:"ttft_seconds,omitempty"`
	TPOT float64 `json:"tpot_seconds,omitempty"`
	E2E  float64 `json:"e2e_seconds,omitempty"`
}

// LimitsOf returns the tightest limit on each latency among the objectives.
func LimitsOf(objectives []slo.Objective) *GoodputLimits {
	var l GoodputLimits
	places := map[*catalog.Signal]*float64{catalog.TTFT: &l.TTFT, catalog.ITL: &l.TPOT, catalog.TPOT: &l.TPOT, catalog.E2E: &l.E2E}
	for _, o := range objectives {
		if limit := places[o.Figure.Signal]; limit != nil && o.Comparison == slo.AtMost {
			*limit = min(cmp.Or(*limit, o.Target), o.Target)
		}
	}
	return &l
}

// RecountGoodput makes the goodput of a stored run of ours follow the present objectives. If they
// have changed and its records cannot be read, it is left out, with a warning.
func (r *Run) RecountGoodput(objectives []slo.Objective) {
	limits := LimitsOf(objectives)
	isCurrent := r.GoodputLimits != nil && *r.GoodputLimits == *limits
	if r.Tool != Tool || r.Goodput == nil || r.RequestRate == nil || isCurrent {
		return
	}
	judged, good := r.judgedPeriod(), 0
	err := r.eachRecord(func(record *Record) {
		if record.Error != nil {
			return
		}
		isJudged := r.Steady == nil || judged.holds(record.Dispatch)
		if isJudged {
			judged.ok++
		}
		if IsGood(record, objectives) {
			if good++; isJudged {
				judged.good++
			}
		}
	})
	if err != nil {
		r.Goodput, r.GoodputLimits, r.Requests.Good = nil, nil, 0
		r.Warnings = append(r.Warnings, "Goodput is left out, since it cannot be counted by the present objectives: "+err.Error()+".")
		return
	}
	r.Goodput = new(*r.RequestRate * float64(judged.good) / float64(max(judged.ok, 1)))
	r.GoodputLimits, r.Requests.Good = limits, good
}
