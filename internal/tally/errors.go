package tally

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// Errors counts requests and bounds how many of them failed.
type Errors struct {
	Attempts        float64
	AtLeast, AtMost float64
}

func (e *Errors) add(o Errors) {
	e.Attempts += o.Attempts
	e.AtLeast += o.AtLeast
	e.AtMost += o.AtMost
}

// errorsOf reads the failure counters of one replica.
func errorsOf(t *Tally) Errors {
	c := t.Counters
	switch {
	case t.Has(catalog.HTTPRequests):
		// A request that the engine failed may also have been answered 5xx.
		replies, finishes := c[catalog.HTTPErrors], c[catalog.FinishErrors]
		return Errors{c[catalog.HTTPRequests], max(replies, finishes), replies + finishes}
	case t.Has(catalog.FailedRequests):
		failed := c[catalog.FailedRequests]
		return Errors{c[catalog.Requests] + failed, failed, failed}
	case t.Has(catalog.FinishErrors):
		// Without HTTP counts nothing bounds the failures from above.
		return Errors{c[catalog.Requests], c[catalog.FinishErrors], c[catalog.Requests]}
	default:
		return Errors{}
	}
}

// Ratio returns the share of requests that failed, if there were any requests.
func (e Errors) Ratio() (slo.Estimate, bool) {
	lower := min(e.AtLeast/e.Attempts, 1)
	return slo.Between(lower, lower, min(e.AtMost/e.Attempts, 1)), e.Attempts > 0
}
