package planning

import (
	"cmp"
	"fmt"
	"math"
	"sort"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/tally"
)

// describe sets the deployment's server from what its latest replica tells, and returns its hardware.
func (d *Deployment) describe(latest *measure.Replica, steps []step, cfg *config.Config, spec *modelspec.Spec) forecast.Hardware {
	d.Server, d.EnginesPerReplica = forecast.NewServer(), max(latest.Engines, 1)
	d.Server.Engines = len(lastServing(d.group)) * d.EnginesPerReplica
	flags := latest.Flags
	if flags == nil {
		flags = configuredFlags(cfg.Engine, d.group.Model)
	}
	gpuName, gpuMemory := d.gpuOf(latest)
	hardware := forecast.HardwareOf(spec, gpuName, string(latest.Settings()[catalog.KVTypeLabel]))
	hardware.MemoryBytes = cmp.Or(gpuMemory, hardware.MemoryBytes)
	all := sumOf(steps)

	d.readParallelism(latest, flags)
	d.readCache(latest.Settings())
	d.readLimits(flags, steps, gpuName, hardware)
	d.readSpeculation(flags, &all.Tally)
	if size := number(latest.Settings()[catalog.OffloadingSizeLabel]); size > 0 {
		d.apply("--"+engine.OffloadingSizeFlag, string(latest.Settings()[catalog.OffloadingSizeLabel]), hardware)
	}
	if latest.Dialect != catalog.VLLM {
		d.assume("The model has vLLM's scheduler, and this engine is %s.", latest.Dialect)
	}
	if !all.Has(catalog.TTFT) {
		d.assume("No latency was measured, so the fit rests on running requests alone, and its check says nothing of first tokens.")
	}
	if all.Has(catalog.LoggedHitRate) {
		d.assume("The share of prompts that came from a cache is taken from the log's hit rates, which are far off while the KV cache is full.")
	}
	if !all.Has(catalog.PromptLength) {
		d.assume("All prompts are taken to have the mean length, so the slowest first tokens may be later than forecast.")
	}
	return hardware
}

func (d *Deployment) assume(format string, args ...any) {
	d.Assumptions = append(d.Assumptions, fmt.Sprintf(format, args...))
}

// apply gives the server a setting that it is known to have.
func (d *Deployment) apply(setting, value string, h forecast.Hardware) {
	var err error
	if d.Server, err = d.Server.With(engine.Change{Setting: setting, Proposed: value}, h); err != nil {
		d.assume("A present setting is left out: %v.", err)
	}
}

// configuredFlags returns those of booster.yaml's engine section, if it serves the model.
func configuredFlags(e config.Engine, served string) engine.Flags {
	flags, err := engine.ParseFlags(e.Args, nil)
	if name := cmp.Or(flags.Value("served-model-name"), e.ServedModelName, e.Model); err != nil || name == "" || name != served {
		return nil
	}
	if e.TensorParallelSize > 0 {
		flags.Offer("tensor-parallel-size", strconv.Itoa(int(e.TensorParallelSize)))
	}
	return flags
}

// gpuOf returns the name and memory of a replica's GPUs, as far as they are known.
func (d *Deployment) gpuOf(r *measure.Replica) (name string, memoryBytes float64) {
	gpus := r.GPUs
	if len(gpus) == 0 {
		gpus = d.group.GPUs
	}
	if len(gpus) == 0 {
		return "", 0
	}
	for i := range d.m.Grid.Len() {
		memoryBytes = max(memoryBytes, gpus[0].Gauge(catalog.GPUMemoryTotal, i).Max)
	}
	return gpus[0].Name, memoryBytes
}

func (d *Deployment) readParallelism(r *measure.Replica, flags engine.Flags) {
	settings, err := engine.ReadSettings(flags)
	areFlagsTold := err == nil && (r.Flags != nil || flags.Mentions("tensor-parallel-size"))
	switch {
	case areFlagsTold:
		d.Server.TensorParallel = settings.Tensor
		d.GPUsPerReplica = settings.GPUCount() / settings.Data * d.EnginesPerReplica
	case len(r.GPUs) > 0:
		d.Server.TensorParallel, d.GPUsPerReplica = max(len(r.GPUs)/d.EnginesPerReplica, 1), len(r.GPUs)
	case d.hasAllGPUs():
		d.Server.TensorParallel = len(d.group.GPUs) / d.Server.Engines
		d.GPUsPerReplica = d.Server.TensorParallel * d.EnginesPerReplica
		d.assume("Nothing joins GPUs to replicas, so each is taken to have %d of the %d that were seen.", d.GPUsPerReplica, len(d.group.GPUs))
	}
}

// hasAllGPUs reports whether the GPUs that were seen can only be those of the present engines, in equal parts.
func (d *Deployment) hasAllGPUs() bool {
	isAlone := len(d.m.Deployments) == 1 && len(d.group.Replicas) == d.Replicas()
	return isAlone && len(d.group.GPUs) > 0 && len(d.group.GPUs)%d.Server.Engines == 0
}

func (d *Deployment) readCache(settings model.LabelSet) {
	s := &d.Server
	s.BlockSize = cmp.Or(int(number(settings[catalog.KVBlockSizeLabel])), s.BlockSize)
	s.KVBlocks = cmp.Or(int(number(settings[catalog.KVTokensLabel]))/s.BlockSize, int(number(settings[catalog.KVBlocksLabel]))/d.EnginesPerReplica, s.KVBlocks)
	s.PrefixCaching = settings[catalog.PrefixCachingLabel] != "False"
	s.MemoryShare = number(settings[catalog.MemoryShareLabel])
	s.HasByteKV = modelspec.KVElementBytes(string(settings[catalog.KVTypeLabel]), "") == 1
	if !s.KnowsKVSize() {
		d.assume("The size of the KV cache is not known, so no forecast shows it filling.")
	}
}

// readLimits takes the scheduler's limits from the data, the flags or else vLLM's defaults.
func (d *Deployment) readLimits(flags engine.Flags, steps []step, gpuName string, h forecast.Hardware) {
	if h.MemoryBytes > 0 {
		d.Server.MaxSequences, d.Server.MaxBatchedTokens = engine.DefaultLimits(gpuName, int64(h.MemoryBytes))
	}
	for _, name := range []string{"max-num-batched-tokens", "max-num-seqs", "long-prefill-token-threshold"} {
		if value := flags.Value(name); value != "" {
			d.apply("--"+name, value, h)
		}
	}
	most, isCap := mostRunning(steps)
	if isCap || most > d.Server.MaxSequences {
		d.Server.MaxSequences, d.Server.MaxBatchedTokens = most, max(most, d.Server.MaxBatchedTokens)
	}
	var guessed []string
	if !isCap && !flags.Mentions("max-num-seqs") {
		guessed = append(guessed, fmt.Sprintf("--max-num-seqs %d", d.Server.MaxSequences))
	}
	if !flags.Mentions("max-num-batched-tokens") {
		guessed = append(guessed, fmt.Sprintf("--max-num-batched-tokens %d", d.Server.MaxBatchedTokens))
	}
	if guessed != nil {
		d.assume("The engine is taken to have %s. If it has not, give its flags as engine.args in booster.yaml.", strings.Join(guessed, " and "))
	}
}

// mostRunning returns the most requests that ran on an engine, and whether that is its limit: some
// waited while so many ran throughout a step and the KV cache had room.
func mostRunning(steps []step) (most int, isCap bool) {
	const flat, fullKV = 0.97, 0.9
	var highest, plateau float64
	for _, s := range steps {
		running := s.Gauges[catalog.RunningRequests]
		highest = max(highest, running.Max)
		if queueOf(s.Tally).Mean() >= 1 && running.Mean() >= flat*running.Max && s.Gauges[catalog.KVUsage].Max < fullKV {
			plateau = max(plateau, running.Max)
		}
	}
	return int(math.Round(highest)), plateau > 0 && plateau == highest
}

// readSpeculation takes the length of a draft and its acceptance from the counters.
func (d *Deployment) readSpeculation(flags engine.Flags, t *tally.Tally) {
	accepted, isKnown := t.Ratio(catalog.AcceptedTokens, catalog.DraftTokens)
	if !isKnown {
		return
	}
	// Every token of a reply is its first, an accepted guess, or the one that ends a draft.
	drafts := t.Counters[catalog.OutputTokens] - t.Counters[catalog.AcceptedTokens] - finished(t)
	const longestDraft = 64
	length := cmp.Or(gjson.Get(flags.Value("speculative-config"), "num_speculative_tokens").Float(), t.Counters[catalog.DraftTokens]/max(drafts, 1))
	d.Server.DraftTokens = int(min(max(math.Round(length), 1), longestDraft))
	d.Server.Acceptance = acceptanceOf(accepted, d.Server.DraftTokens)
}

// acceptanceOf returns the chance that a guess is right if those before it were, given the share of all guesses that were accepted.
func acceptanceOf(accepted float64, length int) float64 {
	const resolution = 1000
	return float64(sort.Search(resolution, func(i int) bool {
		var expected float64
		for position := range length {
			expected += math.Pow(float64(i)/resolution, float64(position+1))
		}
		return expected >= accepted*float64(length)
	})) / resolution
}

// number reads a setting, or returns 0 for one such as "None".
func number(value model.LabelValue) float64 {
	const largest = 1 << 40
	if n, err := strconv.ParseFloat(string(value), 64); err == nil && n > 0 && n < largest {
		return n
	}
	return 0
}
