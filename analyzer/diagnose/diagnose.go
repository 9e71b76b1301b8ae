// Package diagnose explains a measurement. Its functions are pure.
package diagnose

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// A Case is a stretch of one model's history to explain.
type Case struct {
	*measure.Window
	// Whole is the model's whole range, which may come from another measurement.
	Whole *measure.Window
	// IsIncident says that Window is an incident within Whole, and not all of it.
	IsIncident bool
	Objectives []slo.Objective
	Config     *config.Config
}

// Kind says what a finding means for its reader.
type Kind string

// The kinds of finding.
const (
	Fault Kind = "fault" // It harms an objective, or will.
	Note  Kind = "note"  // It is worth knowing, such as spare capacity.
	Good  Kind = "good"  // It is going well.
)

// Deployment is that of a finding. Its fields are the finding's own in JSON.
type Deployment = deployment.ID

// A Finding is one thing that the data shows. Its texts are plain sentences.
type Finding struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	Deployment
	Title string `json:"title"`
	// Evidence gives the numbers.
	Evidence string `json:"evidence"`
	// Replicas and GPUs name those to blame, where it is not all of them.
	Replicas []string              `json:"replicas,omitempty"`
	GPUs     []catalog.GPUIdentity `json:"gpus,omitempty"`
	// When lists the times at which it held.
	When   []Period `json:"when"`
	Change *Change  `json:"change,omitempty"`
	// Forecasts are of Change and, if that is not enough, of the cheapest change that is.
	Forecasts []forecast.Remedy `json:"forecasts,omitempty"`
	// Advice says what to do, beyond or in place of Change.
	Advice   string `json:"advice,omitempty"`
	TradeOff string `json:"trade_off,omitempty"`
	Confirm  string `json:"confirm,omitempty"`
	// Harm ranks findings. It has no unit.
	Harm float64 `json:"harm"`
	// InIncident says that it was found in an incident's own data.
	InIncident bool `json:"-"`
}

// A Period is a stretch of time.
type Period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A Change is a flag or setting to alter.
type Change = engine.Change

// A rule looks for one finding, and returns nil if the scene does not show it.
type rule func(*scene) *lead

// rules have causes before their effects, which is how they rank where they
// held at the same time.
var rules = []rule{
	gpuXID, gpuECC, gpuTooHot, gpuPowerCapped, gpuStraggler, restarts, modelDown, engineStalled,
	differentSettings, replicaImbalance, transfersFail, autoscalerLags, cpuStarved, poorSpeculation, lmcacheSlowRetrieval,
	firstOf(lmcacheChunkRounding, lmcacheNeverHits), prefixCachingOff,
	// Free remedies come before those that cost quality, and those before more GPUs.
	unlessOneReplica(firstOf(kvPoolSmall, kvEvictsPrefixes, secondTierTooSmall, kvOvercommitted, kvMayEvictPrefixes, kvTokensCostly, kvNoRoom)),
	firstOf(lmcacheTooSmall, lmcacheUnused), firstOf(hitsFallWithLoad, lowPrefixReuse),
	lastResort(firstOf(
		sequenceCap, deferredWaits, slowReplica, poolSaturated, longPromptsBlock, queueBehindBudget, prefillBudgetSmall,
		prefillCrowdsDecode, outOfCapacity, slowDecode, longPrompts)),
	loadShedding, unexplainedLatency, serverErrors, memoryUnused,
	gpuImbalance, lowDemand, lmcacheNotExposed,
	serviceMet, cacheEffective, kvHeadroom,
}

// firstOf makes one rule of several that exclude one another.
func firstOf(alternatives ...rule) rule {
	return func(s *scene) *lead {
		for _, look := range alternatives {
			if l := look(s); l != nil {
				return l
			}
		}
		return nil
	}
}

// lastResort keeps a rule from tuning around trouble whose cause is already found.
func lastResort(look rule) rule {
	return func(s *scene) *lead {
		if slices.ContainsFunc(s.leads, func(l *lead) bool { return l.explains }) {
			return nil
		}
		return look(s)
	}
}

// unlessOneReplica keeps a rule from tuning every replica for the trouble of one with other settings.
func unlessOneReplica(look rule) rule {
	return func(s *scene) *lead {
		if slices.ContainsFunc(s.leads, func(l *lead) bool { return l.ID == idSettingsDiffer && l.explains }) {
			return nil
		}
		return look(s)
	}
}

// Diagnose returns what a case shows, worst first.
func Diagnose(c Case) []Finding {
	s := newScene(c)
	looks := rules
	if briefSlowness(s) != nil {
		looks = []rule{gpuXID, gpuECC, briefSlowness}
	}
	for _, look := range looks {
		if l := look(s); l != nil {
			s.add(l)
		}
	}
	findings := make([]Finding, len(s.leads))
	for i, l := range s.leads {
		findings[i] = l.Finding
	}
	slices.SortStableFunc(findings, worstFirst)
	return findings
}
