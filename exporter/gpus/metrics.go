package gpus

import (
	"slices"

	"gpubooster/exporter/metric"
)

func gauge(name, help string, labels ...string) *metric.Def {
	return metric.Gauge("booster_gpu_"+name, help, slices.Concat([]string{"gpu", "uuid"}, labels)...)
}

func counter(name, help string, labels ...string) *metric.Def {
	return metric.Counter("booster_gpu_"+name, help, slices.Concat([]string{"gpu", "uuid"}, labels)...)
}

var (
	up        = gauge("up", "1 if the GPU answered the last poll in time. At 0 its readings are left out, and uuid is empty if it never answered.")
	info      = gauge("info", "Always 1; the labels describe the GPU.", "name", "driver_version", "pci_bus_id")
	timestamp = gauge("reading_timestamp_seconds", "When the GPU was last read, in Unix time.")

	utilization = gauge("utilization_ratio", "Share of recent time in which any kernel ran, however small. Absent under MIG.")
	memoryBusy  = gauge("memory_busy_ratio", "Share of recent time in which memory was read or written. Absent under MIG.")
	activity    = activityDefs{
		sm:        gauge("sm_active_ratio", "Share of the SMs that were busy since the previous poll. Hopper and later."),
		occupancy: gauge("sm_occupancy_ratio", "Active warps over the most that fit, since the previous poll. Hopper and later."),
		tensor:    gauge("tensor_active_ratio", "Share of the time since the previous poll in which tensor cores worked. Hopper and later."),
		dram:      gauge("dram_active_ratio", "Share of the peak memory bandwidth used since the previous poll. Hopper and later."),
	}

	memoryUsed     = gauge("memory_used_bytes", "Memory that programs have allocated.")
	memoryReserved = gauge("memory_reserved_bytes", "Memory that the driver and firmware keep for themselves.")
	memoryTotal    = gauge("memory_total_bytes", "All memory: used, reserved and free.")

	power      = gauge("power_watts", "Power drawn by the board.")
	powerLimit = gauge("power_limit_watts", "The power limit in force.")
	energy     = counter("energy_joules_total", "Energy used by the board. It goes on rising across driver reloads.")

	temperature       = gauge("temperature_celsius", "Temperature of the GPU die.")
	memoryTemperature = gauge("memory_temperature_celsius", "Temperature of the memory.")

	smClock     = gauge("sm_clock_hertz", "Clock rate of the SMs.")
	smClockMax  = gauge("sm_clock_max_hertz", "Highest clock rate that the SMs can have.")
	memoryClock = gauge("memory_clock_hertz", "Clock rate of the memory.")
	throttled   = counter("throttled_seconds_total", "Time with the clocks held down, for the reason power_cap, sync_boost, sw_thermal, hw_thermal or power_brake. Reasons can overlap.", "reason")

	eccErrors      = counter("ecc_errors_total", "Memory errors since the driver was loaded, corrected or uncorrected.", "type")
	remappedRows   = counter("remapped_rows_total", "Memory rows ever replaced by spares, after corrected or uncorrected errors.", "type")
	remapPending   = gauge("row_remap_pending", "1 if a memory row waits for a GPU reset to be replaced.")
	remapFailed    = gauge("row_remap_failed", "1 if replacing a memory row has ever failed.")
	recoveryAction = gauge("recovery_action", "What the driver asks for: 0 nothing, 1 GPU reset, 2 node reboot, 3 P2P drain, 4 drain and reset, 5 IMEX recovery, 6 bus reset, 7 system reboot.")
	xidErrors      = counter("xid_errors_total", "XID errors since the exporter started, kept while the GPU is down. Fatal codes start at 0. Any other appears with its first error and stays at 0 for 75 seconds, so that increase() sees the rise.", "xid")
	xidTimestamp   = gauge("xid_last_timestamp_seconds", "When an XID code was last seen, in Unix time. It appears at once.", "xid")

	pcieRate     = gauge("pcie_bytes_per_second", "Mean PCIe traffic since the previous poll, to transmit or receive. Hopper and later.", "direction")
	pcieReplays  = counter("pcie_replays_total", "PCIe packets that had to be sent again.")
	nvlinkBytes  = counter("nvlink_bytes_total", "Data over all NVLinks, to transmit or receive.", "direction")
	nvlinkErrors = counter("nvlink_errors_total", "Errors over all NVLinks: replay, recovery and crc up to Hopper; recovery, receive and symbol after it.", "type")

	migLabels      = []string{"gpu_instance", "profile"}
	migMemoryUsed  = gauge("mig_memory_used_bytes", "Memory that programs have allocated in a MIG instance.", migLabels...)
	migMemoryTotal = gauge("mig_memory_total_bytes", "All memory of a MIG instance.", migLabels...)
	migActivity    = activityDefs{
		sm:        gauge("mig_sm_active_ratio", "SM activity of a MIG instance.", migLabels...),
		occupancy: gauge("mig_sm_occupancy_ratio", "SM occupancy of a MIG instance.", migLabels...),
		tensor:    gauge("mig_tensor_active_ratio", "Tensor activity of a MIG instance.", migLabels...),
		dram:      gauge("mig_dram_active_ratio", "Memory bandwidth use of a MIG instance.", migLabels...),
	}

	processMemory = gauge("process_memory_bytes", "Memory held by a compute process. Off unless asked for; processes of other PID namespaces may be missing.", "pid")
)

type activityDefs struct{ sm, occupancy, tensor, dram *metric.Def }

// Metrics returns every metric that a Monitor exports, in the manual's order.
func Metrics() []*metric.Def {
	return []*metric.Def{
		up, info, timestamp,
		utilization, memoryBusy, activity.sm, activity.occupancy, activity.tensor, activity.dram,
		memoryUsed, memoryReserved, memoryTotal,
		power, powerLimit, energy,
		temperature, memoryTemperature,
		smClock, smClockMax, memoryClock, throttled,
		eccErrors, remappedRows, remapPending, remapFailed, recoveryAction, xidErrors, xidTimestamp,
		pcieRate, pcieReplays, nvlinkBytes, nvlinkErrors,
		migMemoryUsed, migMemoryTotal, migActivity.sm, migActivity.occupancy, migActivity.tensor, migActivity.dram,
		processMemory,
	}
}
