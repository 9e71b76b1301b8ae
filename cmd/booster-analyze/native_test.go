package main

import (
	"errors"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/tsdb"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/slo"
)

func TestNativeHistogramsAreRead(t *testing.T) {
	// In each, 90% of the samples take about 90 ms, and 10% about 3 s.
	for name, h := range map[string]histogram.FloatHistogram{
		"made from classic buckets": {
			Schema: histogram.CustomBucketsSchema, CustomValues: []float64{0.1, 0.25, 2.5, 5},
			PositiveSpans: []histogram.Span{{Length: 4}}, PositiveBuckets: []float64{0.9, 0, 0, 0.1},
		},
		"exponential": {PositiveSpans: []histogram.Span{{Offset: -3, Length: 1}, {Offset: 4, Length: 1}}, PositiveBuckets: []float64{0.9, 0.1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const ttft = "vllm:time_to_first_token_seconds"
			f, cfg := fleettest.New(hour), config.Default()
			f.Add(pod{Name: "m-0", Model: "m", Work: healthy})
			f.Drop(ttft+"_bucket", ttft+"_count", ttft+"_sum")
			dir := f.Blocks(t)
			h.Count, h.Sum = 1, 0.381
			series := labels.FromStrings("__name__", ttft, "job", "vllm", "namespace", "prod", "pod", "m-0", "instance", "m-0:8000", "model_name", "m", "engine", "0")
			writeNative(t, dir, series, &h, 3)
			cfg.Prometheus.URL = embeddedtest.ServeDir(t, dir)

			r := analyzeFleet(t, cfg, f)
			mean, p95 := r.Figures["ttft_mean_seconds"], r.Figures["ttft_p95_seconds"]
			if math.Abs(mean.Value-0.381) > 1e-9 || p95.Lower < 2 || p95.Upper > 5 || r.Objectives[2].Verdict != slo.Missed {
				t.Errorf("the mean is %v, and the p95 %v, which is %s", mean, p95, r.Objectives[2].Verdict)
			}
			requireTiles(t, cfg, writerFor(t, cfg, f, true), r)
		})
	}
}

// writeNative adds an hour of a histogram that grows by a multiple of one each second.
func writeNative(t *testing.T, dir string, series labels.Labels, one *histogram.FloatHistogram, perSecond float64) {
	t.Helper()
	block, err := tsdb.NewBlockWriter(slog.New(slog.DiscardHandler), dir, tsdb.DefaultBlockDuration)
	if err != nil {
		t.Fatal(err)
	}
	appender := block.Appender(t.Context())
	for at := time.Duration(0); at <= hour && err == nil; at += fleettest.Interval {
		_, err = appender.AppendHistogram(0, series, fleettest.Start.Add(at).UnixMilli(), nil, one.Copy().Mul(perSecond*at.Seconds()))
	}
	err = errors.Join(err, appender.Commit())
	_, flushErr := block.Flush(t.Context())
	if err := errors.Join(err, flushErr, block.Close()); err != nil {
		t.Fatal(err)
	}
}
