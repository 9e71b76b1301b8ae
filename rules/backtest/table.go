package backtest

import (
	"context"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"gpubooster/internal/promql"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	promengine "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/util/annotations"
)

// A series holds recent samples and stale markers, oldest first.
type series struct {
	labels labels.Labels
	points []promengine.FPoint
	// reach is how long its samples are kept.
	reach time.Duration
}

// after returns the index of the first point after t.
func (s *series) after(t int64) int {
	return sort.Search(len(s.points), func(i int) bool { return s.points[i].T > t })
}

func (s *series) last() promengine.FPoint { return s.points[len(s.points)-1] }

func (s *series) isLive() bool { return len(s.points) > 0 && !value.IsStaleNaN(s.last().F) }

func (s *series) markStale(t int64) {
	s.points = append(s.points, promengine.FPoint{T: t, F: math.Float64frombits(value.StaleNaN)})
}

// A table is a set of series. A TSDB would compress them, but could not forget
// each at its own pace, and the engine reads plain points faster.
type table struct {
	byName map[string]map[string]*series // By metric name, then by labels.
	key    []byte
}

// get returns the series with the labels, adding it if need be, and keeps it for
// at least reach.
func (t *table) get(lset labels.Labels, reach time.Duration) *series {
	if t.byName == nil {
		t.byName = map[string]map[string]*series{}
	}
	name := lset.Get(model.MetricNameLabel)
	if t.byName[name] == nil {
		t.byName[name] = map[string]*series{}
	}
	t.key = lset.Bytes(t.key)
	s, ok := t.byName[name][string(t.key)]
	if !ok {
		s = &series{labels: lset}
		t.byName[name][string(t.key)] = s
	}
	s.reach = max(s.reach, reach)
	return s
}

// all yields every series.
func (t *table) all(yield func(*series) bool) {
	for _, named := range t.byName {
		for _, s := range named {
			if !yield(s) {
				return
			}
		}
	}
}

func (t *table) matching(selector promql.Selector) (found []*series) {
	candidates := t.all
	if name := metricName(selector); name != "" {
		candidates = maps.Values(t.byName[name])
	}
	for s := range candidates {
		if labels.Selector(selector).Matches(s.labels) {
			found = append(found, s)
		}
	}
	return found
}

func (t *table) hasSampleAt(at model.Time) bool {
	for s := range t.all {
		if i := s.after(int64(at)); i > 0 && s.points[i-1].T == int64(at) {
			return true
		}
	}
	return false
}

// forget drops the points that are out of reach at now, and counts the rest.
func (t *table) forget(now model.Time) (held int) {
	for _, named := range t.byName {
		for key, s := range named {
			s.points = slices.Delete(s.points, 0, s.after(int64(now.Add(-s.reach))-1))
			if held += len(s.points); len(s.points) == 0 {
				delete(named, key)
			}
		}
	}
	return held
}

// An output is the table that one rule writes.
type output struct {
	table

	reach time.Duration
	// live are the series of the previous evaluation.
	live []*series
}

// write stores an evaluation's result, and marks as stale what it no longer has.
func (o *output) write(t model.Time, result promengine.Vector) {
	live := make([]*series, len(result))
	for i, sample := range result {
		live[i] = o.get(sample.Metric, o.reach)
		live[i].points = append(live[i].points, promengine.FPoint{T: int64(t), F: sample.F})
	}
	for _, s := range o.live {
		if s.isLive() && s.last().T < int64(t) {
			s.markStale(int64(t))
		}
	}
	o.live = live
}

// viewOf lets the engine read tables up to now.
func viewOf(tables []*table, now model.Time) selectFunc {
	return func(hints *storage.SelectHints, matchers []*labels.Matcher) storage.SeriesSet {
		var set seriesSet
		for _, t := range tables {
			for _, s := range t.matching(matchers) {
				if from, to := s.after(hints.Start-1), s.after(min(hints.End, int64(now))); from < to {
					set.rest = append(set.rest, promengine.NewStorageSeries(promengine.Series{Metric: s.labels, Floats: s.points[from:to]}))
				}
			}
		}
		slices.SortStableFunc(set.rest, func(a, b storage.Series) int { return labels.Compare(a.Labels(), b.Labels()) })
		return &set
	}
}

// A seriesSet iterates over sorted series, joining those that several rules write.
type seriesSet struct {
	current storage.Series
	rest    []storage.Series
}

func (s *seriesSet) Next() bool {
	if len(s.rest) == 0 {
		return false
	}
	n := 1
	for n < len(s.rest) && labels.Equal(s.rest[0].Labels(), s.rest[n].Labels()) {
		n++
	}
	if s.current = s.rest[0]; n > 1 {
		s.current = storage.ChainedSeriesMerge(s.rest[:n]...)
	}
	s.rest = s.rest[n:]
	return true
}

func (s *seriesSet) At() storage.Series              { return s.current }
func (*seriesSet) Err() error                        { return nil }
func (*seriesSet) Warnings() annotations.Annotations { return nil }

// A selectFunc is storage that can only select, which is all the engine asks.
type selectFunc func(*storage.SelectHints, []*labels.Matcher) storage.SeriesSet

func (f selectFunc) Querier(_, _ int64) (storage.Querier, error) {
	return querier{storage.NoopQuerier(), f}, nil
}

type querier struct {
	storage.LabelQuerier

	find selectFunc
}

func (q querier) Select(_ context.Context, _ bool, hints *storage.SelectHints, matchers ...*labels.Matcher) storage.SeriesSet {
	return q.find(hints, matchers)
}

// metricName returns the one name that s selects, or "".
func metricName(s promql.Selector) string {
	for _, m := range s {
		if m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual {
			return m.Value
		}
	}
	return ""
}

func toLabels(set model.LabelSet) labels.Labels {
	b := labels.NewScratchBuilder(len(set))
	for name, v := range set {
		b.Add(string(name), string(v))
	}
	b.Sort()
	return b.Labels()
}
