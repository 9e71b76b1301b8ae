package embedded_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
)

var midnight = time.Date(2025, 3, 10, 0, 0, 0, 0, time.UTC)

func bySeries(vector model.Vector) map[string]model.SampleValue {
	values := make(map[string]model.SampleValue)
	for _, sample := range vector {
		values[sample.Metric.String()] = sample.Value
	}
	return values
}

func TestHistoryStoresWhatAScrapeStores(t *testing.T) {
	page := prometheus.NewRegistry()
	add := promauto.With(page)
	add.NewCounter(prometheus.CounterOpts{Name: "vllm:tokens_total"}).Add(7)
	add.NewGaugeVec(prometheus.GaugeOpts{Name: "clash"}, []string{"job", "instance", "empty"}).WithLabelValues("j", "i", "").Set(2)
	add.NewHistogram(prometheus.HistogramOpts{Name: "latency", Buckets: []float64{0, 0.25, 1, 20, 1e6}}).Observe(3)
	add.NewSummary(prometheus.SummaryOpts{Name: "size", Objectives: map[float64]float64{0.5: 0.1, 1: 0.1}}).Observe(4)
	engine := httptest.NewServer(promhttp.HandlerFor(page, promhttp.HandlerOpts{}))
	defer engine.Close()

	const everything = `{__name__=~".+",__name__!~"scrape_.*"}`
	live, _ := scrape(t, engine.URL)
	want := embeddedtest.Await(t, live.URL(), everything+" and on() up == 1")

	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		return h.Scrape(midnight, "engine", engine.Listener.Addr().String(), true, page)
	})
	if diff := cmp.Diff(bySeries(want), bySeries(embeddedtest.Query(t, url, everything, midnight))); diff != "" {
		t.Errorf("(-scraped +written):\n%s", diff)
	}
}

func TestHistoryMarksSeriesStale(t *testing.T) {
	page := prometheus.NewRegistry()
	load := promauto.With(page).NewGaugeVec(prometheus.GaugeOpts{Name: "load"}, []string{"gpu"})
	// Midnight, and so a new block, comes with the first stale marker.
	at := func(step int) time.Time { return midnight.Add(time.Duration(step-1) * time.Minute) }
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		load.WithLabelValues("0").Set(10)
		load.WithLabelValues("1").Set(100)
		first := h.Scrape(at(0), "engine", "a", true, page)
		load.DeleteLabelValues("1")
		return errors.Join(first,
			h.Scrape(at(1), "engine", "a", true, page),
			h.Scrape(at(2), "engine", "a", false, nil),
			h.Scrape(at(3), "engine", "a", true, page),
			h.Retire(at(4), "engine", "a"),
		)
	})
	for step, want := range [][]model.SampleValue{{111}, {11}, {0}, {11}, nil} {
		var got []model.SampleValue
		for _, sample := range embeddedtest.Query(t, url, `sum({instance="a"})`, at(step)) {
			got = append(got, sample.Value)
		}
		if !cmp.Equal(got, want) {
			t.Errorf("step %d: up and load sum to %v, want %v", step, got, want)
		}
	}
}

func TestHistoryTakesSeriesInAnyOrder(t *testing.T) {
	const hours = 72
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		var errs []error
		for _, name := range []string{"a", "b"} {
			for hour := range hours {
				errs = append(errs, h.Sample(labels.FromStrings("__name__", "x", "name", name), midnight.Add(time.Duration(hour)*time.Hour), 1))
			}
		}
		return errors.Join(errs...)
	})
	got := bySeries(embeddedtest.Query(t, url, "sum_over_time(x[4d])", midnight.Add(hours*time.Hour)))
	if diff := cmp.Diff(map[string]model.SampleValue{`{name="a"}`: hours, `{name="b"}`: hours}, got); diff != "" {
		t.Error(diff)
	}
}

func TestHistoryRefusesToGoBack(t *testing.T) {
	embeddedtest.Blocks(t, func(h *embedded.History) error {
		x := labels.FromStrings("__name__", "x")
		first := h.Sample(x, midnight.Add(time.Minute), 1)
		if err := h.Sample(x, midnight, 1); !errors.Is(err, storage.ErrOutOfOrderSample) {
			t.Errorf("got %v, want an out-of-order error", err)
		}
		return first
	})
}

// BenchmarkHistoryDay writes a day of about 1,500 series at 30 s.
func BenchmarkHistoryDay(b *testing.B) {
	page := prometheus.NewRegistry()
	var histograms []prometheus.Histogram
	for i := range 60 {
		histograms = append(histograms, promauto.With(page).NewHistogram(prometheus.HistogramOpts{
			Name:        fmt.Sprintf("latency_%d_seconds", i),
			ConstLabels: prometheus.Labels{"model_name": "deepseek-ai/DeepSeek-R1", "engine": "0"},
			Buckets:     prometheus.LinearBuckets(1, 1, 22),
		}))
	}
	for b.Loop() {
		embeddedtest.Blocks(b, func(h *embedded.History) error {
			for step := range 2880 {
				for _, histogram := range histograms {
					histogram.Observe(float64(step % 23))
				}
				if err := h.Scrape(midnight.Add(time.Duration(step)*30*time.Second), "engine", "a", true, page); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
