// Package fleettest makes up histories of vLLM as Kubernetes labels them, for tests.
// It shares no code with the simulator: a test states each pod's work outright.
package fleettest

import (
	"errors"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/timespan"
)

// Interval is the time between two scrapes.
const Interval = 30 * time.Second

// Start is when every history begins.
var Start = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

// A Fleet is a history in the making.
type Fleet struct {
	Length time.Duration
	Series []*Series

	byLabels map[model.Fingerprint]*Series
}

// A Series has a value at some of the scrapes, by their time since Start.
type Series struct {
	Labels model.LabelSet
	Values map[time.Duration]float64
}

// New returns an empty history.
func New(length time.Duration) *Fleet {
	return &Fleet{Length: length, byLabels: map[model.Fingerprint]*Series{}}
}

// Span returns the whole history.
func (f *Fleet) Span() timespan.Span {
	from := model.TimeFromUnix(Start.Unix())
	return timespan.Span{From: from, To: from.Add(f.Length)}
}

func (f *Fleet) series(name string, set model.LabelSet) *Series {
	set = set.Merge(model.LabelSet{model.MetricNameLabel: model.LabelValue(name)})
	key := set.Fingerprint()
	if f.byLabels[key] == nil {
		f.byLabels[key] = &Series{set, map[time.Duration]float64{}}
		f.Series = append(f.Series, f.byLabels[key])
	}
	return f.byLabels[key]
}

// Gauge adds a series that has a value at every scrape.
func (f *Fleet) Gauge(name string, set model.LabelSet, valueAt func(time.Duration) float64) {
	s := f.series(name, set)
	for at := time.Duration(0); at <= f.Length; at += Interval {
		s.Values[at] = valueAt(at)
	}
}

// Level adds a gauge that never changes.
func (f *Fleet) Level(name string, set model.LabelSet, v float64) {
	f.Gauge(name, set, func(time.Duration) float64 { return v })
}

// Counter adds a counter that grows evenly.
func (f *Fleet) Counter(name string, set model.LabelSet, perSecond float64) {
	f.Gauge(name, set, func(at time.Duration) float64 { return perSecond * at.Seconds() })
}

// Drop removes the series with any of the names.
func (f *Fleet) Drop(names ...string) {
	f.Series = slices.DeleteFunc(f.Series, func(s *Series) bool { return slices.Contains(names, s.Name()) })
}

// Name returns the metric's name.
func (s *Series) Name() string { return string(s.Labels[model.MetricNameLabel]) }

// Scaled returns a copy of s with further labels and a multiple of its values.
func (s *Series) Scaled(more model.LabelSet, factor float64) *Series {
	scaled := &Series{s.Labels.Merge(more), maps.Clone(s.Values)}
	for at := range scaled.Values {
		scaled.Values[at] *= factor
	}
	return scaled
}

// Serve returns the URL of a server that has the history.
func (f *Fleet) Serve(tb testing.TB) string {
	tb.Helper()
	return embeddedtest.ServeDir(tb, f.Blocks(tb))
}

// Blocks writes the history into a new data folder.
func (f *Fleet) Blocks(tb testing.TB) string {
	tb.Helper()
	return embeddedtest.Blocks(tb, func(h *embedded.History) (err error) {
		for _, s := range f.Series {
			b := labels.NewBuilder(labels.EmptyLabels())
			for name, v := range s.Labels {
				b.Set(string(name), string(v))
			}
			set, wasScraped := b.Labels(), false
			for at := time.Duration(0); at <= f.Length; at += Interval {
				v, isScraped := s.Values[at]
				if isScraped {
					err = errors.Join(err, h.Sample(set, Start.Add(at), v))
				} else if wasScraped {
					err = errors.Join(err, h.Sample(set, Start.Add(at), math.Float64frombits(value.StaleNaN)))
				}
				wasScraped = isScraped
			}
		}
		return err
	})
}
