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

// signals are those that a Page keeps.
var signals = append(slices.DeleteFunc(slices.Clone(catalog.EngineSignals), func(s *catalog.Signal) bool {
	return s.Kind == catalog.Histogram
}), catalog.KVCapacity, catalog.CacheConfig, catalog.Awake)

var metricsByName = sync.OnceValue(func() map[string]*catalog.Metric {
	byName := map[string]*catalog.Metric{}
	for _, m := range catalog.Metrics(signals...) {
		if m.Term.Dialect != catalog.Exporter {
			byName[m.Name] = &m
		}
	}
	return byName
})

// A Page is one reading. The zero value is that of a process that has just started.
type Page struct {
	series []series
	// missing holds the counters that recent pages had and this one lacks.
	missing []series
	// started is when the process says it started, or 0.
	started float64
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
// in memory. One engine has about 4 KiB of it.
const maxKeptBytes = 4 << 20

// Parse reads Prometheus' text format.
func Parse(r io.Reader) (Page, error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxKeptBytes)
	for lines.Scan() {
		if !isSkipped(lines.Bytes()) {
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
	return FromFamilies(slices.Collect(maps.Values(families)))
}

// isSkipped reports whether a line is a comment, or a sample that no Page keeps.
// Whatever else it is, the parser judges.
func isSkipped(line []byte) bool {
	line = bytes.TrimLeft(line, " \t")
	if bytes.HasPrefix(line, []byte("#")) {
		return true
	}
	name := string(line[:max(bytes.IndexAny(line, "{ \t"), 0)])
	return metricsByName()[name] == nil && name != catalog.ProcessStart && name != catalog.Simulated && model.LegacyValidation.IsValidMetricName(name)
}

// FromFamilies keeps the samples of the catalog's counters and gauges, if they
// are finite and not negative.
func FromFamilies(families []*dto.MetricFamily) (Page, error) {
	var p Page
	for _, family := range families {
		metric := metricsByName()[family.GetName()]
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
func (p Page) IsEngine() bool {
	return slices.ContainsFunc(p.series, func(s series) bool { return s.metric.Term.Dialect.IsEngine() })
}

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
