//go:build linux && cgo

package nvml

import (
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// gpmRefresh is how often the driver refreshes its performance counters. Two
// samples must be further apart than that.
const gpmRefresh = 100 * time.Millisecond

// gpmRequests holds *nvml.GpmMetricsGetType, which takes 19 KB.
var gpmRequests = sync.Pool{New: func() any { return new(nvml.GpmMetricsGetType) }}

// A sampler turns GPU performance monitoring (GPM) samples into averages. It
// compares each sample with the one before, so it never sleeps and misses no
// time, and its first sample yields nothing.
type sampler struct {
	previous, next nvml.GpmSample
	taken          time.Time // when previous was; zero if it holds nothing
	averages       averages
}

type averages struct {
	activity gpu.Activity
	pcie     gpu.Traffic
}

// readActivity takes PCIe traffic from GPM too. The alternatives block for
// 20 ms a direction, or count bytes in a field that wraps at no stated width.
func (d *device) readActivity(r *gpu.Reading) {
	if !d.supportsGPM() {
		return
	}
	a := d.sampler.sample(d, "nvmlGpmSampleGet", func(s nvml.GpmSample) nvml.Return { return s.Get(d.handle) })
	r.Activity, r.PCIeBytesPerSecond = a.activity, a.pcie
}

func (d *device) supportsGPM() bool {
	support, ok := ask(d, "nvmlGpmQueryDeviceSupport", d.handle.GpmQueryDeviceSupport)
	return ok && support.IsSupportedDevice != 0
}

// sample returns the averages since the previous sample. If that is too recent,
// it returns the same as last time.
func (s *sampler) sample(d *device, symbol string, take func(nvml.GpmSample) nvml.Return) averages {
	if time.Since(s.taken) <= gpmRefresh {
		return s.averages
	}
	s.averages = averages{}
	if s.next == nil {
		next, ok := ask(d, "nvmlGpmSampleAlloc", d.api.GpmSampleAlloc)
		if !ok {
			return s.averages
		}
		s.next = next
	}
	if !d.do(symbol, func() nvml.Return { return take(s.next) }) {
		s.taken = time.Time{}
		return s.averages
	}
	if !s.taken.IsZero() {
		s.compare(d)
	}
	s.previous, s.next, s.taken = s.next, s.previous, time.Now()
	return s.averages
}

func (s *sampler) compare(d *device) {
	a := &s.averages
	wanted := [...]struct {
		id   nvml.GpmMetricId
		unit unit
		into *gpu.Value
	}{
		{nvml.GPM_METRIC_SM_UTIL, percent, &a.activity.SM},
		{nvml.GPM_METRIC_SM_OCCUPANCY, percent, &a.activity.Occupancy},
		{nvml.GPM_METRIC_ANY_TENSOR_UTIL, percent, &a.activity.Tensor},
		{nvml.GPM_METRIC_DRAM_BW_UTIL, percent, &a.activity.DRAM},
		{nvml.GPM_METRIC_PCIE_TX_PER_SEC, mebi, &a.pcie.Transmit},
		{nvml.GPM_METRIC_PCIE_RX_PER_SEC, mebi, &a.pcie.Receive},
	}
	request := gpmRequests.Get().(*nvml.GpmMetricsGetType)
	defer gpmRequests.Put(request)
	request.NumMetrics, request.Sample1, request.Sample2 = uint32(len(wanted)), s.previous, s.next
	for i, w := range wanted {
		request.Metrics[i] = nvml.GpmMetric{MetricId: uint32(w.id), NvmlReturn: uint32(nvml.ERROR_NOT_SUPPORTED)}
	}
	if !d.do("nvmlGpmMetricsGet", func() nvml.Return { return d.api.GpmMetricsGet(request) }) {
		return
	}
	for i, w := range wanted {
		m := &request.Metrics[i]
		ret := nvml.Return(m.NvmlReturn)
		if d.lib.trace != nil {
			d.lib.trace(Call{Name: fmt.Sprintf("GPM metric %2d", w.id), Err: failure(ret)})
		}
		if d.succeeded(ret) && m.Value >= 0 && !math.IsInf(m.Value, 0) { // NaN fails the comparison
			*w.into = w.unit.of(m.Value)
		}
	}
}

func (s *sampler) free(lib *library) {
	for _, sample := range []nvml.GpmSample{s.previous, s.next} {
		if sample != nil {
			lib.release("nvmlGpmSampleFree", sample.Free)
		}
	}
}
