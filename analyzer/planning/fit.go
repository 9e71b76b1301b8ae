// Package planning fits package forecast to a deployment's history, and answers
// questions of capacity from the fit. Its functions are pure.
package planning

import (
	"cmp"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/tally"
)

// A Deployment is a deployment's history with the model that fits it.
type Deployment struct {
	Model *forecast.Model
	// Server has the latest settings, and the engines of all replicas that served last.
	Server forecast.Server
	// EnginesPerReplica is the data-parallel size. GPUsPerReplica is 0 if it is not known.
	EnginesPerReplica, GPUsPerReplica int
	// Assumptions say, as whole sentences, what the data did not tell.
	Assumptions []string

	m     *measure.Measurement
	group *measure.Group
	// mix has the lengths and the reuse of the fitted steps, and no load.
	mix  forecast.Traffic
	bins []bin
	// usual is the bin with the most requests.
	usual tally.Tally
}

// Fit fits a model to one of a measurement's deployments. The error is a *forecast.RefusalError if a load test would help.
func Fit(m *measure.Measurement, g *measure.Group, cfg *config.Config) (*Deployment, error) {
	return fit(m, g, cfg, nil)
}

// fit takes the model's shape from spec, which may be nil.
func fit(m *measure.Measurement, g *measure.Group, cfg *config.Config, spec *modelspec.Spec) (*Deployment, error) {
	whole := m.Whole(g)
	if err := checkModelled(whole); err != nil {
		return nil, err
	}
	latest := latestReplica(g)
	steps := stepsLike(latest, m, g)
	steady := slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return !s.isSteady })
	d := &Deployment{m: m, group: g, bins: binsOf(steady)}
	if len(d.bins) < 2 {
		return nil, &forecast.RefusalError{
			Reason:  "too few requests were served at a steady load since the settings last changed",
			Traffic: d.mixOf(&whole.Tally, 0),
		}
	}
	d.mix = d.usualMix(steady)
	d.usual = slices.MaxFunc(d.bins, func(a, b bin) int { return cmp.Compare(finished(&a.Tally), finished(&b.Tally)) }).Tally
	// A bin with a surge of other requests was on its way to a steady state at best.
	if plain := slices.DeleteFunc(slices.Clone(d.bins), func(b bin) bool { return d.mixDuring(&b.Tally).Others.Share > 0 }); len(plain) >= 2 {
		d.bins = plain
	}
	if known, isKnown := modelspec.Known(g.Model); spec == nil && isKnown {
		spec = &known
	}
	hardware := d.describe(latest, steps, cfg, spec)

	observations := make([]forecast.Observation, len(d.bins))
	for i := range d.bins {
		observations[i] = d.bins[i].observation(oneEngine(d.Server), d.mixDuring(&d.bins[i].Tally))
	}
	var err error
	if d.Model, err = forecast.Fit(observations, hardware); err != nil {
		return nil, err
	}
	return d, nil
}

// An UnsupportedError says why no history of such a deployment could give a forecast.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

func checkModelled(whole *measure.Window) error {
	hasTimes := whole.Has(catalog.RunningRequests) || whole.Has(catalog.ITL) || whole.Has(catalog.TPOT)
	switch {
	case whole.M.Partial:
		return UnsupportedError("the server's answers may lack data; try again when it is well")
	case len(whole.Group.Pools) > 1:
		return UnsupportedError("a deployment with prefill and decode pools cannot be fitted from its history")
	case figure.WritesNoText(&whole.Tally):
		return UnsupportedError("the model writes no text, and only generation can be forecast")
	case !whole.Has(catalog.Requests) && !whole.Has(catalog.HTTPRequests) && whole.Counters[catalog.OutputTokens] > 0:
		return UnsupportedError("nothing counts its requests, so their lengths are not known; scrape the engine's own /metrics, or keep the access lines in its log")
	case !hasTimes && whole.Counters[catalog.OutputTokens] > 0:
		return UnsupportedError("it has neither token gaps nor running requests; scrape the engine's own /metrics")
	}
	return nil
}

// Replicas returns how many served last.
func (d *Deployment) Replicas() int { return max(d.Server.Engines/d.EnginesPerReplica, 1) }

// oneEngine returns one of a server's engines. With its share of the rate it stands for all of them
// behind a balancer that knows nothing of their load, and takes far less time to model.
func oneEngine(s forecast.Server) forecast.Server {
	s.Engines = 1
	return s
}
