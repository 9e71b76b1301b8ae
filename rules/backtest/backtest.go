// Package backtest replays Prometheus rules over a server's history and lists
// the alerts that would have fired.
//
// It reads raw samples through the query API, a window of time after another,
// and gives them to Prometheus' own engine and rule types. So the answer does
// not depend on the server's dialect of PromQL, recorded series need not exist
// there, and memory follows the rules' longest range, not the backtest's.
package backtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/promapi"
	"gpubooster/internal/timespan"

	"github.com/prometheus/common/model"
	promengine "github.com/prometheus/prometheus/promql"
	"golang.org/x/sync/errgroup"
)

// Prometheus' defaults.
const (
	defaultInterval = time.Minute
	lookback        = 5 * time.Minute
	queryTimeout    = 2 * time.Minute
	querySamples    = 50_000_000
)

// The limits of a backtest.
const (
	maxHeldSamples = 100_000_000 // 16 bytes each.
	maxEvaluations = 5_000_000   // Of one rule.
	maxFirings     = 200_000     // Of one rule.
	maxWarmUp      = 400 * 24 * time.Hour
)

// Run replays rules over span, as if Prometheus had been evaluating them since
// long before. Each group runs at the multiples of its interval.
func Run(ctx context.Context, client *promapi.Client, rules *Rules, span timespan.Span) (*Result, error) {
	now := model.Now()
	if span.To = min(span.To, now); span.From >= span.To {
		return nil, errors.New("the range is in the future; check --end")
	}
	client = client.Fresh()
	r := &replay{client: client, engine: promengine.NewEngine(promengine.EngineOpts{
		MaxSamples:               querySamples,
		Timeout:                  queryTimeout,
		LookbackDelta:            lookback,
		NoStepSubqueryIntervalFn: func(int64) int64 { return rules.interval().Milliseconds() },
		EnableAtModifier:         true,
		EnableNegativeOffset:     true,
	})}
	defer r.engine.Close()

	p, err := newPlan(ctx, r.engine, rules, span)
	if err != nil {
		return nil, err
	}
	begin, err := historyStart(ctx, client, timespan.Span{From: p.start(), To: span.To})
	if err != nil {
		return nil, err
	}
	p.notBefore(begin)

	// The next window is read while this one is evaluated.
	windows := make(chan window)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(windows)
		return newFetcher(client, p).run(groupCtx, timespan.Span{From: begin.Add(-lookback), To: span.To.Add(lookahead)}, windows)
	})
	group.Go(func() error {
		for w := range windows {
			r.history.add(w, min(w.To, now.Add(-ingestionDelay)))
			until := w.To.Add(-lookahead)
			if err := r.advance(groupCtx, p, until); err != nil {
				return err
			}
			if r.forget(p, until) > maxHeldSamples {
				return fmt.Errorf("the rules' ranges hold over %d million samples at once; narrow their selectors, or record the long ranges", maxHeldSamples/1_000_000)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	result, err := newResult(ctx, client, p, span, begin)
	for _, name := range slices.Sorted(slices.Values(r.history.native)) {
		result.Warnings = append(result.Warnings, name+" is a native histogram, which cannot be replayed. The alerts that read it may have fired.")
	}
	return result, err
}

func (r *Rules) interval() time.Duration {
	if r.Interval > 0 {
		return r.Interval
	}
	return defaultInterval
}
