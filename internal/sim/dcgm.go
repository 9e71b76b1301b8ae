package sim

import (
	"math"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

func dcgmDesc(field, help string) *prometheus.Desc {
	return prometheus.NewDesc("DCGM_FI_DEV_"+field, help, []string{"gpu", "UUID", "modelName", "Hostname"}, nil)
}

// dcgmFields has dcgm-exporter's names, units and rounding up to release 4.8.
var dcgmFields = []struct {
	desc  *prometheus.Desc
	value func(GPUReading) float64
}{
	{dcgmDesc("GPU_UTIL", "GPU utilization (in %)."), func(g GPUReading) float64 { return math.Round(100 * g.Busy) }},
	{dcgmDesc("FB_USED", "Framebuffer memory used (in MiB)."), func(g GPUReading) float64 { return float64(g.MemoryUsedBytes / mib) }},
	{dcgmDesc("FB_FREE", "Framebuffer memory free (in MiB)."), func(g GPUReading) float64 { return float64(g.MemoryFreeBytes / mib) }},
	{dcgmDesc("FB_RESERVED", "Framebuffer memory reserved (in MiB)."), func(g GPUReading) float64 { return float64(g.MemoryReservedBytes / mib) }},
	{dcgmDesc("POWER_USAGE", "Power draw (in W)."), func(g GPUReading) float64 { return math.Round(1e3*g.PowerWatts) / 1e3 }},
	{dcgmDesc("GPU_TEMP", "GPU temperature (in C)."), func(g GPUReading) float64 { return math.Round(g.TemperatureCelsius) }},
}

// dcgmPage shows a host's readings as dcgm-exporter would.
func dcgmPage(host string, gpus []GPUReading) page {
	return func(ch chan<- prometheus.Metric) {
		for _, g := range gpus {
			for _, f := range dcgmFields {
				ch <- prometheus.MustNewConstMetric(f.desc, prometheus.GaugeValue, f.value(g), strconv.Itoa(g.Index), g.UUID, g.Model, host)
			}
		}
	}
}
