package sim

import (
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

func dcgmDesc(field, help string) *prometheus.Desc {
	return prometheus.NewDesc("DCGM_FI_DEV_"+field, help, []string{"gpu", "UUID", "modelName", "Hostname"}, nil)
}

type dcgmField struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(GPUReading) float64
}

// dcgmFields has dcgm-exporter's names, units and rounding up to release 4.8.
var dcgmFields = []dcgmField{
	{dcgmDesc("GPU_UTIL", "GPU utilization (in %)."), prometheus.GaugeValue, func(g GPUReading) float64 { return math.Round(100 * g.Busy) }},
	{dcgmDesc("FB_USED", "Framebuffer memory used (in MiB)."), prometheus.GaugeValue, func(g GPUReading) float64 { return float64(g.MemoryUsedBytes / mib) }},
	{dcgmDesc("FB_FREE", "Framebuffer memory free (in MiB)."), prometheus.GaugeValue, func(g GPUReading) float64 { return float64(g.MemoryFreeBytes / mib) }},
	{dcgmDesc("FB_RESERVED", "Framebuffer memory reserved (in MiB)."), prometheus.GaugeValue, func(g GPUReading) float64 { return float64(g.MemoryReservedBytes / mib) }},
	{dcgmDesc("POWER_USAGE", "Power draw (in W)."), prometheus.GaugeValue, func(g GPUReading) float64 { return math.Round(1e3*g.PowerWatts) / 1e3 }},
	{dcgmDesc("GPU_TEMP", "GPU temperature (in C)."), prometheus.GaugeValue, func(g GPUReading) float64 { return math.Round(g.TemperatureCelsius) }},
}

// dcgmHealthFields are those that an operator turns on to look for faults.
var dcgmHealthFields = []dcgmField{
	{dcgmDesc("THERMAL_VIOLATION", "Throttling duration due to thermal constraints (in ns)."), prometheus.CounterValue, func(g GPUReading) float64 { return float64(g.ThermalThrottle) }},
	{dcgmDesc("POWER_VIOLATION", "Throttling duration due to power constraints (in ns)."), prometheus.CounterValue, func(g GPUReading) float64 { return float64(g.PowerThrottle) }},
	{dcgmDesc("ECC_DBE_VOL_TOTAL", "Total number of double-bit volatile ECC errors."), prometheus.CounterValue, func(g GPUReading) float64 { return float64(g.UncorrectedECCErrors) }},
	{dcgmDesc("XID_ERRORS", "Value of the last XID error encountered."), prometheus.GaugeValue, func(g GPUReading) float64 {
		if len(g.XIDs) == 0 {
			return 0
		}
		return float64(g.XIDs[len(g.XIDs)-1])
	}},
}

// dcgmPage shows a host's readings as dcgm-exporter would.
func dcgmPage(host string, gpus []GPUReading, withHealth bool) page {
	fields := dcgmFields
	if withHealth {
		fields = slices.Concat(fields, dcgmHealthFields)
	}
	return func(ch chan<- prometheus.Metric) {
		for _, g := range gpus {
			for _, f := range fields {
				ch <- prometheus.MustNewConstMetric(f.desc, f.kind, f.value(g), strconv.Itoa(g.Index), g.UUID, g.Model, host)
			}
		}
	}
}
