package dashboards

import (
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

const aboutOwnership = "A deployment has the GPUs that booster-exporter, dcgm-exporter's pod label or the label in booster.yaml gives it. Other GPUs count when no deployment is left out."

// isAddress reports whether a label differs between an engine and an exporter beside it.
func isAddress(label model.LabelName) bool {
	return label == model.InstanceLabel || catalog.IsScraperLabel(label)
}

// A gpuReading is a function of a GPU's recent samples, with the end of its record's name.
type gpuReading struct{ function, suffix string }

var (
	latest    = gpuReading{suffix: ":last"}
	mean      = gpuReading{"avg_over_time", ":avg5m"}
	highest   = gpuReading{"max_over_time", ":max5m"}
	perSecond = gpuReading{"rate", ":rate5m"}
)

// gpu returns a series for each GPU of the view's deployments.
func (v view) gpu(signal *catalog.Signal, reading gpuReading, keep ...model.LabelName) string {
	read := promql.Current
	if reading != latest {
		read = promql.Over(reading.function, v.window().Length)
	}
	return v.ownGPUs(v.Record(signal.Recorded(catalog.Fold(reading.suffix)), "", v.PerGPU(signal, read, keep...)))
}

func (v view) memoryOfEachGPU() string {
	if v.isRecorded() {
		return v.ownGPUs(figure.MemoryOfEachGPU(v.Writer))
	}
	// ownGPUs writes its operand twice, so it gets only the shorter half.
	return promql.Ratio(v.gpu(catalog.GPUMemoryUsed, latest), v.PerGPU(catalog.GPUMemoryTotal, promql.Current))
}

func gpus(f fleet) page {
	v := f.view(nil, f.choice(model.InstanceLabel, exporterVariable))
	legend := "{{instance}} GPU {{gpu}}"
	if f.all.HasFrom(catalog.NvidiaSMI, catalog.GPUMemoryUsed) {
		legend = "{{instance}} {{uuid}}" // Its readings have no index.
	}
	perGPU := func(signal *catalog.Signal, read gpuReading) series { return line(legend, v.gpu(signal, read)) }
	exporters := f.selector(f.all.GPUs, slices.Concat([]*catalog.Signal{catalog.GPUMemoryUsed}, catalog.GPUSignals[:], catalog.GPUDetails)...)
	if f.isRecorded() {
		exporters = figure.MemoryOfEachGPU(f.all) // Of two exporters of one GPU, a record names only one.
	}
	const aboutStripes = " A blank cell is 0 or was not measured."

	return page{
		name: "gpus", title: "GPUs", about: "Load, power and faults of each GPU.",
		variables: append(f.deploymentVariables(), variable{exporterVariable, "Instance", "The GPU exporter's scrape address.", exporters, model.InstanceLabel}),
		status:    v.status(),
		ifEmpty:   "The server had no GPU metrics when these dashboards were written. Scrape booster-exporter or dcgm-exporter, and write them again.",
		rows: []row{
			newRow("All chosen GPUs",
				stat("GPUs", catalog.Count, "GPUs with a reading at the end of the range. Each counts once, however many exporters report it. "+aboutOwnership,
					line("read", promql.Format("count(%s)", v.gpu(catalog.GPUMemoryUsed, latest)))),
				stat("Energy", catalog.Joules, "Used by the boards in the range. 3.6 MJ is one kWh.",
					line("used", sum(v.ownGPUs(v.PerGPU(catalog.GPUEnergy, promql.Over("increase", wholeRange.Length)))))),
				v.figureGraph(figure.Mean(catalog.GPUUtilization), "Share of time in which any kernel ran. One small kernel is enough for 100%."),
				v.figureGraph(figure.GPUMemoryUtilization, "Used over installed. vLLM takes its share at start, so an idle server also shows about 90%."),
				graph("Power", catalog.Watts, "Drawn by all boards together.", line("power", sum(v.gpu(catalog.GPUPower, latest)))),
			),
			newRow("Each GPU",
				graph("Utilization by GPU", catalog.Ratio, "GPUs of one replica should look alike."+aboutStripes,
					perGPU(catalog.GPUUtilization, mean)).as(stripesKind),
				graph("Memory by GPU", catalog.Ratio, "Used over installed."+aboutStripes,
					line(legend, v.memoryOfEachGPU())).as(stripesKind),
				graph("Temperature by GPU", catalog.Celsius, "The highest reading of the die in each interval."+aboutStripes,
					perGPU(catalog.GPUTemperature, highest)).as(stripesKind),
				graph("Power by GPU", catalog.Watts, "Drawn by the board."+aboutStripes, perGPU(catalog.GPUPower, mean)).as(stripesKind),
			),
			newRow("What limits them",
				graph("SM activity", catalog.Ratio, "Share of the SMs that were busy. It needs profiling metrics.", perGPU(catalog.GPUSMActive, mean)),
				graph("Tensor core activity", catalog.Ratio, "High during prefill. It needs profiling metrics.", perGPU(catalog.GPUTensorActive, mean)),
				graph("Memory bandwidth in use", catalog.Ratio, "High during decoding. It needs profiling metrics.", perGPU(catalog.GPUDRAMActive, mean)),
				graph("SM clock", catalog.Hertz, "A busy GPU that is slower than the others is throttled.", perGPU(catalog.GPUClock, mean)),
				graph("Throttled by heat", catalog.Ratio, "Share of time. Any lasting share calls for a look at the cooling.", perGPU(catalog.GPUThermalThrottle, perSecond)),
				graph("Throttled by power", catalog.Ratio, "Share of time. It is usual under full load.", perGPU(catalog.GPUPowerThrottle, perSecond)),
			),
			newRow("Faults",
				timeline("GPU answers", "Whether each GPU answered booster-exporter's poll.",
					states(legend, v.gpu(catalog.GPUUp, latest), state{"lost", bad}, state{"up", good})),
				graph("XID errors", catalog.Count, "The driver's error reports since the exporter started. Only codes that have occurred are drawn.",
					line(legend+" XID {{xid}}", promql.Format("%s > 0", v.gpu(catalog.GPUXIDs, latest, catalog.XIDLabel)))),
				graph("Last XID", catalog.Count, "The code that dcgm-exporter saw last, or 0. It never clears, and a repeat cannot be seen.",
					perGPU(catalog.GPULastXID, latest)),
				graph("Uncorrected memory errors", catalog.Count, "Since the driver was loaded.", perGPU(catalog.GPUUncorrectedECC, latest)),
				timeline("Exporter polls", "Whether each of booster-exporter's collectors read everything. No variable applies.",
					states("{{instance}} {{collector}}", f.exporter(catalog.CollectorSuccess, f.all.GPUs, catalog.GPUUp, catalog.OutputTokens),
						state{"failed", bad}, state{"complete", good})),
			),
		},
	}
}
