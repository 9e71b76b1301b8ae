package gpus_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpubooster/exporter/gpus"
	"gpubooster/internal/gpu/nvml"
	"gpubooster/internal/gpu/nvml/nvmltest"
)

const mib = 1 << 20

// standIn runs a test through cgo, in a process that has the library to itself.
func standIn(t *testing.T, o nvmltest.Options, test func(r *rig, library string)) {
	nvmltest.Isolate(t, func() {
		library := nvmltest.Library(t, o)
		test(newRig(t, gpus.Options{Open: nvml.Opener(library), Processes: true, Timeout: timeout}), library)
	})
}

// pollTwice leaves the real time between polls that GPM needs.
func (r *rig) pollTwice() {
	r.t.Helper()
	r.poll("")
	time.Sleep(110 * time.Millisecond)
	r.poll("")
}

// third is what the stand-in's GPU 3 reads, energy apart.
func third() map[string]float64 {
	return map[string]float64{
		"utilization_ratio": 0.83, "memory_busy_ratio": 0.43,
		"sm_active_ratio": 0.63, "sm_occupancy_ratio": 0.25, "tensor_active_ratio": 0.35, "dram_active_ratio": 0.55,
		"memory_used_bytes": 74003 * mib, "memory_reserved_bytes": 479 * mib, "memory_total_bytes": 81559 * mib,
		"power_watts": 503.5, "power_limit_watts": 700,
		"temperature_celsius": 63, "memory_temperature_celsius": 73,
		"sm_clock_hertz": 1.755e9, "sm_clock_max_hertz": 1.98e9, "memory_clock_hertz": 2.619e9,
		"throttled_seconds_total power_cap": 12.5, "throttled_seconds_total sync_boost": 0,
		"throttled_seconds_total sw_thermal": 3, "throttled_seconds_total hw_thermal": 2,
		"throttled_seconds_total power_brake": 0.25,
		"ecc_errors_total corrected":          7, "ecc_errors_total uncorrected": 0,
		"remapped_rows_total corrected": 2, "remapped_rows_total uncorrected": 1,
		"row_remap_pending": 1, "row_remap_failed": 0, "recovery_action": 0,
		"pcie_bytes_per_second transmit": 100 * mib, "pcie_bytes_per_second receive": 200 * mib, "pcie_replays_total": 4,
		"nvlink_bytes_total transmit": 18000 * 1024, "nvlink_bytes_total receive": 36000 * 1024,
		"nvlink_errors_total replay": 18, "nvlink_errors_total recovery": 36, "nvlink_errors_total crc": 54,
		"process_memory_bytes 4003": 73000 * mib,
	}
}

// wantThird checks all readings of GPU 3: those of third, less the ones with
// the given prefixes, plus the extra ones.
func (r *rig) wantThird(less []string, extra map[string]float64) {
	r.t.Helper()
	want, got := third(), r.readings(3)
	maps.DeleteFunc(want, func(key string, _ float64) bool {
		return slices.ContainsFunc(less, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	maps.Copy(want, extra)
	if joules := got["energy_joules_total"]; joules >= 1e6 && joules < 1e6+503.5*120 {
		delete(got, "energy_joules_total")
	} else if !slices.Contains(less, "energy") {
		r.t.Errorf("energy is %v J, want just over 1e6", joules)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("GPU 3 (-want +got):\n%s", diff)
	}
}

var fromGPM = []string{"sm_active", "sm_occupancy", "tensor", "dram", "pcie_bytes"}

func TestEightGPUs(t *testing.T) {
	standIn(t, nvmltest.Options{}, func(r *rig, _ string) {
		r.poll("")
		r.wantThird(fromGPM, nil) // There is nothing to average over yet.
		r.pollTwice()
		r.wantThird(nil, nil)
		r.poll("") // Too soon for another sample.
		r.wantThird(nil, nil)
		r.wantUp("11111111")
		r.want(3, "info 590.48.01 Stand-in GPU 00000000:1B:00.0", 1)
		for index, s := range r.States() {
			r.want(index, "temperature_celsius", float64(60+index))
			if s.UUID != nvmltest.UUID(index) {
				t.Errorf("GPU %d has UUID %q", index, s.UUID)
			}
		}
		if n := len(r.series(3)); n > 60 {
			t.Errorf("a GPU has %d series, want at most 60", n)
		}
	})
}

func TestManualListsEveryMetric(t *testing.T) {
	standIn(t, nvmltest.Options{MIG: []int{0}, XIDs: map[int][]int{1: {79}}}, func(r *rig, _ string) {
		r.pollTwice()
		exported := []string{"booster_gpu_mig_sm_occupancy_ratio"} // The stand-in gives NaN.
		for _, family := range r.gather() {
			exported = append(exported, family.GetName())
		}
		var listed []string
		for _, def := range gpus.Metrics() {
			listed = append(listed, def.Name)
		}
		slices.Sort(exported)
		slices.Sort(listed)
		if diff := cmp.Diff(exported, listed); diff != "" {
			t.Error(diff)
		}
	})
}

func TestMIG(t *testing.T) {
	standIn(t, nvmltest.Options{MIG: []int{3}}, func(r *rig, _ string) {
		r.pollTwice()
		r.wantThird(append(fromGPM, "utilization", "memory_busy", "memory_used", "memory_reserved", "memory_total", "remapped", "row_remap"),
			map[string]float64{
				"mig_memory_used_bytes 1 3g.40gb": 30000 * mib, "mig_memory_total_bytes 1 3g.40gb": 40448 * mib,
				"mig_memory_used_bytes 2 1g.10gb": 5000 * mib, "mig_memory_total_bytes 2 1g.10gb": 9984 * mib,
				"mig_sm_active_ratio 1 3g.40gb": 0.73, "mig_sm_active_ratio 2 1g.10gb": 0.83,
				"mig_tensor_active_ratio 1 3g.40gb": 0.35, "mig_tensor_active_ratio 2 1g.10gb": 0.35,
				"mig_dram_active_ratio 1 3g.40gb": 0.55, "mig_dram_active_ratio 2 1g.10gb": 0.55,
			})
	})
}

func TestNVLinkErrors(t *testing.T) {
	standIn(t, nvmltest.Options{Blackwell: true}, func(r *rig, library string) {
		r.poll("")
		nvmltest.SetFault(t, library, 3, nvmltest.LinkDown) // The sums must not fall.
		r.pollTwice()
		r.wantThird([]string{"nvlink_errors"}, map[string]float64{
			"nvlink_errors_total recovery": 72, "nvlink_errors_total receive": 90, "nvlink_errors_total symbol": 108,
		})
	})
}

func TestProcessesAreOptIn(t *testing.T) {
	nvmltest.Isolate(t, func() {
		r := newRig(t, gpus.Options{Open: nvml.Opener(nvmltest.Library(t, nvmltest.Options{}))})
		r.pollTwice()
		r.wantThird([]string{"process"}, nil)
	})
}

func TestOneGPUFails(t *testing.T) {
	for name, c := range map[string]struct {
		fault   nvmltest.Fault
		atStart bool
		err     string
	}{
		"lost":          {nvmltest.Lost, false, "GPU 5: the GPU is lost"},
		"lost at start": {nvmltest.Unreachable, true, "GPU 5: the GPU is lost"},
		"hung":          {nvmltest.Hung, false, "GPU 5: no answer in time"},
		"hung at start": {nvmltest.HungOnAttach, true, "GPU 5: no answer in time"},
		"denied":        {nvmltest.Denied, false, "GPU 5: unknown NVML error"},
	} {
		t.Run(name, func(t *testing.T) {
			standIn(t, nvmltest.Options{}, func(r *rig, library string) {
				if !c.atStart {
					r.poll("")
				}
				nvmltest.SetFault(t, library, 5, c.fault)
				for range 10 { // long enough for a new session
					r.poll(c.err)
				}
				r.wantUp("11111011")
				r.want(3, "reading_timestamp_seconds", float64(r.now.Unix()))
				r.wantLoggedOnce("GPU is down")

				nvmltest.SetFault(t, library, 5, nvmltest.Healthy)
				for r.Poll(t.Context(), r.now) != nil { // until a hung call has returned
					time.Sleep(time.Millisecond)
				}
				r.wantUp("11111111")
			})
		})
	}
}

func TestXIDEvents(t *testing.T) {
	standIn(t, nvmltest.Options{Hung: []int{7}}, func(r *rig, library string) {
		r.poll("GPU 7")
		r.want(2, "xid_errors_total 79", 0)
		for _, code := range []int{48, 48, 13, 79} {
			nvmltest.RaiseXID(t, library, 2, code)
		}
		nvmltest.SetFault(t, library, 2, nvmltest.Lost)
		nvmltest.RaiseXID(t, library, 7, 119)
		r.poll("GPU 2")
		r.wantUp("11011110")
		r.want(2, "xid_errors_total 48", 2)
		r.want(2, "xid_errors_total 79", 1)
		r.want(2, "xid_errors_total 13", 0)
		r.want(1, "xid_errors_total 79", 0)
		r.want(7, "xid_errors_total 119", 0)

		r.now = r.now.Add(2 * time.Minute)
		r.poll("GPU 2")
		r.want(2, "xid_errors_total 13", 1)
		r.want(7, "xid_errors_total 119", 1)
	})
}

func TestDriverReload(t *testing.T) {
	standIn(t, nvmltest.Options{GPUs: 2}, func(r *rig, library string) {
		r.pollTwice()
		before := r.States()[0].Joules
		nvmltest.UnloadDriver(t, library)
		r.poll("has ended")
		for range 3 {
			r.poll("kernel driver is not loaded")
		}
		r.wantUp("00")
		r.wantLoggedOnce("kernel driver is not loaded")
		nvmltest.LoadDriver(t, library)
		r.pollTwice()
		r.wantUp("11")
		if after := r.States()[0].Joules; after <= before || after > before+500.5*120 {
			t.Errorf("energy went from %v to %v J", before, after)
		}
	})
}

var essential = []string{"nvmlInit_v2", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"}

func TestMissingSymbols(t *testing.T) {
	for name, c := range map[string]struct{ missing, less []string }{
		"old driver": {
			[]string{"nvmlDeviceGetMemoryInfo_v2", "nvmlDeviceGetTemperatureV", "nvmlGpmQueryDeviceSupport"},
			append(fromGPM, "memory_used", "memory_reserved"),
		},
		"first steps": {[]string{"nvmlGpmSampleAlloc", "nvmlEventSetCreate", "nvmlDeviceGetMaxMigDeviceCount"}, fromGPM},
		"second steps": {
			[]string{"nvmlGpmSampleGet", "nvmlDeviceRegisterEvents", "nvmlEventSetFree", "nvmlDeviceGetMigDeviceHandleByIndex", "nvmlShutdown"},
			fromGPM,
		},
		"third steps": {[]string{"nvmlGpmMetricsGet", "nvmlEventSetWait_v2", "nvmlDeviceGetGpuInstanceId"}, fromGPM},
		"last steps":  {[]string{"nvmlGpmMigSampleGet", "nvmlGpmSampleFree", "nvmlShutdown"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			standIn(t, nvmltest.Options{MIG: []int{0}, Missing: c.missing}, func(r *rig, _ string) {
				r.pollTwice()
				r.wantThird(c.less, nil)
			})
		})
	}
	t.Run("all but the essential", func(t *testing.T) {
		missing := slices.DeleteFunc(nvmltest.Symbols(), func(s string) bool { return slices.Contains(essential, s) })
		standIn(t, nvmltest.Options{Missing: missing}, func(r *rig, _ string) {
			r.pollTwice()
			want := map[string]float64{"up": 1, "info   ": 1, "reading_timestamp_seconds": float64(r.now.Unix())}
			if diff := cmp.Diff(want, r.series(3)); diff != "" {
				t.Error(diff)
			}
		})
	})
	for _, symbol := range essential {
		t.Run(symbol, func(t *testing.T) {
			standIn(t, nvmltest.Options{Missing: []string{symbol}}, func(r *rig, _ string) { r.poll("lacks " + symbol) })
		})
	}
}

func TestLibraryArrivesLate(t *testing.T) {
	nvmltest.Isolate(t, func() {
		library, path := nvmltest.Library(t, nvmltest.Options{GPUs: 1}), filepath.Join(t.TempDir(), "nvml.so")
		r := newRig(t, gpus.Options{Open: nvml.Opener(path)})
		for range 3 {
			r.poll("No such file")
		}
		r.wantUp("")
		r.wantLoggedOnce("cannot load NVML")

		if err := os.WriteFile(path, []byte("not a library"), 0o600); err != nil {
			t.Fatal(err)
		}
		r.poll("cannot load NVML: " + path)
		if err := os.Rename(library, path); err != nil {
			t.Fatal(err)
		}
		r.poll("")
		r.wantUp("1")
	})
}
