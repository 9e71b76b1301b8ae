package measure

import (
	"context"
	"errors"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/timespan"
)

// FirstScrape returns the time from which a span has something to report: its start if the server
// was scraping then, and otherwise the first scrape of an engine. Without one, the error satisfies IsEmpty.
func FirstScrape(ctx context.Context, client *promapi.Client, req Request) (model.Time, error) {
	watching, err := client.Instant(ctx, "count("+catalog.Up+")", req.Span.From)
	if err != nil || len(watching) > 0 {
		return req.Span.From, err
	}
	var names []string
	for _, m := range catalog.Metrics(catalog.OutputTokens, catalog.RunningRequests) {
		if m.Term.Dialect != catalog.Exporter && !m.Term.Unprefixed {
			names = append(names, m.Name)
		}
	}
	engines := req.Engines.Named(names...)
	firstStep := req.Span.To.Add(-req.Span.Duration().Truncate(lookback))
	seen, err := client.Range(ctx, "count("+over("last_over_time", engines, lookback)+")", firstStep, req.Span.To, lookback)
	if err != nil {
		return 0, err
	}
	if len(seen) == 0 {
		return 0, emptyError{errors.New("no engine has been scraped yet")}
	}
	first := seen[0].Points[0].T
	samples, err := client.Samples(ctx, engines, timespan.Span{From: first.Add(-lookback), To: first})
	for _, s := range samples {
		first = min(first, s.Points[0].T)
	}
	return max(first, req.Span.From), err
}
