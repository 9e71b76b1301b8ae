package dashboards

import (
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const aboutErrors = "Requests that are known to have failed, over all requests. The count is that of the engines or of the exporter's tap, whichever is larger."

// perReplica returns a line for each replica.
func (v view) perReplica(signal *catalog.Signal, read promql.Reading) series {
	return line(v.replicaLegend(), v.PerReplica(v.Series(signal, read)))
}

func engines(f fleet) page {
	v := f.chosen()
	stalled := f.exporter(catalog.EngineStalled, f.ofDeployments().Engines.Without(isAddress), catalog.OutputTokens)
	return page{
		name: "engines", title: "Engine and latency", about: "Traffic, queues and latencies of each replica.",
		variables: f.engineVariables(), status: v.status(),
		rows: []row{
			newRow("Traffic",
				v.figureGraph(figure.Rate(catalog.OutputTokens), "Output tokens of each deployment."),
				graph("Output tokens by replica", catalog.TokensPerSecond, "Replicas of one model should carry about the same.",
					v.perReplica(catalog.OutputTokens, rate)),
				graph("Prompt tokens by replica", catalog.TokensPerSecond, "Tokens that came from a cache are included.",
					v.perReplica(catalog.PromptTokens, rate)),
				graph("Requests by replica", catalog.PerSecond, "Finished requests, whatever the reason.",
					v.perReplica(catalog.Requests, rate)),
				v.figureGraph(figure.ErrorRatio, aboutErrors),
				v.distribution(catalog.PromptLength, "Tokens in a prompt."),
			),
			newRow("Load",
				graph("Running requests", catalog.Count, "Requests in the batch, over all data-parallel engines of a replica.",
					v.perReplica(catalog.RunningRequests, promql.Current)),
				graph("Waiting requests", catalog.Count, "Requests that wait for a place in the batch or for KV cache.",
					v.perReplica(catalog.QueuedRequests, promql.Current)),
				graph("Deferred requests", catalog.Count, "Requests that wait for a KV transfer or a LoRA slot, and not for capacity.",
					v.perReplica(catalog.DeferredRequests, promql.Current)),
				graph("Accepted draft tokens", catalog.Ratio, "Share of the drafted tokens that the model kept. Only with speculative decoding.",
					line(v.deploymentLegend(), promql.Ratio(v.PerDeployment(v.Series(catalog.AcceptedTokens, rate)), v.PerDeployment(v.Series(catalog.DraftTokens, rate))))),
			),
			v.histogramRow(catalog.TTFT, "Time from a request's arrival to its first token."),
			v.histogramRow(catalog.ITL, "Time between two outputs of a request."),
			v.histogramRow(catalog.E2E, "Time from a request's arrival to its last token."),
			v.histogramRow(catalog.QueueTime, "Time before a request is first scheduled."),
			newRow("Health",
				timeline("Replicas", "Whether each replica answered its scrape. In a gap it was not a target.",
					states(v.replicaLegend(), v.ReplicaUp(), state{"down", bad}, state{"up", good})),
				graph("Time without progress", catalog.Seconds, "How long requests have been pending with no token read or written. From booster-exporter; the instance variable does not apply.",
					line("{{instance}} {{engine}}", stalled)),
			),
			tapRow(f),
			launcherRow(f),
		},
	}
}
