package gpus_test

import (
	"testing"

	"gpubooster/exporter/gpus"
	"gpubooster/internal/gpu/nvml"
	"gpubooster/internal/gpu/nvml/nvmltest"
)

func TestSaysOnceWhyMIGHasNoUtilization(t *testing.T) {
	nvmltest.Isolate(t, func() {
		r := newRig(t, gpus.Options{Open: nvml.Opener(nvmltest.Library(t, nvmltest.Options{GPUs: 2, MIG: []int{1}}))})
		r.poll("")
		r.poll("")
		r.wantLoggedOnce("no utilization under MIG")
	})
}
