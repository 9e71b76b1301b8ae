package analyzer

import (
	"context"
	"errors"
	"time"

	"gpubooster/analyzer/ledger"
	"gpubooster/internal/timespan"
)

// Ledger accounts for the part of the question's period that the query's span has reached.
func (a *Analyzer) Ledger(ctx context.Context, query Query, q ledger.Question) (*ledger.Ledger, error) {
	past := timespan.Span{From: q.Period.From, To: min(q.Period.To, query.Span.To)}
	if past.To.Sub(past.From) < time.Minute {
		return nil, errors.New("that period has not begun yet, or did so less than a minute ago")
	}
	m, err := a.narrowed(query).Measure(ctx, past)
	if err != nil {
		return nil, err
	}
	return ledger.New(m, a.config, q)
}
