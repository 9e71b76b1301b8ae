package diagnose

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const (
	idGPUTooHot      = "gpu_too_hot"
	idGPUPowerCapped = "gpu_power_capped"
)

// gpuTooHot finds GPUs that slow down to stay cool, which is always a fault.
func gpuTooHot(s *scene) *lead {
	held, evidence, gpus := s.throttling(catalog.GPUThermalThrottle, "Heat")
	if held == nil {
		return nil
	}
	l := s.blame(Finding{
		ID: idGPUTooHot, Title: "A GPU was throttled by heat", Evidence: evidence,
		Advice:   "Check its fans, airflow and inlet temperature. One slow GPU holds up all that share a model with it.",
		TradeOff: "Moving traffic off the host meanwhile loads the others.",
		Confirm:  "Its throttled time stops growing under load, and its clock matches its neighbours'.",
	}, held, slowness)
	s.blameGPUs(&l.Finding, gpus...)
	l.Kind, l.Harm = Fault, l.Harm+latentHarm
	return l
}

// gpuPowerCapped finds GPUs at their power limit. Under heavy load all reach it
// by design, so only a few among many are blamed.
func gpuPowerCapped(s *scene) *lead {
	held, evidence, gpus := s.throttling(catalog.GPUPowerThrottle, "The power limit")
	if held == nil {
		return nil
	}
	f := Finding{
		ID: idGPUPowerCapped, Kind: Note, Title: "A GPU was throttled by its power limit", Evidence: evidence,
		Advice:   "That is normal at full load. Compare its limit with the default in nvidia-smi -q -d POWER, and raise one that is lower.",
		TradeOff: "More power and heat.",
		Confirm:  "Its clock rises under the same load.",
	}
	if 2*len(gpus) >= len(s.Group.GPUs) {
		return newLead(f, held)
	}
	s.blameGPUs(&f, gpus...)
	return s.blame(f, held, slowness)
}

// throttling returns the steps in which a GPU was throttled for a fair part of
// the time, the evidence, and those GPUs. held is nil without any.
func (s *scene) throttling(reason *catalog.Signal, cause string) (held *stretch, evidence string, gpus []*measure.GPU) {
	const fairPart, tooBrief = 0.2, 2 * time.Minute
	var (
		names   []string
		longest time.Duration
		steps   = map[int]bool{}
		totals  = map[*measure.GPU]time.Duration{}
	)
	for _, e := range s.gpuEvents(reason, 0) {
		if e.Amount < fairPart*s.M.Grid.At(e.Step).Duration().Seconds() {
			continue
		}
		if totals[e.gpu] == 0 {
			gpus = append(gpus, e.gpu)
		}
		totals[e.gpu] += time.Duration(e.Amount * float64(time.Second))
		steps[e.Step], longest, names = true, max(longest, totals[e.gpu]), append(names, gpuName(e.gpu))
	}
	if longest < tooBrief {
		return nil, "", nil
	}
	evidence = fmt.Sprintf("%s slowed %s for up to %s.%s", cause, report.List(slices.Compact(names), mostListed), report.Duration(longest), s.unjoined())
	return s.pick(func(i int) bool { return steps[i] }), evidence, gpus
}
