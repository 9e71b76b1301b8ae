package baseline

import (
	"fmt"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

// A Baseline holds the targets that one deployment met in its normal time.
type Baseline struct {
	deployment.ID
	// Normal is the time that the targets rest on, and Requests what was served in it.
	Normal   timespan.Spans
	Requests float64
	// Outages and Incidents were left out.
	Outages, Incidents timespan.Spans
	// Targets replace the defaults on their figures.
	Targets []Target
	// Notes say which defaults stay although they were not met, and what else to know.
	Notes []string
}

// A Target is an objective with the evidence for it.
type Target struct {
	slo.Objective
	// Bad is the share of events that may have broken it in the normal time.
	Bad float64
}

const (
	// budgetShare is how much of a target's budget the normal time may spend.
	budgetShare = 0.5
	// meanMargin is how far a target must be above the mean. Token gaps can be so alike
	// that all are just under an edge, and all are over it after the least slowdown.
	meanMargin = 1.2
	// alertPeriods is the most periods in a row that a paging alert on TTFT looks at.
	alertPeriods = 3
)

// errorTargets are those offered for steady failures. More is a fault, however steady.
var errorTargets = []float64{0.002, 0.005, 0.01}

// Fit returns the baseline of a deployment. Availability is never fitted: no outage is normal.
func Fit(m *measure.Measurement, g *measure.Group) Baseline {
	normal, incidents := split(periodsOf(m, g), slo.Defaults())
	total := sum(normal)
	b := Baseline{ID: g.ID, Normal: total.spans, Requests: requestsIn(&total.Tally), Outages: outagesOf(g), Incidents: sum(incidents).spans}
	if len(normal) == 0 {
		b.Notes = append(b.Notes, fmt.Sprintf("The defaults stay: a target needs %d requests and %s of normal traffic.", leastRequests, report.Duration(figure.EventsWindow)))
		return b
	}
	for _, o := range slo.Defaults() {
		switch {
		case o.Figure == figure.Availability || o.Events(&total.Tally).All == 0:
		case o.Figure == figure.ErrorRatio:
			b.fitErrors(o, normal, total)
		default:
			b.fitLatency(o, normal, total)
		}
	}
	if total.isQueueing() {
		b.Notes = append(b.Notes, "Requests spent most of their TTFT in the queue, so these targets may describe an overloaded server. See the report's findings.")
	}
	if b.Normal.Duration() < leastHistory {
		b.Notes = append(b.Notes, "This is little history. Run init again after a full day of traffic.")
	}
	return b
}

// fitLatency takes the lowest bucket edge that was met with a margin.
func (b *Baseline) fitLatency(o slo.Objective, normal []period, total period) {
	mean, _ := total.mean(o)
	for _, o.Target = range total.Histograms[o.Figure.Signal].Edges {
		isNearMean := mean <= o.Target && o.Target < meanMargin*mean
		if isNearMean || !hasMargin(o, total) || wouldAlert(o, normal) {
			continue
		}
		b.Targets = append(b.Targets, Target{o, o.Events(&total.Tally).Share().Upper})
		return
	}
	b.Notes = append(b.Notes, fmt.Sprintf("The default of %s stays: no bucket edge was met with a margin.", o.Name()))
}

// fitErrors loosens the default only for failures that are few and never stop.
func (b *Baseline) fitErrors(o slo.Objective, normal []period, total period) {
	const parts = 4
	if len(normal) < parts {
		return
	}
	for i := range parts {
		if part := sum(normal[i*len(normal)/parts : (i+1)*len(normal)/parts]); !part.misses(o) {
			return
		}
	}
	share := o.Events(&total.Tally).Share()
	failed := report.Quantity(share.Lower, catalog.Ratio)
	for _, o.Target = range errorTargets {
		if hasMargin(o, total) {
			b.Targets = append(b.Targets, Target{o, share.Upper})
			b.Notes = append(b.Notes, failed+" of requests failed, steadily. Remove error_ratio here once that is cured.")
			return
		}
	}
	b.Notes = append(b.Notes, fmt.Sprintf("The default of error_ratio stays: %s of requests failed, which is a fault however steady.", failed))
}

func hasMargin(o slo.Objective, total period) bool {
	return o.Events(&total.Tally).Share().Upper <= budgetShare*o.Budget()
}

// wouldAlert reports whether one period or a few in a row, such as the daily peak, missed o.
func wouldAlert(o slo.Objective, normal []period) bool {
	for end := range normal {
		var events figure.Events
		for _, p := range slices.Backward(normal[max(end+1-alertPeriods, 0) : end+1]) {
			events = events.Plus(o.Events(&p.Tally))
			if events.Bad.Lower >= enoughBadEvents && o.JudgeEvents(events) == slo.Missed {
				return true
			}
		}
	}
	return false
}
