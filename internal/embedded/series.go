package embedded

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/chunks"
)

// maxTargetSeries bounds the series of one target that are in memory, which are those
// of the last three hours or so. A vLLM engine has under a thousand.
const maxTargetSeries = 50_000

// A seriesLimit keeps a page whose labels churn from taking the memory of the model's
// host. A target at its limit still gets samples for the series that it has.
type seriesLimit struct {
	log *slog.Logger

	mu     sync.Mutex
	held   map[targetID]int
	warned map[targetID]bool
}

func newSeriesLimit(log *slog.Logger) *seriesLimit {
	return &seriesLimit{log: log, held: map[targetID]int{}, warned: map[targetID]bool{}}
}

func targetOf(l labels.Labels) targetID {
	return targetID{l.Get(model.JobLabel), l.Get(model.InstanceLabel)}
}

// weightOf counts a series once more for each KiB of its labels.
func weightOf(l labels.Labels) int { return 1 + int(l.ByteSize()>>10) }

// PreCreation implements tsdb.SeriesLifecycleCallback. An error here would fail the whole scrape.
func (*seriesLimit) PreCreation(labels.Labels) error { return nil }

// PostCreation implements tsdb.SeriesLifecycleCallback.
func (s *seriesLimit) PostCreation(l labels.Labels) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held[targetOf(l)] += weightOf(l)
}

// PostDeletion implements tsdb.SeriesLifecycleCallback.
func (s *seriesLimit) PostDeletion(deleted map[chunks.HeadSeriesRef]labels.Labels) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range deleted {
		s.held[targetOf(l)] -= weightOf(l)
	}
	clear(s.warned)
}

// admits reports whether a series that is not in memory may be added.
func (s *seriesLimit) admits(l labels.Labels) bool {
	target, name := targetOf(l), l.Get(model.MetricNameLabel)
	s.mu.Lock()
	defer s.mu.Unlock()
	// The scraper's own few series, which come last, say whether the target is up.
	isOfScraper := l.Len() == 3 && (name == "up" || slices.Contains(scrapeReports, name))
	if s.held[target]+weightOf(l) <= maxTargetSeries || isOfScraper {
		return true
	}
	if !s.warned[target] {
		s.warned[target] = true
		s.log.Warn("A target has too many series, so its new ones are not recorded", "job", target.job, "instance", target.instance,
			"limit", maxTargetSeries, "first_refused", name, "advice", "Look for a label that takes ever new values, such as a request's id.")
	}
	return false
}

var scrapeReports = strings.Fields("scrape_duration_seconds scrape_samples_scraped scrape_samples_post_metric_relabeling scrape_series_added")

// limitedStore is the store as the scraper sees it.
type limitedStore struct{ *store }

func (s limitedStore) AppenderV2(ctx context.Context) storage.AppenderV2 {
	return limitedAppender{s.store.AppenderV2(ctx), s.series}
}

type limitedAppender struct {
	storage.AppenderV2
	limit *seriesLimit
}

func (a limitedAppender) Append(ref storage.SeriesRef, l labels.Labels, start, t int64, v float64, h *histogram.Histogram, fh *histogram.FloatHistogram,
	opts storage.AOptions,
) (storage.SeriesRef, error) {
	if head, canLookUp := a.AppenderV2.(storage.GetRef); ref == 0 && canLookUp {
		if ref, _ = head.GetRef(l, l.Hash()); ref == 0 && !a.limit.admits(l) {
			return 0, nil
		}
	}
	return a.AppenderV2.Append(ref, l, start, t, v, h, fh, opts)
}
