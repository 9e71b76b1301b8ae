package diagnose

import (
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

const idLowDemand = "low_demand"

// lowDemand explains targets of throughput and GPU use that were missed with an empty queue.
func lowDemand(s *scene) *lead {
	var missed []string
	for _, o := range s.Objectives {
		isUse := o.Figure.Unit == catalog.TokensPerSecond || o.Figure == figure.Rate(catalog.Requests) || o.Figure.Signal == catalog.GPUUtilization
		if !isUse || o.Comparison != slo.AtLeast {
			continue
		}
		if value, absent := s.Figure(o.Figure); absent == "" && o.Judge(value) == slo.Missed {
			missed = append(missed, describeObjective(o, value))
		}
	}
	calm := s.pick(func(i int) bool {
		return meanOf(&s.Group.Steps[i], catalog.WaitingRequests) < 0.5 && !slices.Contains(s.slow.steps, i)
	})
	share := float64(s.Group.Scraped.Minus(s.Group.Scraped.Minus(calm.spans)).Duration()) / float64(s.Group.Scraped.Inside(s.Span).Duration())
	if len(missed) == 0 || !(share >= 0.75) {
		return nil
	}
	title := "Demand is below the targets: this is spare capacity"
	if share < 0.999 {
		title = "Outside the busy stretches, demand is below the targets: that is spare capacity"
	}
	return newLead(Finding{
		ID: idLowDemand, Kind: Note, Title: title,
		Evidence: strings.Join(missed, " ") + " For " + percent(share) + " of the time next to nothing waited, so the engines served all that was asked.",
		Advice:   "No setting raises these figures. Set targets that fit the demand, or look at the headroom before you change the number of replicas.",
		Confirm:  "A load test shows what the replicas can serve.",
	}, calm)
}
