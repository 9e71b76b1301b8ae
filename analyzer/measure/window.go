package measure

import (
	"errors"
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A Window is some consecutive steps of a group, from which figures are computed.
type Window struct {
	M     *Measurement
	Group *Group
	// First and End are the first step and the one after the last.
	First, End int
	Span       timespan.Span
	figure.Counts
}

// Window returns g's steps from first up to end.
func (m *Measurement) Window(g *Group, first, end int) *Window {
	w := &Window{M: m, Group: g, First: first, End: end, Span: timespan.Span{From: m.Grid.Edges[first], To: m.Grid.Edges[end]}}
	w.Steps, w.FineSteps = g.timed[first:end], g.timedFine[m.Fine.Index(w.Span.From+1):m.Fine.Index(w.Span.To)+1]
	if end == first+1 {
		w.Tally = g.Steps[first]
	} else {
		w.Tally = tally.Sum(g.Steps[first:end])
	}
	return w
}

// Whole returns all of g's steps.
func (m *Measurement) Whole(g *Group) *Window { return m.Window(g, 0, m.Grid.Len()) }

// Covering returns the steps of g that a span touches.
func (m *Measurement) Covering(g *Group, span timespan.Span) *Window {
	first := m.Grid.Index(span.From + 1)
	return m.Window(g, first, max(first, m.Grid.Index(span.To))+1)
}

// EachStep returns a window for each of w's steps.
func (w *Window) EachStep() []*Window {
	steps := make([]*Window, w.End-w.First)
	for i := range steps {
		steps[i] = w.M.Window(w.Group, w.First+i, w.First+i+1)
	}
	return steps
}

// An Absence is the reason that a figure has no value.
type Absence string

// Figure computes f, or says why it cannot.
func (w *Window) Figure(f figure.Figure) (figure.Estimate, Absence) {
	value, err := f.Of(&w.Counts)
	return value, w.Explain(err)
}

// Explain words an error of package figure for these engines. It returns "" for nil.
func (w *Window) Explain(err error) Absence {
	if missing, ok := errors.AsType[figure.NotExportedError](err); ok {
		return w.notExported(missing.Signal)
	} else if err != nil {
		return Absence(err.Error())
	}
	return ""
}

// notExported names the metric that would give the signal on these engines.
func (w *Window) notExported(s *catalog.Signal) Absence {
	switch {
	case w.M.NotTold != "":
		return w.M.NotTold
	case s.IsGPU() && len(w.Group.GPUs) > 0:
		return Absence(fmt.Sprintf("no %s or equal series; under MIG a GPU reports no utilization", s.Sources[0][0].Metric))
	case s.IsGPU() && w.Group.GPUsJoined:
		return "no GPU that is joined to these replicas was read; check gpus.gpu_label, or the exporter's --engine-gpus"
	case s.IsGPU():
		return "no GPU series were found; scrape a GPU exporter, or choose its series with gpus.selector in booster.yaml"
	case w.Group.Scraped.Inside(w.Span).Duration() == 0 && w.Group.Down.Inside(w.Span).Duration() > 0:
		return "the engine was down"
	case s.IsFrom(catalog.Tap):
		return "only the exporter's tap can see this; turn it on with --tap.listen-address"
	case s.IsFrom(catalog.LMCache):
		return "LMCache's metrics are not exposed; if it runs, scrape its server's page, or for the in-process mode set PROMETHEUS_MULTIPROC_DIR before vLLM starts"
	case w.Group.Replicas[0].Dialect == catalog.Exporter:
		return "only booster-exporter's token counters were found; scrape the engine's own /metrics too"
	}
	for _, source := range s.Sources {
		term := source[0]
		for _, r := range w.Group.Replicas {
			isOfEngine := term.Dialect == r.Dialect || term.Dialect == catalog.HTTP && r.Dialect == catalog.VLLM
			if isOfEngine && !term.Unprefixed {
				return Absence(fmt.Sprintf("no %s series", term.Metric))
			}
		}
	}
	reason := fmt.Sprintf("%s does not export it", w.Group.Replicas[0].Dialect)
	if catalog.AtTap[s] != nil || s == catalog.HTTPRequests {
		reason += "; the exporter's tap (--tap.listen-address) can measure it"
	}
	return Absence(reason)
}

// Finest returns g's tallies on the finer of the two grids. They have at least
// the tokens and what Request.Watch needs.
func (m *Measurement) Finest(g *Group) (timespan.Grid, []tally.Tally) {
	if m.Grid.Step <= m.Fine.Step {
		return m.Grid, g.Steps
	}
	return m.Fine, g.Fine
}
