//go:build linux && cgo

package nvml

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"gpubooster/internal/gpu"
)

// allLinks is the scope that makes the driver sum a field over the links.
const allLinks = math.MaxUint32

// linkFields are the error counters that each NVLink has some of.
var linkFields = [...]uint32{
	nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY,
	nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY,
	nvml.FI_DEV_NVLINK_ERROR_DL_CRC,
	nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS,
	nvml.FI_DEV_NVLINK_COUNT_RCV_ERRORS,
	nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS,
}

// slowdownIDs number the fields that hold the time for which a GPU was slowed.
type slowdownIDs struct{ swThermal, hwThermal, powerBrake uint32 }

// slowdownFields follows a renumbering. From driver 575 until 580.82 these fields were
// 251 to 253, and their later numbers belonged to power smoothing. Drivers before 575
// have no field 269, so asking for it is harmless.
func slowdownFields(driverVersion string) slowdownIDs {
	var major, minor int
	_, _ = fmt.Sscanf(driverVersion, "%d.%d", &major, &minor) // An unknown version counts as a current one.
	if major >= 575 && major < 580 || major == 580 && minor < 82 {
		return slowdownIDs{251, 252, 253}
	}
	return slowdownIDs{
		nvml.FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN, nvml.FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN,
		nvml.FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN,
	}
}

// readFields reads what the driver serves in batches.
func (d *device) readFields(r *gpu.Reading) {
	var links gpu.Value
	slowdown := slowdownFields(d.id.DriverVersion)
	wanted := [...]struct {
		id, scope uint32
		unit      unit
		into      *gpu.Value
	}{
		{nvml.FI_DEV_MEMORY_TEMP, 0, one, &r.MemoryTemperatureCelsius},
		{nvml.FI_DEV_CLOCKS_EVENT_REASON_SW_POWER_CAP, 0, nano, &r.ThrottledSeconds.PowerCap},
		{nvml.FI_DEV_CLOCKS_EVENT_REASON_SYNC_BOOST, 0, nano, &r.ThrottledSeconds.SyncBoost},
		{slowdown.swThermal, 0, nano, &r.ThrottledSeconds.SWThermal},
		{slowdown.hwThermal, 0, nano, &r.ThrottledSeconds.HWThermal},
		{slowdown.powerBrake, 0, nano, &r.ThrottledSeconds.PowerBrake},
		{nvml.FI_DEV_ECC_SBE_VOL_TOTAL, 0, one, &r.ECCErrors.Corrected},
		{nvml.FI_DEV_ECC_DBE_VOL_TOTAL, 0, one, &r.ECCErrors.Uncorrected},
		{nvml.FI_DEV_GET_GPU_RECOVERY_ACTION, 0, one, &r.RecoveryAction},
		{nvml.FI_DEV_PCIE_REPLAY_COUNTER, 0, one, &r.PCIeReplays},
		{nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_TX, allLinks, kibi, &r.NVLinkBytes.Transmit},
		{nvml.FI_DEV_NVLINK_THROUGHPUT_DATA_RX, allLinks, kibi, &r.NVLinkBytes.Receive},
		{nvml.FI_DEV_NVLINK_LINK_COUNT, 0, one, &links},
	}
	d.fields = d.fields[:0]
	for _, w := range wanted {
		d.fields = append(d.fields, nvml.FieldValue{FieldId: w.id, ScopeId: w.scope})
	}
	if !d.fetchFields() {
		return
	}
	for i, w := range wanted {
		*w.into = d.decode(&d.fields[i], w.unit)
	}
	if r.MemoryTemperatureCelsius == gpu.Known(0) { // what some cards with no sensor say
		r.MemoryTemperatureCelsius = gpu.Value{}
	}
	count, _ := links.Get()
	r.NVLinkErrors = d.readLinkErrors(int(min(count, nvml.NVLINK_MAX_LINKS)))
}

// readLinkErrors sums each counter over the links. A link that stops answering
// keeps its last count, because a sum that fell would be taken for a reset.
func (d *device) readLinkErrors(links int) gpu.LinkErrors {
	d.fields = d.fields[:0]
	for link := range links {
		for _, id := range linkFields {
			d.fields = append(d.fields, nvml.FieldValue{FieldId: id, ScopeId: uint32(link)})
		}
	}
	if links <= 0 || !d.fetchFields() {
		return gpu.LinkErrors{}
	}
	for len(d.linkErrors) < links {
		d.linkErrors = append(d.linkErrors, [len(linkFields)]float64{})
	}
	total := func(id uint32) gpu.Value {
		kind := slices.Index(linkFields[:], id)
		sum, answered := 0.0, false
		for link := range d.linkErrors {
			if link < links {
				if n, ok := d.decode(&d.fields[link*len(linkFields)+kind], one).Get(); ok {
					d.linkErrors[link][kind], answered = n, true
				}
			}
			sum += d.linkErrors[link][kind]
		}
		if !answered {
			return gpu.Value{}
		}
		return gpu.Known(sum)
	}
	return gpu.LinkErrors{
		Replay:   total(nvml.FI_DEV_NVLINK_ERROR_DL_REPLAY),
		Recovery: cmp.Or(total(nvml.FI_DEV_NVLINK_ERROR_DL_RECOVERY), total(nvml.FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS)),
		CRC:      total(nvml.FI_DEV_NVLINK_ERROR_DL_CRC),
		Receive:  total(nvml.FI_DEV_NVLINK_COUNT_RCV_ERRORS),
		Symbol:   total(nvml.FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS),
	}
}

func (d *device) fetchFields() bool {
	// A field that the library leaves untouched must not read as a good zero.
	for i := range d.fields {
		d.fields[i].NvmlReturn = uint32(nvml.ERROR_NOT_SUPPORTED)
	}
	return d.do("nvmlDeviceGetFieldValues", func() nvml.Return { return d.handle.GetFieldValues(d.fields) })
}

// decode reads one field, which has a return code and a C type of its own.
func (d *device) decode(f *nvml.FieldValue, u unit) gpu.Value {
	ret := nvml.Return(f.NvmlReturn)
	if d.lib.trace != nil {
		d.lib.trace(Call{fmt.Sprintf("field %3d", f.FieldId), time.Duration(f.LatencyUsec) * time.Microsecond, failure(ret)})
	}
	if !d.succeeded(ret) {
		return gpu.Value{}
	}
	order, b := binary.NativeEndian, f.Value[:]
	switch nvml.ValueType(f.ValueType) {
	case nvml.VALUE_TYPE_DOUBLE:
		return u.of(math.Float64frombits(order.Uint64(b)))
	case nvml.VALUE_TYPE_UNSIGNED_SHORT:
		return u.of(float64(order.Uint16(b)))
	case nvml.VALUE_TYPE_UNSIGNED_INT:
		return u.of(float64(order.Uint32(b)))
	case nvml.VALUE_TYPE_SIGNED_INT:
		return u.of(float64(int32(order.Uint32(b))))
	case nvml.VALUE_TYPE_UNSIGNED_LONG, nvml.VALUE_TYPE_UNSIGNED_LONG_LONG:
		if n := order.Uint64(b); n != notAvailable {
			return u.of(float64(n))
		}
		return gpu.Value{}
	case nvml.VALUE_TYPE_SIGNED_LONG_LONG:
		return u.of(float64(int64(order.Uint64(b))))
	default:
		return gpu.Value{}
	}
}
