// Package enginepage reads the counters and gauges of an engine's /metrics page,
// and says what happened between two readings.
package enginepage

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// signals are those that a Page can keep.
var signals = append(slices.Clone(catalog.EngineSignals), catalog.KVCapacity, catalog.CacheConfig, catalog.Awake)

// A metricSet holds the metrics to keep, by name.
type metricSet map[string]*catalog.Metric

// Histograms are most of a page, so they are kept only for those who ask.
var (
	withHistograms    = sync.OnceValue(func() metricSet { return newMetricSet(signals) })
	withoutHistograms = sync.OnceValue(func() metricSet {
		return newMetricSet(slices.DeleteFunc(slices.Clone(signals), func(s *catalog.Signal) bool { return s.Kind == catalog.Histogram }))
	})
)

func newMetricSet(signals []*catalog.Signal) metricSet {
	set := metricSet{}
	for _, m := range catalog.Metrics(signals...) {
		if m.Term.Dialect != catalog.Exporter {
			set[m.Name] = &m
		}
	}
	return set
}

// A Page is one reading. The zero value is that of a process that has just started.
type Page struct {
	series []series
	// missing holds the counters that recent pages had and this one lacks.
	missing []series
	// started is when the process says it started, or 0.
	started float64
	// latestStart is the latest start of this page and of those that it was compared with.
	latestStart float64
	// Simulated says that the page is the simulator's.
	Simulated bool
}

type series struct {
	labels model.LabelSet
	metric *catalog.Metric
	value  float64
	// missed counts the pages in a row that lacked it.
	missed int
}

// maxKeptBytes bounds the text that is parsed, which takes some 30 times its size
// in memory. One engine has about 4 KiB of it, and ten times that with histograms.
const maxKeptBytes = 4 << 20

// Parse reads the counters and gauges in Prometheus' text format.
func Parse(r io.Reader) (Page, error) { return withoutHistograms().parse(r) }

func (set metricSet) parse(r io.Reader) (Page, error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxKeptBytes)
	for lines.Scan() {
		if !set.skips(lines.Bytes()) {
			kept.Write(lines.Bytes())
		}
		kept.WriteByte('\n') // Errors keep their line numbers.
		if kept.Len() > maxKeptBytes {
			return Page{}, fmt.Errorf("it has over %d MiB of engine series; give the page of one server", maxKeptBytes>>20)
		}
	}
	if err := lines.Err(); err != nil {
		return Page{}, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err != nil {
		return Page{}, err
	}
	return set.keep(slices.Collect(maps.Values(families)))
}

// skips reports whether a line is a comment, or a sample that is not kept.
// Whatever else it is, the parser judges.
func (set metricSet) skips(line []byte) bool {
	line = bytes.TrimLeft(line, " \t")
	if bytes.HasPrefix(line, []byte("#")) {
		return true
	}
	name := string(line[:max(bytes.IndexAny(line, "{ \t"), 0)])
	return set[name] == nil && name != catalog.ProcessStart && name != catalog.Simulated && model.LegacyValidation.IsValidMetricName(name)
}

// FromFamilies keeps the samples of the catalog's counters and gauges, if they
// are finite and not negative.
func FromFamilies(families []*dto.MetricFamily) (Page, error) {
	return withoutHistograms().keep(families)
}

func (set metricSet) keep(families []*dto.MetricFamily) (Page, error) {
	var p Page
	for _, family := range families {
		metric := set[family.GetName()]
		p.Simulated = p.Simulated || family.GetName() == catalog.Simulated
		if metric == nil && family.GetName() != catalog.ProcessStart {
			continue
		}
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return Page{}, err
		}
		for _, s := range samples {
			switch labels, value := model.LabelSet(s.Metric), float64(s.Value); {
			case math.IsNaN(value) || math.IsInf(value, 0) || value < 0:
			case metric == nil:
				p.started = value
			case !metric.Term.Unprefixed || labels[catalog.ModelLabel] != "":
				p.series = append(p.series, series{labels: labels, metric: metric, value: value})
			}
		}
	}
	return p, nil
}

// IsEngine reports whether the page has any series of a model server.
func (p Page) IsEngine() bool { return p.Dialect() != "" }

// CacheConfig is what a vLLM server's page says about its KV cache. What it does not say is 0.
type CacheConfig struct {
	// Tokens is what all data-parallel engines hold together, and EngineTokens what one does.
	Tokens, EngineTokens int
	BlockTokens          int
	PrefixCachingOff     bool
}

// CacheConfig returns the settings of the server's KV cache.
func (p Page) CacheConfig() CacheConfig {
	var c CacheConfig
	var engines, inBlocks int
	for _, s := range p.series {
		if s.metric.Signal != catalog.CacheConfig || s.value == 0 {
			continue
		}
		number := func(label model.LabelName) int {
			n, _ := strconv.ParseUint(string(s.labels[label]), 10, 31) // "None" counts as 0.
			return int(n)
		}
		engines++
		c.Tokens += number(catalog.KVTokensLabel)
		c.BlockTokens, c.PrefixCachingOff = number(catalog.KVBlockSizeLabel), s.labels[catalog.PrefixCachingLabel] == "False"
		if !slices.ContainsFunc(catalog.HybridLabels, func(l model.LabelName) bool { return number(l) > 0 }) {
			inBlocks = number(catalog.KVBlocksLabel) * c.BlockTokens
		}
	}
	c.Tokens = cmp.Or(c.Tokens, inBlocks)
	c.EngineTokens = c.Tokens / max(1, engines)
	return c
}
