package sim

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// families is a page by metric name.
type families map[string]*dto.MetricFamily

func gather(t testing.TB, g prometheus.Gatherer) families {
	t.Helper()
	list, err := g.Gather()
	if err != nil {
		t.Fatal(err)
	}
	page := families{}
	for _, f := range list {
		page[f.GetName()] = f
	}
	return page
}

func parsePage(t *testing.T, text string) families {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	page, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return page
}

// sum adds the series of a name that have all the given label values. A
// histogram gives its count.
func (p families) sum(name string, labelValues ...string) (sum float64) {
	for _, m := range p[name].GetMetric() {
		lacks := func(v string) bool {
			return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == v })
		}
		if !slices.ContainsFunc(labelValues, lacks) {
			sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
		}
	}
	return sum
}

func labelNames(f *dto.MetricFamily) (names []string) {
	for _, l := range f.GetMetric()[0].GetLabel() {
		names = append(names, l.GetName())
	}
	slices.Sort(names)
	return names
}

func finiteEdges(f *dto.MetricFamily) (edges []float64) {
	for _, b := range f.GetMetric()[0].GetHistogram().GetBucket() {
		if !math.IsInf(b.GetUpperBound(), 1) {
			edges = append(edges, b.GetUpperBound())
		}
	}
	return edges
}

// TestPagesAreSubsetsOfRealOnes needs pages captured from real servers, which
// are third-party data and so live outside the repository.
func TestPagesAreSubsetsOfRealOnes(t *testing.T) {
	s := HealthyDay(time.Unix(0, 0))
	s.Duration = time.Minute
	simulated := map[string]families{}
	play(t, s, func(sc Scrape) { simulated[sc.Job] = gather(t, sc.Gatherer) })

	for job, file := range map[string]string{
		EngineJob: "metrics-pages/vllm-v1-2026-08-kv-pressure.prom",
		GPUJob:    "gpu-pages/dcgm-gb200.txt",
	} {
		text, err := os.ReadFile("../../../shared/data/" + file)
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("no captured pages")
		} else if err != nil {
			t.Fatal(err)
		}
		captured := parsePage(t, string(text))
		wantEqual(t, job+" booster_sim_info", simulated[job].sum("booster_sim_info"), 1)
		delete(simulated[job], "booster_sim_info")
		for name, got := range simulated[job] {
			want := captured[name]
			if want == nil {
				t.Errorf("%s is not on the real page", name)
				continue
			}
			wantEqual(t, name+" type", got.GetType(), want.GetType())
			if !slices.Equal(finiteEdges(got), finiteEdges(want)) {
				t.Errorf("%s has edges %v, want %v", name, finiteEdges(got), finiteEdges(want))
			}
			for _, label := range labelNames(got) {
				if !slices.Contains(labelNames(want), label) {
					t.Errorf("%s has no label %s on the real page", name, label)
				}
			}
		}
	}
}

func TestCacheCountersDoNotOverlap(t *testing.T) {
	c := tinyConfig()
	c.KVOffloadingSize = offloadingFor(c, 10)
	b := newBench(c)
	// Prompts of 13, 28 and 13 tokens; the last finds 4 on the GPU and 8 outside.
	for _, p := range []string{"aaaabbbbccccd", strings.Repeat("z", 28), "aaaabbbbccccd"} {
		b.run(ask(p, 1))
	}
	p := gather(t, page(b.metrics.collect).gatherer())
	for name, want := range map[string]float64{
		"vllm:prompt_tokens_total":                 54,
		"vllm:prompt_tokens_cached_total":          12,
		"vllm:prefix_cache_queries_total":          54,
		"vllm:prefix_cache_hits_total":             4,
		"vllm:external_prefix_cache_queries_total": 50,
		"vllm:external_prefix_cache_hits_total":    8,
		"vllm:kv_cache_usage_perc":                 0,
	} {
		wantEqual(t, name, p.sum(name), want)
	}
	for source, want := range map[string]float64{"local_compute": 42, "local_cache_hit": 4, "external_kv_transfer": 8} {
		wantEqual(t, source, p.sum("vllm:prompt_tokens_by_source_total", source), want)
	}
}

func TestHistogramEdgesAreInclusive(t *testing.T) {
	h := newHistogram([]float64{1, 2})
	h.observeN(1, 3)
	h.observe(2.5)
	if !slices.Equal(h.counts, []uint64{3, 0, 1}) || h.sum != 5.5 {
		t.Errorf("got %+v", h)
	}
}
