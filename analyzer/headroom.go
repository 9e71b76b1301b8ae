package analyzer

import (
	"cmp"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// Headroom relates a model's load, in prompt and output tokens per second, to
// its service objectives.
type Headroom struct {
	PeakLoad float64 `json:"peak_tokens_per_second"`
	// Reached says that the objectives were mostly missed at the highest loads.
	Reached bool `json:"reached"`
	// Limit is then the highest load at which they mostly held, or nil if none did.
	Limit *float64 `json:"limit_tokens_per_second,omitempty"`
	// HeldUpTo is the highest load at which they held, if they were missed at a peak
	// well above it that was too brief to prove a limit.
	HeldUpTo *float64 `json:"held_up_to_tokens_per_second,omitempty"`
	// Unproven names the objectives that, at the limit or else at the peak, were
	// only not proven missed.
	Unproven []string `json:"unproven,omitempty"`
	// Forecast is nil where no model was fitted, or none can be trusted.
	Forecast *planning.Headroom `json:"forecast,omitempty"`
}

const (
	// loadBands is into how many equal bands the load is cut.
	loadBands = 20
	// enoughSteps is the fewest steps in a band. One bad moment is no limit.
	enoughSteps = 3
)

type loadedStep struct {
	load     float64
	missed   bool
	unproven []string
}

// headroomOf returns nil if there is too little traffic to tell.
func headroomOf(m *measure.Measurement, g *measure.Group, objectives []slo.Objective) *Headroom {
	steps := loadedSteps(m, g, objectives)
	if len(steps) < 2*enoughSteps || m.Partial {
		return nil
	}
	slices.SortFunc(steps, func(a, b loadedStep) int { return cmp.Compare(b.load, a.load) })
	h := &Headroom{PeakLoad: steps[0].load}
	for len(steps) >= enoughSteps {
		n := enoughSteps
		for n < len(steps) && steps[n].load > steps[0].load-h.PeakLoad/loadBands {
			n++
		}
		held := slices.DeleteFunc(slices.Clone(steps[:n]), func(s loadedStep) bool { return s.missed })
		if 2*len(held) > n {
			if h.Unproven = held[len(held)/2].unproven; h.Reached {
				h.Limit = &held[0].load
			} else if held[0].load < h.PeakLoad-h.PeakLoad/loadBands {
				h.HeldUpTo = &held[0].load
			}
			break
		}
		h.Reached, steps = true, steps[n:]
	}
	return h
}

func loadedSteps(m *measure.Measurement, g *measure.Group, objectives []slo.Objective) (all []loadedStep) {
	grid, steps := m.Finest(g)
	for i := range steps {
		t, step := &steps[i], grid.At(i)
		if step.Duration() != grid.Step {
			continue // An end of the range may hold a scrape more than its length does, which would pass for load.
		}
		seconds := g.Scraped.Inside(step).Duration().Seconds()
		s, judged := loadedStep{load: (t.Counters[catalog.OutputTokens] + t.Counters[catalog.PromptTokens]) / seconds}, false
		for _, o := range objectives {
			b := breachOf(t, o)
			// A stray failure in a few minutes misses a strict target, whatever the load.
			isStray := o.Figure == figure.ErrorRatio && b.bad < enoughEvents
			s.missed = s.missed || b.verdict == slo.Missed && !isStray
			if judged = judged || b.all >= enoughEvents; b.verdict == slo.Undetermined {
				s.unproven = append(s.unproven, o.Name())
			}
		}
		if judged && s.load > 0 && seconds >= mostly*step.Duration().Seconds() {
			all = append(all, s)
		}
	}
	return all
}
