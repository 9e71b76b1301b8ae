//go:build gpu

package gpus_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"gpubooster/exporter/gpus"
	"gpubooster/internal/gpu/nvml"
)

// A comparison pairs one of our series with a field of nvidia-smi. The slack,
// in our unit, allows for its rounding and for a busy GPU moving between looks.
type comparison struct {
	key, field   string
	scale, slack float64
}

var comparisons = []comparison{
	{"utilization_ratio", "utilization.gpu", 0.01, 0.1},
	{"memory_busy_ratio", "utilization.memory", 0.01, 0.1},
	{"memory_used_bytes", "memory.used", mib, 2 * mib},
	{"memory_reserved_bytes", "memory.reserved", mib, mib},
	{"memory_total_bytes", "memory.total", mib, mib},
	{"power_watts", "power.draw", 1, 15},
	{"power_limit_watts", "enforced.power.limit", 1, 0.01},
	{"temperature_celsius", "temperature.gpu", 1, 2},
	{"memory_temperature_celsius", "temperature.memory", 1, 2},
	{"sm_clock_hertz", "clocks.current.sm", 1e6, 50e6},
	{"sm_clock_max_hertz", "clocks.max.sm", 1e6, 0},
	{"memory_clock_hertz", "clocks.current.memory", 1e6, 1e6},
	{"throttled_seconds_total power_cap", "clocks_event_reasons_counters.sw_power_cap", 1e-6, 1e-3},
	{"throttled_seconds_total sync_boost", "clocks_event_reasons_counters.sync_boost", 1e-6, 1e-3},
	{"throttled_seconds_total sw_thermal", "clocks_event_reasons_counters.sw_thermal_slowdown", 1e-6, 1e-3},
	{"throttled_seconds_total hw_thermal", "clocks_event_reasons_counters.hw_thermal_slowdown", 1e-6, 1e-3},
	{"throttled_seconds_total power_brake", "clocks_event_reasons_counters.hw_power_brake_slowdown", 1e-6, 1e-3},
	{"ecc_errors_total corrected", "ecc.errors.corrected.volatile.total", 1, 0},
	{"ecc_errors_total uncorrected", "ecc.errors.uncorrected.volatile.total", 1, 0},
	{"remapped_rows_total corrected", "remapped_rows.correctable", 1, 0},
	{"remapped_rows_total uncorrected", "remapped_rows.uncorrectable", 1, 0},
	{"row_remap_pending", "remapped_rows.pending", 1, 0},
	{"row_remap_failed", "remapped_rows.failure", 1, 0},
	{"recovery_action", "gpu_recovery_action", 1, 0},
}

// TestRealGPU holds our readings of this machine's GPUs against nvidia-smi's,
// and logs what the driver supports and what each call costs. The load should
// be steady. NVML_LIBRARY names a library other than the driver's.
func TestRealGPU(t *testing.T) {
	var calls callLog
	defer calls.print(t)
	r := newRig(t, gpus.Options{Open: nvml.TracedOpener(os.Getenv("NVML_LIBRARY"), calls.add), Processes: true, Timeout: time.Minute})
	r.poll("")
	states := r.States()

	for field, of := range map[string]func(gpus.State) string{
		"index":          func(s gpus.State) string { return strconv.Itoa(s.Index) },
		"uuid":           func(s gpus.State) string { return s.UUID },
		"name":           func(s gpus.State) string { return s.Name },
		"driver_version": func(s gpus.State) string { return s.DriverVersion },
		"pci.bus_id":     func(s gpus.State) string { return s.PCIBusID },
	} {
		var ours []string
		for _, s := range states {
			ours = append(ours, of(s))
		}
		if theirs, err := smi(t, field); err != nil || !slices.Equal(ours, theirs) {
			t.Fatalf("%s: we read %q, nvidia-smi %q (%v)", field, ours, theirs, err)
		}
	}
	for _, c := range comparisons {
		c.check(r, len(states))
	}
	checkEnergy(r)
	for _, s := range states {
		series := r.series(s.Index)
		var lines []string
		for _, key := range slices.Sorted(maps.Keys(series)) {
			lines = append(lines, fmt.Sprint(key, " = ", series[key]))
		}
		t.Logf("GPU %d, read as user %d:\n%s", s.Index, os.Geteuid(), strings.Join(lines, "\n"))
	}
}

// check wants our value between those of a look before it and a look after it.
func (c comparison) check(r *rig, count int) {
	t := r.t
	before, err := smi(t, c.field)
	if err != nil {
		t.Logf("%s is not compared: %v", c.key, err)
		return
	}
	r.poll("")
	after, err := smi(t, c.field)
	if err != nil || len(before) != count || len(after) != count {
		t.Fatalf("nvidia-smi gives %q, then %q (%v), for %d GPUs", before, after, err, count)
	}
	for i := range count {
		ours, present := r.series(i)[c.key]
		a, b := smiNumber(before[i])*c.scale, smiNumber(after[i])*c.scale
		agree := math.IsNaN(a) && !present || present && ours >= min(a, b)-c.slack && ours <= max(a, b)+c.slack
		report := t.Logf
		if !agree {
			report = t.Errorf
		}
		report("GPU %d: agree=%v: %s is %v (present: %v); %s is %s, then %s", i, agree, c.key, ours, present, c.field, before[i], after[i])
	}
}

// checkEnergy holds energy against power, since nvidia-smi does not show it.
func checkEnergy(r *rig) {
	const samples = 30
	r.poll("")
	start, first := time.Now(), r.States()
	watts := make([]float64, len(first))
	for range samples {
		time.Sleep(110 * time.Millisecond)
		r.poll("")
		for i := range watts {
			watts[i] += r.series(i)["power_watts"] / samples
		}
	}
	r.poll("")
	seconds := time.Since(start).Seconds()
	for i, s := range r.States() {
		if !s.HasEnergy || watts[i] == 0 {
			continue
		}
		rate := (s.Joules - first[i].Joules) / seconds
		r.t.Logf("GPU %d: energy rose by %.1f J/s at a mean of %.1f W", i, rate, watts[i])
		if math.Abs(rate-watts[i]) > 0.2*watts[i] {
			r.t.Errorf("GPU %d: energy and power differ by over 20%%", i)
		}
	}
}

// smi returns a field for each GPU. It asks for one field at a time, because
// nvidia-smi refuses a whole query if it does not know one of them.
func smi(t *testing.T, field string) ([]string, error) {
	out, err := exec.CommandContext(t.Context(), "nvidia-smi", "--query-gpu="+field, "--format=csv,noheader,nounits").Output()
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi: %w: %s", err, out)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n"), nil
}

// smiNumber returns NaN for "[N/A]" and the like.
func smiNumber(text string) float64 {
	words := map[string]float64{"No": 0, "Yes": 1, "None": 0, "Reset": 1, "Reboot": 2, "Drain P2P": 3, "Drain and Reset": 4}
	if n, ok := words[text]; ok {
		return n
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		return n
	}
	return math.NaN()
}

// A callLog groups the durations of calls by name and outcome.
type callLog struct {
	mu   sync.Mutex
	took map[string][]time.Duration
}

func (l *callLog) add(c nvml.Call) {
	outcome := "ok"
	if c.Err != nil {
		outcome = c.Err.Error()
	}
	key := fmt.Sprintf("%-42s%-32s", c.Name, outcome)

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.took == nil {
		l.took = map[string][]time.Duration{}
	}
	l.took[key] = append(l.took[key], c.Took)
}

func (l *callLog) print(t *testing.T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines := []string{fmt.Sprintf("%-42s%-32s%8s%12s%12s", "call", "outcome", "count", "median", "longest")}
	for _, key := range slices.Sorted(maps.Keys(l.took)) {
		took := slices.Sorted(slices.Values(l.took[key]))
		lines = append(lines, fmt.Sprintf("%s%8d%12v%12v", key, len(took), took[len(took)/2], took[len(took)-1]))
	}
	t.Logf("\n%s", strings.Join(lines, "\n"))
}
