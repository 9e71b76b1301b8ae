package backtest

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"golang.org/x/sync/errgroup"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// A window is as long as it takes to hold about windowSamples, within bounds. It
// is probeWindow long when a source joins, whose size is not yet known.
const (
	windowSamples  = 1_000_000
	shortestWindow = time.Minute
	probeWindow    = 15 * time.Minute
	longestWindow  = 12 * time.Hour
)

var upSelector = promql.Selector{}.Named(catalog.Up)

// A source is a selector that is read from the server.
type source struct {
	selector promql.Selector
	from     model.Time
	reach    time.Duration
}

// covers reports whether reading s makes it needless to read o.
func (s source) covers(o source) bool {
	return s.from <= o.from && s.reach >= o.reach && isSubset(s.selector, o.selector)
}

func isSubset(some, all promql.Selector) bool {
	return !slices.ContainsFunc(some, func(m *labels.Matcher) bool {
		return !slices.ContainsFunc(all, func(o *labels.Matcher) bool { return m.Name == o.Name && m.Type == o.Type && m.Value == o.Value })
	})
}

// A window is the samples of a span.
type window struct {
	timespan.Span

	parts []part
	// scrapes are the up series of the jobs that have been seen.
	scrapes []promapi.Series
}

// A part is what one source has in a window.
type part struct {
	series []promapi.Series
	reach  time.Duration
}

// A fetcher reads what a plan needs from the server.
type fetcher struct {
	client  *promapi.Client
	sources []source
	ignored map[string]bool
	jobs    map[string]bool
}

func newFetcher(client *promapi.Client, p *plan) *fetcher {
	distinct := map[string]source{}
	for _, r := range p.rules {
		for _, in := range r.inputs {
			if !in.fetched {
				continue
			}
			// The margin lets the interval be told of a series that ends at once.
			s := source{in.selector, r.oldest(in).Add(-lookback), in.reach + r.group.offset}
			if same, ok := distinct[s.selector.String()]; ok {
				s.from, s.reach = min(s.from, same.from), max(s.reach, same.reach)
			}
			distinct[s.selector.String()] = s
		}
	}
	f := &fetcher{client: client, ignored: p.written, jobs: map[string]bool{}}
	for _, key := range slices.Sorted(maps.Keys(distinct)) {
		s := distinct[key]
		if !slices.ContainsFunc(f.sources, func(o source) bool { return o.covers(s) }) {
			f.sources = append(slices.DeleteFunc(f.sources, s.covers), s)
		}
	}
	return f
}

// run sends the windows that make up span, oldest first.
func (f *fetcher) run(ctx context.Context, span timespan.Span, windows chan<- window) error {
	var active []source
	pending, length := f.sources, probeWindow
	for at := span.From; at < span.To; {
		var later []source
		for _, s := range pending {
			if s.from < at.Add(probeWindow) {
				active, length = append(active, s), min(length, probeWindow)
			} else {
				later = append(later, s)
			}
		}
		pending = later
		end := min(at.Add(length), span.To)
		for _, s := range pending {
			end = min(end, s.from)
		}
		w, samples, err := f.read(ctx, active, timespan.Span{From: at, To: end})
		if err != nil {
			return err
		}
		select {
		case windows <- w:
		case <-ctx.Done():
			return ctx.Err()
		}
		fit := float64(w.Duration()) * windowSamples / float64(samples+1)
		at, length = end, max(time.Duration(min(fit, float64(longestWindow))), shortestWindow).Truncate(time.Minute)
	}
	return nil
}

// read returns a window and the number of samples that the server sent for it.
func (f *fetcher) read(ctx context.Context, sources []source, span timespan.Span) (w window, samples int, err error) {
	w = window{Span: span, parts: make([]part, len(sources))}
	group, groupCtx := errgroup.WithContext(ctx)
	for i, s := range sources {
		group.Go(func() (err error) {
			w.parts[i].reach = s.reach
			w.parts[i].series, err = f.client.Samples(groupCtx, s.selector, span)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return w, 0, err
	}
	for i, p := range w.parts {
		for _, s := range p.series {
			samples += len(s.Points)
			if job, ok := s.Labels[model.JobLabel]; ok {
				f.jobs[string(job)] = true
			}
		}
		w.parts[i].series = slices.DeleteFunc(p.series, func(s promapi.Series) bool { return f.ignored[string(s.Labels[model.MetricNameLabel])] })
	}
	if len(f.jobs) > 0 {
		w.scrapes, err = f.client.Samples(ctx, upSelector.OneOf(model.JobLabel, slices.Sorted(maps.Keys(f.jobs))...), span)
	}
	for _, s := range w.scrapes {
		samples += len(s.Points)
	}
	return w, samples, err
}

// historyStart returns the time of the server's first scrape in span, or the
// start of span if it was already scraping or never did. Before it no rule would
// have run, and one that looks for absent series must not fire.
func historyStart(ctx context.Context, client *promapi.Client, span timespan.Span) (model.Time, error) {
	anyUp := promql.Aggregate("count", nil, upSelector.String())
	if found, err := client.Instant(ctx, anyUp, span.From); err != nil || len(found) > 0 {
		return span.From, err
	}
	const stride = 24 * time.Hour
	for from := span.From; from < span.To; from = from.Add(stride) {
		found, err := client.Range(ctx, anyUp, from, min(from.Add(stride), span.To.Add(lookback)), lookback/2)
		if err != nil {
			return 0, err
		}
		if len(found) == 0 {
			continue
		}
		first := found[0].Points[0].T
		scrapes, err := client.Samples(ctx, upSelector, timespan.Span{From: first.Add(-lookback), To: first})
		for _, s := range scrapes {
			first = min(first, s.Points[0].T)
		}
		return max(first, span.From), err
	}
	return span.From, nil
}
