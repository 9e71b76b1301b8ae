package catalog

import (
	"cmp"
	"strings"

	"github.com/prometheus/common/model"
)

const mebibyte = 1 << 20

func dcgm(field string) spellings     { return named(DCGM, "DCGM_FI_"+field) }
func nvidiaSMI(name string) spellings { return named(NvidiaSMI, "nvidia_smi_"+name) }

func dcgmMemory(suffix string) spellings {
	return sumOf(dcgm("DEV_FB_USED"+suffix), dcgm("DEV_FB_FREE"+suffix), dcgm("DEV_FB_RESERVED"+suffix).optional())
}

// Readings of one GPU.
var (
	// GPUUtilization is the share of time in which any kernel ran.
	GPUUtilization = &Signal{"gpu_utilization", "GPU utilization", Level, Ratio, anyOf(
		exporter("gpu_utilization_ratio"), dcgm("DEV_GPU_UTIL").times(0.01), dcgm("DEV_GPU_UTIL_RATIO").maybePercent(), nvidiaSMI("utilization_gpu_ratio"))}
	GPUMemoryUsed = &Signal{"gpu_memory_used", "GPU memory used", Level, Bytes, anyOf(
		exporter("gpu_memory_used_bytes"), dcgm("DEV_FB_USED").times(mebibyte), dcgm("DEV_FB_USED_BYTES"), nvidiaSMI("memory_used_bytes"))}
	GPUMemoryTotal = &Signal{"gpu_memory_total", "GPU memory installed", Level, Bytes, anyOf(
		exporter("gpu_memory_total_bytes"), dcgm("DEV_FB_TOTAL").times(mebibyte), dcgmMemory("").times(mebibyte),
		dcgm("DEV_FB_CAPACITY_BYTES"), dcgmMemory("_BYTES"), nvidiaSMI("memory_total_bytes"))}
	GPUPower = &Signal{"gpu_power", "Power per GPU", Level, Watts, anyOf(
		exporter("gpu_power_watts"), dcgm("DEV_POWER_USAGE"), dcgm("DEV_BOARD_POWER_WATTS"), nvidiaSMI("power_draw_watts"))}
	GPUTemperature = &Signal{"gpu_temperature", "GPU temperature", Level, Celsius, anyOf(
		exporter("gpu_temperature_celsius"), dcgm("DEV_GPU_TEMP"), dcgm("DEV_GPU_TEMP_CELSIUS"), nvidiaSMI("temperature_gpu"))}
)

// GPUSignals lists the signals of a GPU.
var GPUSignals = [...]*Signal{GPUUtilization, GPUMemoryUsed, GPUMemoryTotal, GPUPower, GPUTemperature}

// GPUInfo lists the metrics that carry only a GPU's identity.
var GPUInfo = []string{"booster_gpu_info", "nvidia_smi_gpu_info"}

// GPUIdentity is what a series' labels say about its GPU. Any field may be empty.
type GPUIdentity struct {
	// UUID has NVML's "GPU-" prefix, whether or not the exporter writes it.
	UUID  string `json:"uuid,omitempty"`
	Host  string `json:"host,omitempty"`
	Index string `json:"index,omitempty"`
	Name  string `json:"name,omitempty"`
}

// IdentifyGPU reads the identity labels of any exporter.
func IdentifyGPU(l model.LabelSet) GPUIdentity {
	id := GPUIdentity{
		Host:  string(cmp.Or(l["Hostname"], l["hostname"], l["node"], l[model.InstanceLabel])),
		Index: string(cmp.Or(l["gpu"], l["index"])),
		Name:  string(cmp.Or(l["modelName"], l["name"])),
	}
	if uuid := string(cmp.Or(l["UUID"], l["uuid"])); uuid != "" {
		id.UUID = "GPU-" + strings.TrimPrefix(uuid, "GPU-")
	}
	return id
}
