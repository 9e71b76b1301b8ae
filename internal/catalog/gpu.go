package catalog

import (
	"cmp"
	"strings"

	"github.com/prometheus/common/model"
)

const mebibyte = 1 << 20

func dcgm(field string) spellings     { return named(DCGM, "DCGM_FI_"+field) }
func nvidiaSMI(name string) spellings { return named(NvidiaSMI, "nvidia_smi_"+name) }

// amd allows for the prefix that the exporter's Helm chart adds.
func amd(name string) spellings { return named(AMD, "gpu_"+name, "amd_gpu_"+name).unless("gpu_id", "") }

func dcgmMemory(suffix string) spellings {
	return sumOf(dcgm("DEV_FB_USED"+suffix), dcgm("DEV_FB_FREE"+suffix), dcgm("DEV_FB_RESERVED"+suffix).optional())
}

// Readings of one GPU.
var (
	// GPUUtilization is the share of time in which any kernel ran.
	GPUUtilization = &Signal{"gpu_utilization", "GPU utilization", Level, Ratio, anyOf(
		exporter("gpu_utilization_ratio"), dcgm("DEV_GPU_UTIL").times(0.01), dcgm("DEV_GPU_UTIL_RATIO").maybePercent(), nvidiaSMI("utilization_gpu_ratio"),
		amd("gfx_activity").times(0.01))}
	GPUMemoryUsed = &Signal{"gpu_memory_used", "GPU memory used", Level, Bytes, anyOf(
		exporter("gpu_memory_used_bytes"), dcgm("DEV_FB_USED").times(mebibyte), dcgm("DEV_FB_USED_BYTES"), nvidiaSMI("memory_used_bytes"),
		amd("used_vram").times(mebibyte))}
	GPUMemoryTotal = &Signal{"gpu_memory_total", "GPU memory installed", Level, Bytes, anyOf(
		exporter("gpu_memory_total_bytes"), dcgm("DEV_FB_TOTAL").times(mebibyte), dcgmMemory("").times(mebibyte),
		dcgm("DEV_FB_CAPACITY_BYTES"), dcgmMemory("_BYTES"), nvidiaSMI("memory_total_bytes"), amd("total_vram").times(mebibyte))}
	GPUPower = &Signal{"gpu_power", "Power per GPU", Level, Watts, anyOf(
		exporter("gpu_power_watts"), dcgm("DEV_POWER_USAGE"), dcgm("DEV_BOARD_POWER_WATTS"), nvidiaSMI("power_draw_watts"),
		amd("package_power"), amd("average_package_power"))}
	GPUTemperature = &Signal{"gpu_temperature", "GPU temperature", Level, Celsius, anyOf(
		exporter("gpu_temperature_celsius"), dcgm("DEV_GPU_TEMP"), dcgm("DEV_GPU_TEMP_CELSIUS"), nvidiaSMI("temperature_gpu"),
		amd("junction_temperature"), amd("edge_temperature"))}
)

// GPUSignals lists the signals of a GPU.
var GPUSignals = [...]*Signal{GPUUtilization, GPUMemoryUsed, GPUMemoryTotal, GPUPower, GPUTemperature}

// PartitionLabel numbers the MIG instances of a GPU, each of which has a part of its memory.
const PartitionLabel model.LabelName = "GPU_I_ID"

// GPUInfo lists the metrics that carry only a GPU's identity.
var GPUInfo = []string{"booster_gpu_info", "nvidia_smi_gpu_info"}

// GPUIdentity is what a series' labels say about its GPU. Any field may be empty.
type GPUIdentity struct {
	// UUID has, for an NVIDIA GPU, NVML's "GPU-" prefix, whether or not the exporter writes it.
	UUID  string `json:"uuid,omitempty"`
	Host  string `json:"host,omitempty"`
	Index string `json:"index,omitempty"`
	Name  string `json:"name,omitempty"`
}

// Card returns a key that is the same on all series of one GPU.
func (id GPUIdentity) Card() string { return cmp.Or(id.UUID, id.Host+"/"+id.Index) }

// IdentifyGPU reads the identity labels of any exporter.
func IdentifyGPU(l model.LabelSet) GPUIdentity {
	id := GPUIdentity{
		Host:  string(cmp.Or(l["Hostname"], l["hostname"], l["node"], l[model.InstanceLabel])),
		Index: string(cmp.Or(l["gpu"], l["index"], l["gpu_id"])),
		Name:  string(cmp.Or(l["modelName"], l["card_model"], l["name"])),
		UUID:  string(l["gpu_uuid"]),
	}
	if uuid := string(cmp.Or(l["UUID"], l["uuid"])); uuid != "" {
		id.UUID = "GPU-" + strings.TrimPrefix(uuid, "GPU-")
	}
	return id
}
