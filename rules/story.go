package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// A story is checked at its end.
const (
	storyMinutes = 30
	storyEnd     = model.Duration(storyMinutes * time.Minute)
	// storyStep is the time between evaluations, each of which runs the whole
	// file. It divides the story, and is under the lookback of 5 minutes, so that
	// a rule still sees its own last result.
	storyStep = model.Duration(3 * time.Minute)
)

// A story makes up the input of one test. It is told in signals, and comes out
// in the names, units and labels that the rules were written for.
type story struct {
	w query.Writer
	// goal is the one that the story is about, if any.
	goal   goal
	title  string
	series []series
	// impossible says that no labels were found that pass the selectors.
	impossible bool
}

type series struct {
	labels model.LabelSet
	values curve
}

// A firing is the labels and value of an alert's expression at the end of a story.
type firing struct {
	labels model.LabelSet
	value  float64
}

func (s *story) titled(title string) *story {
	s.title = title
	return s
}

func (s *story) inputs() (inputs []inputSeries) {
	for _, one := range s.series {
		inputs = append(inputs, inputSeries{model.Metric(one.labels).String(), one.values.String()})
	}
	return inputs
}

// A source is what series come from.
type source struct {
	story  *story
	labels model.LabelSet
}

type (
	replica struct{ source }
	gpu     struct{ source }
)

// replica returns the nth replica of the model. The first also titles the story.
func (s *story) replica(title string, n int) replica {
	s.title = cmp.Or(s.title, title)
	scope := s.w.Engines.And(s.goal.For.Only)
	labels := s.fit(scope, model.LabelSet{model.JobLabel: "vllm", catalog.ModelLabel: "example"})
	labels[model.InstanceLabel] = s.pick(scope, model.InstanceLabel, n, "engine-0:8000", "engine-1:8000", "engine-2:8000")
	if s.isLlamaCpp() {
		labels["model"] = cmp.Or(labels["model"], labels[catalog.ModelLabel])
		labels[catalog.ModelLabel] = labels["model"]
	}
	s.impossible = s.impossible || !s.goal.For.Has(s.w.Of(labels))
	return replica{source{s, labels}}
}

// isLlamaCpp reports whether the story's engine is one that names no model.
func (s *story) isLlamaCpp() bool {
	sources := s.w.Sources(catalog.OutputTokens)
	return len(sources) > 0 && sources[0][0].Dialect == catalog.LlamaCpp
}

// servedTokens is what a serving replica writes in a minute.
const servedTokens = 6000

// serving returns a replica that is up and writes tokens throughout.
func (s *story) serving(title string, n int) replica {
	r := s.replica(title, n)
	r.answers(steady(1))
	r.set(catalog.OutputTokens, rising(servedTokens))
	return r
}

// gpu returns the nth GPU of a host.
func (s *story) gpu(n int) gpu {
	labels := s.fit(s.w.GPUsNearEngines()[0], model.LabelSet{model.JobLabel: "gpus", model.InstanceLabel: "host:9400"})
	labels["gpu"] = s.pick(s.w.GPUs, "gpu", n, "0", "1")
	// Exporters differ in the case of this name.
	if _, upper := labels["UUID"]; upper {
		labels["uuid"] = s.pick(s.w.GPUs, "UUID", n, "GPU-a", "GPU-b")
	} else {
		labels["uuid"] = s.pick(s.w.GPUs, "uuid", n, "GPU-a", "GPU-b")
	}
	return gpu{source{s, labels}}
}

func (r replica) deployment() model.LabelSet { return r.only(r.story.w.ByDeployment()...) }

func (r replica) identity() model.LabelSet { return r.only(r.story.w.ByReplica()...) }

// histogram has a replica observe so many samples a minute, with a share over an edge.
func (r replica) histogram(signal *catalog.Signal, edge, perMinute, shareOver float64) {
	r.write(signal, catalog.CountSuffix, rising(perMinute))
	r.with(model.BucketLabel, model.LabelValue(fmt.Sprint(edge))).write(signal, catalog.BucketSuffix, rising(perMinute*(1-shareOver)))
}

func (g gpu) identity() model.LabelSet { return g.only(model.InstanceLabel, "gpu", "uuid") }

// fill sets the share of the GPU's memory that is in use.
func (g gpu) fill(share curve) {
	const installed = 80 << 30
	g.set(catalog.GPUMemoryUsed, func(m int) float64 { return installed * share(m) })
	g.set(catalog.GPUMemoryTotal, func(m int) float64 { return installed + 0*share(m) }) // It goes when the share does.
}

func (s source) only(names ...model.LabelName) model.LabelSet {
	labels := s.labels.Clone()
	maps.DeleteFunc(labels, func(name model.LabelName, _ model.LabelValue) bool { return !slices.Contains(names, name) })
	return labels
}

func (s source) with(name model.LabelName, value model.LabelValue) source {
	return source{s.story, s.labels.Merge(model.LabelSet{name: value})}
}

// answers writes the "up" of the source's target.
func (s source) answers(values curve) {
	labels := s.labels.Clone()
	maps.DeleteFunc(labels, func(name model.LabelName, _ model.LabelValue) bool {
		return catalog.IsOwnLabel(name) || name == "gpu" || name == "uuid"
	})
	labels[model.MetricNameLabel] = catalog.Up
	s.story.series = append(s.story.series, series{labels, values})
}

// set writes a counter or a gauge, given in base units.
func (s source) set(signal *catalog.Signal, values curve) { s.write(signal, "", values) }

// write uses the signal's best source. Series that it shares with a signal set
// earlier keep their values, and the first of its own makes up the rest.
func (s source) write(signal *catalog.Signal, suffix string, values curve) {
	terms := s.story.w.Sources(signal)[0]
	s.story.impossible = s.story.impossible || s.story.w.IsNative(signal)
	var own []model.LabelSet
	for _, term := range terms {
		labels := s.story.fit(query.SelectorOf(term, suffix), s.labels)
		switch term.Dialect {
		case catalog.DCGM:
			labels["UUID"] = labels["uuid"]
			delete(labels, "uuid")
		case catalog.AMD:
			labels["gpu_uuid"], labels["gpu_id"] = labels["uuid"], labels["gpu"]
			delete(labels, "uuid")
		case catalog.HTTP, catalog.LlamaCpp:
			delete(labels, catalog.ModelLabel)
		case catalog.Tap:
			if s.story.isLlamaCpp() {
				delete(labels, catalog.ModelLabel)
			}
		default:
		}
		for _, earlier := range s.story.series {
			if rest := values; earlier.labels.Merge(labels).Equal(earlier.labels) {
				values = func(m int) float64 { return rest(m) - earlier.values(m)*term.Scale }
			}
		}
		if !slices.ContainsFunc(s.story.series, func(earlier series) bool { return earlier.labels.Equal(labels) }) {
			own = append(own, labels)
		}
	}
	for i, labels := range own {
		weight := 0.0
		if i == 0 {
			weight = 1 / terms[0].Scale
		}
		s.story.series = append(s.story.series, series{labels, func(m int) float64 { return weight * values(m) }})
	}
}
