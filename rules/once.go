package rules

import (
	"fmt"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/config"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// quietAfterPage outlasts the longest short window of a fast burn, which still holds the event that paged.
const quietAfterPage = "35m"

// pageOnce keeps each symptom quiet while another alert pages for the same deployment or GPU, and for a time after.
func (g *generator) pageOnce() {
	for i, symptom := range g.alerts {
		var others []string
		for _, other := range g.alerts {
			if g.pagesInPlaceOf(other, symptom) && !slices.Contains(others, other.name) {
				others = append(others, other.name)
			}
		}
		if len(others) == 0 {
			continue
		}
		on := g.ByDeployment()
		if symptom.subject == aHost {
			on = query.OnGPU
		}
		paged := promql.Metric("ALERTS").OneOf("alertstate", "firing").OneOf(model.AlertNameLabel, others...)
		g.alerts[i].expr = fmt.Sprintf("%s unless on %s last_over_time(%s[%s])", symptom.expr, on, paged, quietAfterPage)
	}
}

// pagesInPlaceOf reports whether an alert can stand for a symptom. One whose severity
// was configured otherwise cannot, since it may not reach the person on call.
func (g *generator) pagesInPlaceOf(other, symptom alert) bool {
	if !symptom.isSymptom || other.name == symptom.name || other.subject != symptom.subject || other.severity != critical {
		return false
	}
	namesNoGPU := other.subject == aHost && !other.isSymptom
	return !namesNoGPU && g.label(other, config.SeverityLabel) == g.label(symptom, config.SeverityLabel)
}
