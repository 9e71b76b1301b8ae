package catalog

import "github.com/prometheus/common/model"

// XIDLabel holds the code on a series of GPUXIDs.
const XIDLabel model.LabelName = "xid"

// FatalXIDs are the codes that call for a reset, a reboot or a look at the hardware.
var FatalXIDs = []int{48, 62, 64, 74, 79, 95, 109, 110, 119, 120, 140, 143, 144, 145, 149}

func throttled(reasons string) spellings {
	return exporter("gpu_throttled_seconds_total").where("reason", reasons).copies("reason") // The reasons overlap in time.
}

// Readings of one GPU that explain its load or its faults.
var (
	GPUUp = &Signal{"gpu_up", "GPU answers", Level, Ratio, exporter("gpu_up")}
	// GPUXIDs counts the driver's error reports, by XIDLabel.
	GPUXIDs = &Signal{"gpu_xids", "XID errors", Counter, Count, anyOf(exporter("gpu_xid_errors_total"), nvidiaSMI("xid_errors_total"))}
	// GPULastXID is a code. It never clears, and a repeat of it cannot be seen.
	GPULastXID        = &Signal{"gpu_last_xid", "Last XID", Level, Count, anyOf(dcgm("DEV_XID_ERRORS"), dcgm("DEV_XID_ERROR"))}
	GPUUncorrectedECC = &Signal{"gpu_uncorrected_ecc", "Uncorrected memory errors", Counter, Count, anyOf(
		exporter("gpu_ecc_errors_total").where("type", "uncorrected"), dcgm("DEV_ECC_DBE_VOL_TOTAL"), nvidiaSMI("ecc_errors_uncorrected_volatile_total"))}
	GPUThermalThrottle = &Signal{"gpu_thermal_throttle", "Time throttled by heat", Counter, Seconds, anyOf(
		throttled("sw_thermal|hw_thermal"), dcgm("DEV_THERMAL_VIOLATION").times(1e-9), dcgm("DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL"),
		nvidiaSMI("clocks_event_reasons_counters_sw_thermal_slowdown_seconds"))}
	GPUPowerThrottle = &Signal{"gpu_power_throttle", "Time throttled by power", Counter, Seconds, anyOf(
		throttled("power_cap|power_brake"), dcgm("DEV_POWER_VIOLATION").times(1e-9), dcgm("DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL"),
		nvidiaSMI("clocks_event_reasons_counters_sw_power_cap_seconds"))}
	GPUEnergy = &Signal{"gpu_energy", "GPU energy", Counter, Joules, anyOf(
		exporter("gpu_energy_joules_total"), dcgm("DEV_TOTAL_ENERGY_CONSUMPTION").times(1e-3), dcgm("DEV_GPU_ENERGY_JOULES_TOTAL"), nvidiaSMI("energy_joules_total"))}
	GPUClock = &Signal{"gpu_sm_clock", "SM clock", Level, Hertz, anyOf(
		exporter("gpu_sm_clock_hertz"), dcgm("DEV_SM_CLOCK").times(1e6), dcgm("DEV_SM_CLOCK_HERTZ"), nvidiaSMI("clocks_current_sm_clock_hz"))}
	GPUSMActive = &Signal{"gpu_sm_active", "SM activity", Level, Ratio, anyOf(
		exporter("gpu_sm_active_ratio"), dcgm("PROF_SM_ACTIVE"), dcgm("PROF_SM_UTIL_RATIO"))}
	GPUTensorActive = &Signal{"gpu_tensor_active", "Tensor core activity", Level, Ratio, anyOf(
		exporter("gpu_tensor_active_ratio"), dcgm("PROF_PIPE_TENSOR_ACTIVE"), dcgm("PROF_TENSOR_UTIL_RATIO"))}
	GPUDRAMActive = &Signal{"gpu_dram_active", "Memory bandwidth in use", Level, Ratio, anyOf(
		exporter("gpu_dram_active_ratio"), dcgm("PROF_DRAM_ACTIVE"), dcgm("PROF_DRAM_UTIL_RATIO"))}
)

// GPUDetails lists the signals of a GPU that are not in GPUSignals.
var GPUDetails = []*Signal{
	GPUUp, GPUXIDs, GPULastXID, GPUUncorrectedECC, GPUThermalThrottle, GPUPowerThrottle, GPUEnergy, GPUClock, GPUSMActive, GPUTensorActive, GPUDRAMActive,
}
