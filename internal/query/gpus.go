package query

import (
	"cmp"
	"fmt"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// ByGPU lists the labels of a GPU.
var ByGPU = promql.Labels{model.InstanceLabel, "gpu", "uuid"}

// OnGPU joins series of one GPU from any exporters.
var OnGPU = promql.Labels{"uuid"}

// PerGPU returns a series for each GPU, by ByGPU and any further labels. Of the series that
// pods have for their shares of a GPU it takes the largest, which is that of the whole GPU.
func (w Writer) PerGPU(signal *catalog.Signal, read promql.Reading, keep ...model.LabelName) string {
	by := ByGPU.With(keep...)
	var alternatives []string
	for _, source := range w.Sources(signal) {
		alternatives = append(alternatives, sumOfTerms(source, func(term catalog.Term) string {
			series := w.gpuSeries(term, read)
			if signal.Unit == catalog.Bytes && w.Labels[catalog.PartitionLabel] {
				return promql.Sum(by, promql.Max(by.With(catalog.PartitionLabel), series))
			}
			return promql.Max(by, series)
		}))
	}
	return promql.First(OnGPU, alternatives...)
}

// gpuSeries reads one metric, and gives its series the labels of ByGPU.
func (w Writer) gpuSeries(term catalog.Term, read promql.Reading) string {
	var alternatives []string
	for _, scope := range w.GPUsNearEngines() {
		selector := SelectorOf(term, "").And(scope).String()
		series := read(selector)
		if term.MaybePercent {
			series = fmt.Sprintf("(%s / 100 and on (instance) max_over_time(%s[1h]) > 1 or %[1]s)", series, selector)
		}
		alternatives = append(alternatives, series)
	}
	switch series := promql.Or(alternatives...); term.Dialect {
	case catalog.DCGM:
		return promql.CopyLabel(series, "uuid", "UUID")
	case catalog.NvidiaSMI:
		return fmt.Sprintf(`label_replace(%s, "uuid", "GPU-$1", "uuid", "(?:GPU-)?(.+)")`, series)
	case catalog.AMD:
		named := fmt.Sprintf(`label_join(%s, "uuid", "/", "hostname", "gpu_id")`, promql.CopyLabel(series, "gpu", "gpu_id"))
		return promql.CopyLabel(named, "uuid", "gpu_uuid")
	default:
		return series
	}
}

// GPUOwnersRecord is the name under which GPUOwners is recorded. Unlike the other records of GPUs, it has no instance.
const GPUOwnersRecord = "gpu:booster_deployment:info"

// GPUOwners has a 1 for each uuid and the deployment that has that GPU, where anything says so.
func (w Writer) GPUOwners() string {
	var claims string
	if w.Metrics[catalog.GPUEngine] {
		claims = w.GPUs.Named(catalog.GPUEngine).String()
	}
	var readings []string
	for _, source := range w.Sources(catalog.GPUMemoryUsed) {
		if term := source[0]; term.Dialect != catalog.Exporter || w.GPULabel != "" {
			readings = append(readings, w.gpuSeries(term, promql.Current))
		}
	}
	// A replica that lacks the joining label must not match the GPUs that lack it too.
	named := w
	named.Engines = w.Engines.Matching(cmp.Or(w.EngineLabel, w.Pod), ".+")
	return w.Record(GPUOwnersRecord, "The deployment that has each GPU, where that is known.",
		w.Scheme.GPUOwners(claims, promql.Or(readings...), named.Seen("10m")))
}

// MeanOfGPUs returns for each deployment the mean of a reading over its own GPUs. One of which
// no GPU is known gets the mean of those that nobody is known to have.
func (w Writer) MeanOfGPUs(perGPU string) string {
	by, owners := w.ByDeployment(), w.GPUOwners()
	own := promql.Aggregate("avg", by, promql.Format("%s * on (uuid) group_left () %s", owners, promql.Max(OnGPU, perGPU)))
	unowned := promql.Aggregate("avg", nil, promql.Unless(perGPU, OnGPU, owners))
	return promql.Or(own, promql.Format("%s * on () group_left () %s", promql.Group(by, w.Seen("10m")), unowned))
}
