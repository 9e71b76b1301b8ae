package measure

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// traceFailures asks "up" about the times without scrapes.
func (r *run) traceFailures(ctx context.Context, t *target) error {
	selector := promql.Metric(catalog.Up).Equal(deployment.Pick(t.identity, r.OnTarget().With(model.JobLabel, "service", "endpoint", "prometheus_replica", "replica")))
	for _, gap := range (timespan.Spans{r.watched()}).Minus(t.scraped) {
		if gap.Duration() <= t.longestPause() && (gap.From == r.watched().From || gap.To == r.Span.To) {
			continue
		}
		found, err := r.client.Samples(ctx, selector, gap)
		if err != nil {
			return err
		}
		for _, s := range found {
			t.failing = t.failing.Plus(failures(s.Points, t.interval).Inside(gap))
			for _, p := range s.Points {
				if before := gap.To.Sub(p.T); before > t.interval/2 && before <= t.longestPause() {
					if i := slices.IndexFunc(t.events, func(e event) bool { return e.at == gap.To }); i >= 0 {
						t.events[i].awaited = true
					}
				}
			}
		}
	}
	return nil
}

// failures returns the time around the samples of "up" that are 0.
func failures(up []promapi.Point, interval time.Duration) timespan.Spans {
	var failed []timespan.Span
	for _, p := range up {
		if p.V == 0 {
			failed = append(failed, timespan.Span{From: p.T, To: p.T}.Widen(interval))
		}
	}
	return timespan.Join(failed, interval)
}
