package service

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/timespan"
)

const (
	shortestLife = 10 * time.Second
	longestLife  = 5 * time.Minute
	// eagerLife is that of an answer while the first scrapes or the first requests are awaited.
	eagerLife = 3 * time.Second
	// shortestFitted is the least history that a fitted period reports on.
	shortestFitted = 10 * time.Second
)

var errWaiting = errors.New("waiting for the first scrape")

func (s *Service) now() model.Time { return cmp.Or(s.opts.End, model.TimeFromUnix(s.clock().Unix())) }

// isLive reports whether a period ends now, on a clock that moves.
func (s *Service) isLive(p period) bool { return p.end == 0 && s.opts.End == 0 }

// analyze is what the store calls for an answer.
func (s *Service) analyze(ctx context.Context, q question) (a answer, err error) {
	span, err := s.spanOf(ctx, q)
	if errors.Is(err, errWaiting) {
		return answer{life: eagerLife}, err
	} else if err != nil {
		return a, err
	}
	query, err := q.query(span)
	if err != nil {
		return a, err
	}
	if q.account.isAsked {
		if a.ledger, err = s.analyzer.Ledger(ctx, query, q.account.question(span)); err == nil {
			a.life = longestLife
		}
		return a, err
	}
	if q.isForecast {
		asked, err := q.whatIf.question()
		if err != nil {
			return a, err
		}
		if a.forecast, err = s.analyzer.Forecast(ctx, query, asked); err == nil {
			a.life = longestLife
		}
		return a, err
	}
	result, err := s.analyzer.Report(ctx, query)
	switch isFitted := span != q.span(span.To); {
	case isFitted && measure.IsEmpty(err): // There is only the scrape at which the span starts.
		return answer{life: eagerLife}, errWaiting
	case err != nil:
		return a, err
	default:
		return answer{result: result, life: s.lifeOf(q, result)}, nil
	}
}

// spanOf returns a question's span. Where scraping began with the service, the usual one starts at the first scrape.
func (s *Service) spanOf(ctx context.Context, q question) (timespan.Span, error) {
	span := q.span(s.now())
	if !s.opts.IsScraping || !s.isLive(q.period) {
		return span, nil
	}
	first, err := s.analyzer.FirstScrape(ctx, span)
	switch {
	case measure.IsEmpty(err):
		return span, errWaiting
	case err != nil || q.period != s.store.pinned.period:
		return span, err
	case span.To.Sub(first) < shortestFitted:
		return span, errWaiting
	default:
		return timespan.Span{From: first, To: span.To}, nil
	}
}

// lifeOf returns how long a report stays fresh: a thousandth of its range hardly shows.
func (s *Service) lifeOf(q question, r *analyzer.Result) time.Duration {
	if s.opts.IsScraping && s.isLive(q.period) && r.State == analyzer.Idle {
		return eagerLife
	}
	if isSettled := !s.isLive(q.period) && time.Since(r.Range.End) > longestLife; isSettled {
		return longestLife
	}
	return min(max(r.Range.End.Sub(r.Range.Start)/1000, shortestLife), longestLife)
}
