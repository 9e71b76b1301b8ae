// Package catalog defines each signal once, with the names and units that it
// has in every engine and exporter. It is plain data: package tally applies it
// to numbers and package query turns it into PromQL.
package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
)

// Kind says how a signal's samples become a figure.
type Kind int

// The kinds of signal.
const (
	Counter   Kind = iota // Counts events; growth adds up over time and replicas.
	Amount                // A gauge that adds up over replicas, such as a queue length.
	Level                 // A gauge that averages over replicas, such as a fill ratio.
	Histogram             // A Prometheus histogram, classic or native.
)

// Unit is a base unit.
type Unit string

// The units of signals and figures.
const (
	Count           Unit = "count"
	Tokens          Unit = "tokens"
	PerSecond       Unit = "per_second"
	TokensPerSecond Unit = "tokens_per_second"
	Seconds         Unit = "seconds"
	Ratio           Unit = "ratio"
	Bytes           Unit = "bytes"
	Watts           Unit = "watts"
	Celsius         Unit = "celsius"
	Joules          Unit = "joules"
	Hertz           Unit = "hertz"
)

// Dialect names the software that exports a metric.
type Dialect string

// The dialects.
const (
	VLLM      Dialect = "vLLM"
	SGLang    Dialect = "SGLang"
	TensorRT  Dialect = "TensorRT-LLM"
	LlamaCpp  Dialect = "llama.cpp"
	LMCache   Dialect = "LMCache"
	HTTP      Dialect = "HTTP" // Names that any web server may use.
	DCGM      Dialect = "dcgm-exporter"
	NvidiaSMI Dialect = "nvidia_gpu_exporter"
	AMD       Dialect = "AMD's device-metrics-exporter"
	// Exporter is our own. Its token counters repeat those of an engine.
	Exporter Dialect = "booster-exporter"
	Tap      Dialect = "the tap"
)

// IsEngine reports whether a target that speaks d serves a model, or speaks for
// one that does.
func (d Dialect) IsEngine() bool {
	return d == VLLM || d == SGLang || d == TensorRT || d == LlamaCpp || d == Exporter
}

// A Signal is one quantity, whatever it is called on the wire.
type Signal struct {
	Name  string
	Title string
	Kind  Kind
	Unit  Unit
	// Sources are alternatives, best first. A replica that has several counts
	// only the first.
	Sources []Source
}

// IsGauge reports whether s is a reading of the moment.
func (s *Signal) IsGauge() bool { return s.Kind == Amount || s.Kind == Level }

// IsFrom reports whether the best source of s is in a dialect.
func (s *Signal) IsFrom(d Dialect) bool { return len(s.Sources) > 0 && s.Sources[0][0].Dialect == d }

// IsGPU reports whether s comes from a GPU exporter.
func (s *Signal) IsGPU() bool {
	return slices.Contains(GPUSignals[:], s) || slices.Contains(GPUDetails, s)
}

// A Source is one spelling of a signal: the sum of its terms.
type Source []Term

// A Term selects the series of one metric.
type Term struct {
	Dialect Dialect
	// Metric is the name on the wire; for a histogram, without its suffixes.
	Metric string
	Where  []Match
	// Scale converts the wire unit to the signal's.
	Scale float64
	// Lazy series appear at their first event, so an absent one stands for zero.
	Lazy bool
	// Unprefixed names are an engine's only on series with the model label.
	Unprefixed bool
	// Optional terms may be missing from a source that has its other terms.
	Optional bool
	// MaybePercent marks a ratio that some releases export as 0 to 100.
	MaybePercent bool
	// Copies are labels whose values repeat one reading and must not be added.
	Copies []model.LabelName
}

// Selects reports whether a series of t's metric belongs to t.
func (t Term) Selects(series model.LabelSet) bool {
	for _, m := range t.Where {
		if m.re.MatchString(string(series[m.Label])) == m.Negated {
			return false
		}
	}
	return true
}

// A Match holds a label to a fully anchored regular expression, as in PromQL.
type Match struct {
	Label   model.LabelName
	Pattern string
	Negated bool
	re      *regexp.Regexp
}

// The suffixes of a histogram's series.
const (
	BucketSuffix = "_bucket"
	SumSuffix    = "_sum"
	CountSuffix  = "_count"
)

// Names returns the name of every series that t reads for a signal of kind k. A
// native histogram has no suffix.
func (t Term) Names(k Kind) []string {
	if k == Histogram {
		return []string{t.Metric + CountSuffix, t.Metric + SumSuffix, t.Metric + BucketSuffix, t.Metric}
	}
	return []string{t.Metric}
}

// spellings is a list of sources under construction.
type spellings []Source

func named(d Dialect, metrics ...string) spellings {
	var s spellings
	for _, m := range metrics {
		s = append(s, Source{{Dialect: d, Metric: m, Scale: 1}})
	}
	return s
}

// orBare adds each counter's name without _total, which Ray and OpenTelemetry leave off.
func (s spellings) orBare() spellings {
	for _, source := range s {
		if bare, isCounter := strings.CutSuffix(source[0].Metric, "_total"); isCounter {
			s = append(s, named(source[0].Dialect, bare)...)
		}
	}
	return s
}

func anyOf(all ...spellings) []Source { return slices.Concat(all...) }

// sumOf joins the first source of each part into one source.
func sumOf(parts ...spellings) spellings {
	var sum Source
	for _, p := range parts {
		sum = append(sum, p[0]...)
	}
	return spellings{sum}
}

func (s spellings) each(change func(*Term)) spellings {
	for _, source := range s {
		for i := range source {
			change(&source[i])
		}
	}
	return s
}

func (s spellings) match(label model.LabelName, pattern string, negated bool) spellings {
	m := Match{label, pattern, negated, regexp.MustCompile("^(?s:" + pattern + ")$")}
	return s.each(func(t *Term) { t.Where = append(t.Where, m) })
}

func (s spellings) where(label model.LabelName, pattern string) spellings {
	return s.match(label, pattern, false)
}

func (s spellings) unless(label model.LabelName, pattern string) spellings {
	return s.match(label, pattern, true)
}

func (s spellings) times(scale float64) spellings { return s.each(func(t *Term) { t.Scale = scale }) }
func (s spellings) lazy() spellings               { return s.each(func(t *Term) { t.Lazy = true }) }
func (s spellings) optional() spellings           { return s.each(func(t *Term) { t.Optional = true }) }
func (s spellings) maybePercent() spellings       { return s.each(func(t *Term) { t.MaybePercent = true }) }

func (s spellings) copies(labels ...model.LabelName) spellings {
	return s.each(func(t *Term) { t.Copies = append(slices.Clip(t.Copies), labels...) })
}
