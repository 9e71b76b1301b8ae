package ledger

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// A Budget is the share of bad events that an objective allows in the whole period.
type Budget struct {
	Objective string `json:"objective"`
	// Left is negative once the budget is overspent. It has bounds where a target lies inside a histogram's bucket.
	Left figure.Estimate `json:"left_ratio"`
	// RunsOut is when the events that are known to be bad used it up, or will at their pace
	// so far. It is zero if the budget lasts for the period.
	RunsOut time.Time `json:"runs_out,omitzero"`
}

// A spending holds the bad events of an objective in each step, and how many it has allowed so far.
type spending struct {
	objective string
	bad       []figure.Estimate
	allowed   float64
}

func (b books) budgetsOf(deployments []*measure.Group) (budgets []Budget) {
	var all []*spending
	for _, d := range deployments {
		for _, o := range slices.DeleteFunc(slices.Clone(b.cfg.For(d.ID)), func(o slo.Objective) bool { return o.Budget() == 0 }) {
			i := slices.IndexFunc(all, func(s *spending) bool { return s.objective == o.Name() })
			if i < 0 {
				i, all = len(all), append(all, &spending{objective: o.Name(), bad: make([]figure.Estimate, len(d.Steps))})
			}
			for step := range d.Steps {
				events := o.Events(&d.Steps[step])
				all[i].bad[step] = all[i].bad[step].Plus(events.Bad)
				all[i].allowed += events.All * o.Budget()
			}
		}
	}
	for _, s := range all {
		if s.allowed > 0 {
			budgets = append(budgets, b.budgetOf(s))
		}
	}
	return budgets
}

// budgetOf takes the rest of the period to bring as many events an hour as the part that is over.
func (b books) budgetOf(s *spending) Budget {
	past := b.m.Grid.Whole()
	allowed := s.allowed * b.Period.Duration().Seconds() / past.Duration().Seconds()
	budget := Budget{Objective: s.objective}
	var spent figure.Estimate
	for step, bad := range s.bad {
		if spent = spent.Plus(bad); spent.Lower > allowed && budget.RunsOut.IsZero() {
			budget.RunsOut = b.m.Grid.At(step).From.Time().UTC()
		}
	}
	if willRunOut := spent.Lower > s.allowed; willRunOut && budget.RunsOut.IsZero() {
		lasts := time.Duration(float64(past.Duration()) * allowed / spent.Lower)
		budget.RunsOut = past.From.Add(lasts).Time().UTC()
	}
	budget.Left = complement(spent.Scaled(1 / allowed))
	return budget
}
