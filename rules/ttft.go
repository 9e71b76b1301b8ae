package rules

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

func (g *generator) highTTFT() {
	const name = "HighTTFT"
	for _, o := range g.goals(name, "a percentile of TTFT", mainTTFT) {
		in, ok := g.indicator(name, o)
		if !ok {
			continue
		}
		budget := o.Budget()
		over := func(window string) string {
			return fmt.Sprintf("%s / %s > %s", o.of(in.bad(window)), in.events(window), number(budget))
		}
		g.add(in.tell(alert{
			name: name, group: objectivesGroup, severity: critical, component: "engine", goal: &o,
			expr: all(over("5m"), over("15m"), fmt.Sprintf("%s * 900 >= %d", in.bad("15m"), minBadEvents), g.inUse(in.requests)),
			wait: time.Minute, linger: 5 * time.Minute,
			summary:     fmt.Sprintf("%s of %s is over %s", o.Figure.Title, theModel, o.target()),
			description: fmt.Sprintf("%s of %s in the last 5 minutes. The objective allows %s over %s.", percentage, in.badness, percent(budget), o.target()),
		}, "Too many requests are slow", (1+budget)/2, "Every request is slow, but there is one in two minutes", 0.5, 1))
	}
}

// mainTTFT chooses the objective on p95, or else the first on another percentile.
func mainTTFT(list []slo.Objective) []slo.Objective {
	list = where(func(o slo.Objective) bool { return o.Figure.Signal == catalog.TTFT && o.Budget() > 0 })(list)
	if i := slices.IndexFunc(list, func(o slo.Objective) bool { return o.Figure == catalog.TTFT.Percentile(95) }); i >= 0 {
		list = list[i:]
	}
	return list[:min(1, len(list))]
}
