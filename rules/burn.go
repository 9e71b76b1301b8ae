package rules

import (
	"fmt"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// A burn is a multiple of the rate that uses up a budget in exactly 30 days,
// held over a long and a short window.
type burn struct {
	factor      float64
	long, short string
}

// A pace is one alert on a budget.
type pace struct {
	name     string
	severity severity
	// burns are alternatives, the steepest first.
	burns        [2]burn
	wait, linger time.Duration
}

// paces fire when 2%, 5%, 10% and 10% of the budget of 30 days is gone.
var paces = []pace{
	{"Fast", critical, [2]burn{{14.4, "1h", "5m"}, {6, "6h", "30m"}}, 2 * time.Minute, 5 * time.Minute},
	{"Slow", warning, [2]burn{{3, "1d", "2h"}, {1, "3d", "6h"}}, 20 * time.Minute, 30 * time.Minute},
}

// limit returns the share of bad events at which b is reached. It stays under 1,
// so that an objective with a wide budget, such as a median, can still alert.
func (b burn) limit(budget float64) float64 { return min(b.factor*budget, 0.9+budget/10) }

func (g *generator) budgetBurn() {
	for _, kind := range []struct {
		name, wanted string
		stat         catalog.Stat
	}{{"Latency", "a percentile of a latency", catalog.Quantile}, {"Error", "error_ratio", catalog.ErrorRatio}, {"Abandoned", "abandoned_ratio", catalog.AbandonedRatio}} {
		choose := where(budgeted(kind.stat))
		if kind.stat == catalog.AbandonedRatio && len(g.distinct(choose)) == 0 {
			continue // Nothing is left out: ClientsGivingUp stands in.
		}
		for _, p := range paces {
			name := kind.name + "Budget" + p.name + "Burn"
			for _, o := range g.goals(name, kind.wanted, choose) {
				if in, ok := g.indicator(name, o); ok {
					g.addBurn(name, p, o, in)
				}
			}
		}
	}
}

// budgeted tells the objectives on a statistic that have a budget to burn.
func budgeted(stat catalog.Stat) func(slo.Objective) bool {
	return func(o slo.Objective) bool {
		return o.Figure.Stat == stat && o.Figure.IsService() && o.Comparison == slo.AtMost && o.Budget() < 1
	}
}

func (g *generator) addBurn(name string, p pace, o goal, in indicator) {
	budget := o.Budget()
	var burning []string
	for _, b := range p.burns {
		exceeds := func(window string) string {
			return fmt.Sprintf("%s > %s", o.of(g.badShare(in, window)), number(b.limit(budget)))
		}
		burning = append(burning, all(exceeds(b.long), exceeds(b.short)))
	}
	steepest, gentlest := p.burns[0], p.burns[1]
	g.add(in.tell(alert{
		name: name, group: budgetsGroup, severity: p.severity, component: "engine", goal: &o,
		expr: all(
			"("+strings.Join(burning, " or ")+")",
			fmt.Sprintf("%s * %g >= %d", fold("sum", in.bad("5m"), steepest.long), interval.Seconds(), minBadEvents),
			g.inUse(fold("avg", in.requests, steepest.short))),
		wait: p.wait, linger: p.linger,
		summary:     fmt.Sprintf("%s burn of the %s budget of %s", p.name, o.Name(), theModel),
		description: fmt.Sprintf("%s of %s in the last %s or %s. The objective allows %s.", percentage, in.badness, steepest.long, gentlest.long, percent(budget)),
	}, "The budget burns", (1+steepest.limit(budget))/2, "Bad events are just under the limit", 600, 0.9*gentlest.limit(budget)))
}

// badShare records the share of bad events in a window. Rates are added up and
// then divided: in a mean of ratios a quiet minute would weigh as much as a busy one.
func (g *generator) badShare(in indicator, window string) string {
	bad := in.bad("5m")
	return g.record(strings.TrimSuffix(bad, "rate5m")+"ratio"+window, "",
		fmt.Sprintf("%s / (%s > 0)", fold("sum", bad, window), fold("sum", in.events("5m"), window)))
}

// fold takes the sum or avg of a recorded 5-minute rate over a window.
func fold(function, record, window string) string {
	if window == "5m" {
		return record
	}
	return query.Over(function+"_over_time", window)(record)
}
