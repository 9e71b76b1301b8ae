// Package enginepage reads the counters and gauges of an engine's /metrics page,
// and says what happened between two readings.
package enginepage

import (
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// signals are those that a Page keeps.
var signals = append(slices.DeleteFunc(slices.Clone(catalog.EngineSignals), func(s *catalog.Signal) bool {
	return s.Kind == catalog.Histogram
}), catalog.KVCapacity, catalog.CacheConfig)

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
	// started is when the process says it started, or 0.
	started float64
}

type series struct {
	labels model.LabelSet
	metric *catalog.Metric
	value  float64
}

// Parse reads Prometheus' text format.
func Parse(r io.Reader) (Page, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	// The parser requires a final newline, which some servers leave out.
	families, err := parser.TextToMetricFamilies(io.MultiReader(r, strings.NewReader("\n")))
	if err != nil {
		return Page{}, err
	}
	return FromFamilies(slices.Collect(maps.Values(families)))
}

// FromFamilies keeps the finite samples of the catalog's counters and gauges.
func FromFamilies(families []*dto.MetricFamily) (Page, error) {
	var p Page
	for _, family := range families {
		metric := metricsByName()[family.GetName()]
		if metric == nil && family.GetName() != catalog.ProcessStart {
			continue
		}
		samples, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		if err != nil {
			return Page{}, err
		}
		for _, s := range samples {
			switch labels, value := model.LabelSet(s.Metric), float64(s.Value); {
			case math.IsNaN(value) || math.IsInf(value, 0):
			case metric == nil:
				p.started = value
			case !metric.Term.Unprefixed || labels[catalog.ModelLabel] != "":
				p.series = append(p.series, series{labels, metric, value})
			}
		}
	}
	return p, nil
}

// IsEngine reports whether the page has any series of a model server.
func (p Page) IsEngine() bool {
	return slices.ContainsFunc(p.series, func(s series) bool { return s.metric.Term.Dialect.IsEngine() })
}

// KVTokens returns how many tokens the KV caches of a vLLM server hold in all,
// if its page says so.
func (p Page) KVTokens() (float64, bool) {
	var exact, inBlocks float64
	for _, s := range p.series {
		if s.metric.Signal != catalog.CacheConfig || s.value == 0 {
			continue
		}
		number := func(label model.LabelName) float64 {
			n, _ := strconv.ParseUint(string(s.labels[label]), 10, 63) // "None" counts as 0.
			return float64(n)
		}
		exact += number(catalog.KVTokensLabel)
		if !slices.ContainsFunc(catalog.HybridLabels, func(l model.LabelName) bool { return number(l) > 0 }) {
			inBlocks = number(catalog.KVBlocksLabel) * number(catalog.KVBlockSizeLabel)
		}
	}
	if exact > 0 {
		return exact, true
	}
	return inBlocks, inBlocks > 0
}
