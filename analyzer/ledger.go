package analyzer

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/ledger"
	"gpubooster/internal/timespan"
)

// Ledger accounts for the part of a period that is over by now.
func (a *Analyzer) Ledger(ctx context.Context, q ledger.Question, now model.Time) (*ledger.Ledger, error) {
	past := timespan.Span{From: q.Period.From, To: min(q.Period.To, now)}
	if past.To.Sub(past.From) < time.Minute {
		return nil, errors.New("that period has not begun yet, or did so less than a minute ago")
	}
	m, err := a.Measure(ctx, past)
	if err != nil {
		return nil, err
	}
	return ledger.New(m, a.config, q)
}
