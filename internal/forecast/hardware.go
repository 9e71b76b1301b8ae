package forecast

import (
	"gpubooster/internal/gpu"
	"gpubooster/internal/modelspec"
)

// HardwareOf returns what a model's configuration, which may be nil, and a GPU's name tell.
func HardwareOf(spec *modelspec.Spec, gpuName, kvDType string) (h Hardware) {
	sheet, _ := gpu.DataSheetOf(gpuName)
	h.MemoryBytes, h.BytesPerSecond, h.FLOPS = float64(sheet.MemoryBytes), sheet.BytesPerSecond, sheet.FLOPS
	if spec == nil {
		return h
	}
	if size, isEven := spec.KVBytesPerToken(modelspec.KVElementBytes(kvDType, "")); isEven {
		h.KVBytesPerToken = float64(size)
	}
	// A token costs two operations for each weight of two bytes. Narrower weights are as much faster
	// as they are smaller. Of experts a token meets only a few, and the configuration's count of those is not read.
	weights := spec.LoadedWeights("")
	if h.WeightBytes = weights.Total(); weights.Experts == 0 {
		h.TokenFLOP = weights.Dense
	}
	return h
}
