package dashboards

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

func tapRow(f fleet) row {
	const about = " Only what passes through the tap; the instance variable does not apply."
	v := f.ofDeployments()
	var sources []series
	for _, latency := range []*catalog.Signal{catalog.TTFT, catalog.E2E} {
		sources = append(sources, line(v.deploymentLegend()+" "+latency.Title, promql.Group(v.ByDeployment(), figure.TapGives(v.Writer, latency))))
	}
	return newRow("Tap",
		graph("Requests by outcome", catalog.PerSecond, "How requests ended for their clients."+about,
			line("{{outcome}}", promql.Sum(promql.Labels{catalog.OutcomeLabel}, v.Series(catalog.TapRequests, rate)))),
		v.figureGraph(figure.AbandonedRatio, "Share of the requests whose client hung up, as at a timeout."+about),
		graph("Measured at the tap", catalog.Count, "1 while the taps time all requests, and so stand for a deployment's latency. TTFT stands for ITL too.", sources...),
	)
}
