package diagnose

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const idGPUECC = "gpu_ecc"

// gpuECC finds memory errors that could not be corrected.
func gpuECC(s *scene) *lead {
	events := s.gpuEvents(catalog.GPUUncorrectedECC, longestPause)
	if len(events) == 0 {
		return nil
	}
	var (
		count float64
		names []string
	)
	for _, e := range events {
		count, names = count+e.Amount, append(names, gpuName(e.gpu))
	}
	return s.blameHardware(Finding{
		ID: idGPUECC, Title: "GPU memory had errors that could not be corrected",
		Evidence: report.Plural(int(count), "uncorrected ECC error") + " on " + report.List(slices.Compact(names), mostListed) + "." + s.unjoined(),
		Advice:   "Drain the host and reset the GPU, so that it retires the bad memory. Replace it if errors return or remapping fails.",
		TradeOff: "The host is out of service meanwhile.",
		Confirm:  "nvidia-smi -q -d ECC,ROW_REMAPPER shows no new error and nothing pending.",
	}, events)
}
