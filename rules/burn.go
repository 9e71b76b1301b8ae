package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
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

// limit returns the burn rate at which b is reached. It keeps the share of bad events under 1,
// so that an objective with a wide budget, such as a median, can still alert.
func (b burn) limit(budget float64) float64 { return min(b.factor, (0.9+budget/10)/budget) }

func (g *generator) budgetBurn() {
	for _, family := range []struct {
		name, wanted string
		stat         figure.Stat
	}{
		{"Availability", "availability", figure.StatAvailability}, {"Error", "error_ratio", figure.StatErrorRatio},
		{"Latency", "a percentile of a latency", figure.StatQuantile}, {"Abandoned", "", figure.StatAbandonedRatio},
	} {
		for _, p := range paces {
			name := family.name + "Budget" + p.name + "Burn"
			goals := g.goals(func(o slo.Objective) bool { return o.Figure.Stat == family.stat && o.HasBudget() && o.Budget() < 1 })
			if len(goals) == 0 && family.wanted != "" { // ClientsGivingUp stands in for the last.
				g.silence(name, "no objective sets "+family.wanted)
			}
			if p.severity == critical {
				// HighTTFT has paged long before.
				goals = slices.DeleteFunc(goals, func(o goal) bool {
					return slices.ContainsFunc(g.mainTTFT(), func(main goal) bool { return main.Figure == o.Figure })
				})
			}
			g.addBurns(name, p, goals)
		}
	}
}

// addBurns adds one rule for all goals that have the same limits.
func (g *generator) addBurns(name string, p pace, goals []goal) {
	var alike [][]goal
	requests := map[figure.Figure]string{}
	for _, o := range goals {
		q, ok := g.recordEvents(name, o)
		if !ok {
			continue
		}
		requests[o.Figure] = q.Requests
		i := slices.IndexFunc(alike, func(others []goal) bool {
			first := others[0]
			hasSameLimits := p.burns[0].limit(first.Budget()) == p.burns[0].limit(o.Budget()) && requests[first.Figure] == q.Requests
			return hasSameLimits || first.Figure == o.Figure
		})
		if i < 0 {
			i, alike = len(alike), append(alike, nil)
		}
		alike[i] = append(alike[i], o)
	}
	for _, goals := range alike {
		g.addBurn(name, p, goals, requests[goals[0].Figure])
	}
}

func (g *generator) addBurn(name string, p pace, goals []goal, requests string) {
	budget := slices.MaxFunc(goals, func(a, b goal) int { return cmp.Compare(a.Budget(), b.Budget()) }).Budget()
	var burning []string
	for _, b := range p.burns {
		limit := strconv.FormatFloat(b.limit(budget), 'g', 4, 64)
		burning = append(burning, fmt.Sprintf("%s > %s and %s > %[2]s", ofGoals(g.burnRate(b.long), goals), limit, g.burnRate(b.short)))
	}
	steepest, gentlest := p.burns[0], p.burns[1]
	a := alert{
		name: name, group: budgetsGroup, severity: p.severity, component: "engine", goals: goals, isSymptom: p.severity == critical,
		expr: promql.Or(burning...), wait: p.wait, linger: p.linger,
		summary:     fmt.Sprintf("%s burn of the {{ $labels.sla }} budget of %s", p.name, g.theDeployment()),
		description: fmt.Sprintf("In the last %s or %s it was spent %s times as fast as the objective allows.", steepest.long, gentlest.long, multiple),
	}
	if goals[0].Figure == figure.Availability {
		g.add(g.tellOfOutages(a, p))
		return
	}
	if steepest.short != "5m" {
		requests = promql.OverTime("avg", steepest.short, requests)
	}
	a.expr = all(a.expr, enoughBadEvents(steepest.long), g.inUse(requests))
	g.add(g.tell(a, plot{
		"The budget burns", func(o goal) float64 { return (1 + steepest.limit(budget)*o.Budget()) / 2 },
		"Bad events are just under the limit", 600, func(o goal) float64 { return 0.9 * gentlest.limit(budget) * o.Budget() },
	}))
}

// tellOfOutages plays an outage that is over before ModelDown could fire.
func (g *generator) tellOfOutages(a alert, p pace) alert {
	a.fires = func(s *story) firing {
		const evaluations, failing = storyMinutes/3 + 1, 6
		from := failing - int(g.Recent/time.Minute) // Prometheus 2 counts a sample on the edge of a window.
		r := s.replica("The only replica is down for a moment", 0)
		r.set(catalog.OutputTokens, rising(servedTokens).until(from, gone.until(failing+1-from, rising(servedTokens))))
		r.answers(steady(1).until(from, steady(0).until(failing+1-from, steady(1))))
		burnRate := 1.0 / evaluations / s.goal.Budget()
		s.impossible = s.impossible || burnRate <= p.burns[1].limit(s.goal.Budget()) || !g.ScrapesEngines() || from < 1
		return firing{r.deployment(), burnRate}
	}
	a.quiet = func(s *story) { s.serving("A replica serves throughout", 0) }
	return a
}
