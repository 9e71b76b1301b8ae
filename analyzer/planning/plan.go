package planning

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Plan answers a question for each deployment of a measurement, or says why it cannot.
func Plan(ctx context.Context, m *measure.Measurement, cfg *config.Config, q Question) (*Answer, error) {
	groups, err := q.choose(m.Deployments)
	if err != nil {
		return nil, err
	}
	a := &Answer{
		Schema: 1, Kind: "forecast", Simulated: m.Simulated, Question: q,
		Warnings: slices.Concat(m.Notes, m.Warnings), Forecasts: []Forecast{}, Refusals: []Refusal{},
	}
	a.Range.Start, a.Range.End = m.Grid.Whole().From.Time().UTC(), m.Grid.Whole().To.Time().UTC()
	for _, g := range groups {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if f, err := forecastOf(m, g, cfg, q); err != nil {
			a.Refusals = append(a.Refusals, Refusal{g.ID, err.Error()})
		} else {
			a.Forecasts = append(a.Forecasts, *f)
		}
	}
	return a, nil
}

func (q Question) choose(all []*measure.Group) (chosen []*measure.Group, err error) {
	var names, chosenNames []string
	for _, g := range all {
		if names = append(names, g.Model); q.Model == "" || q.Model == g.Model {
			chosen, chosenNames = append(chosen, g), append(chosenNames, g.Model)
		}
	}
	const mostNamed = 10
	switch {
	case len(all) == 0:
		return nil, errors.New("no engine served in this range")
	case len(chosen) == 0:
		return nil, fmt.Errorf("no deployment serves %q; the models are %s", q.Model, report.List(slices.Compact(names), mostNamed))
	case q.Spec != nil && len(slices.Compact(chosenNames)) > 1:
		return nil, errors.New("--model-config describes one model; choose it with --model")
	}
	return chosen, nil
}

// A planner asks questions of one deployment's model.
type planner struct {
	*Deployment
	objectives  []slo.Objective
	hourlyPrice float64
}

func onLatency(objectives []slo.Objective) []slo.Objective {
	return slices.DeleteFunc(slices.Clone(objectives), func(o slo.Objective) bool { return !o.Figure.IsLatency() })
}

func forecastOf(m *measure.Measurement, g *measure.Group, cfg *config.Config, q Question) (*Forecast, error) {
	d, err := fit(m, g, cfg, q.Spec)
	if err != nil {
		return nil, err
	}
	p := planner{Deployment: d, objectives: onLatency(cfg.For(g.ID)), hourlyPrice: float64(cfg.GPUs.HourlyPrice)}
	f := &Forecast{ID: g.ID, Check: d.Model.Check, Assumptions: d.Assumptions, Objectives: p.objectives, Measured: p.samples()}

	history := d.demand()
	d.matchUnusual(history)
	present, err := p.size(oneEngine(d.Server), history.workloads)
	if err != nil {
		return nil, err
	}
	if f.Outlook, err = p.outlook(present, history, d.Replicas()); err != nil {
		return nil, err
	}
	asked, demand := present, history.asked(q)
	if len(q.Changes) > 0 {
		if asked, err = p.changed(present, q.Changes); err != nil {
			return nil, err
		}
	}
	if len(q.Changes)+q.Replicas > 0 || q.Traffic+q.Rate > 0 {
		f.Now = new(f.Outlook)
		if f.Outlook, err = p.outlook(asked, demand, cmp.Or(q.Replicas, d.Replicas())); err != nil {
			return nil, err
		}
	}
	f.Curve = p.curve(asked)
	if q.GPUs > 0 {
		f.Splits = p.splits(asked, q)
	}
	if f.ReplicasNeeded != nil {
		f.Autoscaler = p.autoscaler(asked, demand, f, q.LoadTime)
	}
	return f, nil
}

// changed sizes a replica again after changes to its flags.
func (p planner) changed(r replica, changes []engine.Change) (_ replica, err error) {
	s := r.engine
	for _, c := range changes {
		if s, err = s.With(c, p.Model.Hardware); err != nil {
			return r, err
		}
	}
	return p.size(s, r.workloads)
}
