package measure

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// traceFailures asks "up" about the times without scrapes.
func (r *run) traceFailures(ctx context.Context, t *target) error {
	selector := query.Selector{}.Named(catalog.Up).Equal(t.identity)
	for _, gap := range (query.Spans{r.watched()}).Minus(t.scraped) {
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
func failures(up []query.Point, interval time.Duration) query.Spans {
	var failed []query.Span
	for _, p := range up {
		if p.V == 0 {
			failed = append(failed, query.Span{From: p.T, To: p.T}.Widen(interval))
		}
	}
	return query.Join(failed, interval)
}

// mostSilent bounds the queries spent on targets that never answered.
const mostSilent = 200

// findSilent returns the targets beside the engines, in job and namespace, that
// never answered a scrape. They have no series but "up", and a replica that
// crashes at every start is one of them.
func (r *run) findSilent(ctx context.Context, targets []*target) ([]Silent, error) {
	places, known := map[string][]*target{}, map[string]bool{}
	for _, t := range targets {
		if known[t.instance()] = true; t.isEngine() && t.dialect() != catalog.Exporter {
			place := query.Selector{}.Named(catalog.Up).Equal(placeOf(t)).String()
			places[place] = append(places[place], t)
		}
	}
	var silent []Silent
	for _, place := range slices.Sorted(maps.Keys(places)) {
		beside := places[place]
		selector := r.scope().Named(catalog.Up).Equal(placeOf(beside[0]))
		all, err := r.client.LabelSets(ctx, selector, r.Span)
		if err != nil {
			return nil, err
		}
		var others []string
		for _, l := range all {
			if instance := string(l[model.InstanceLabel]); !known[instance] {
				others, known[instance] = append(others, instance), true
			}
		}
		slices.Sort(others)
		for instances := range slices.Chunk(others, batchSize) {
			best, err := r.client.Instant(ctx, query.Call("max_over_time", selector.OneOf(model.InstanceLabel, instances...).Over(r.Span.Duration())), r.Span.To)
			if err != nil {
				return nil, err
			}
			for _, b := range best {
				if b.Points[0].V > 0 || len(silent) == mostSilent {
					continue
				}
				up, err := r.client.Samples(ctx, query.Selector{}.Named(catalog.Up).Equal(identityOf(b.Labels)), r.Span)
				if err != nil {
					return nil, err
				}
				for _, s := range up {
					silent = append(silent, Silent{
						Instance: string(b.Labels[model.InstanceLabel]), Models: modelsOf(beside),
						Down: failures(s.Points, beside[0].interval).Inside(r.Span),
					})
				}
			}
		}
	}
	return silent, nil
}

func placeOf(t *target) model.LabelSet {
	return model.LabelSet{model.JobLabel: t.identity[model.JobLabel], "namespace": t.identity["namespace"]}
}
