package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
)

const (
	idKVEvictsPrefixes   = "kv_evicts_prefixes"
	idSecondTierTooSmall = "second_tier_too_small"
)

// hits returns the best guess of the share of prompt tokens from any cache, or NaN. A log has only the
// engine's moving rates over lookups, which show no more than a rise or a fall.
func (st *stretch) hits() float64 {
	if r, ok := figure.ReuseOf(&st.Tally); ok {
		return r.Hit.Value
	}
	onGPU := st.mean(catalog.LoggedHitRate)
	if external := st.mean(catalog.LoggedExternalHitRate); external > 0 {
		return onGPU + external*(1-onGPU)
	}
	return onGPU
}

// calm returns the steps of the whole range in which the KV cache had room, or nil if they served too little to compare.
func (s *scene) calm() *stretch {
	const leastShare = 0.05
	var st stretch
	for i := s.Whole.First; i < s.Whole.End; i++ {
		step := &s.Whole.Group.Steps[i]
		// With long prompts, a cache has no room for the next one well before it is full.
		isPressed := kvOf(step) >= fullKV || hasQueue(step) && lacksBlocks(step)
		if !isPressed && step.Counters[catalog.PromptTokens] > 0 {
			st.Add(*step)
			st.steps = append(st.steps, i)
		}
	}
	// Short prompts have few of the tokens beside a surge of long ones, so their number counts too.
	for _, served := range []*catalog.Signal{catalog.PromptTokens, catalog.Requests} {
		if st.Counters[served] > leastShare*s.Whole.Counters[served] {
			return &st
		}
	}
	return nil
}

// isOtherTraffic reports whether prompts or replies were far longer under pressure than in the median calm step,
// which eviction does not cause. A mean would count the surge itself, for as long as it took to fill the cache.
func (s *scene) isOtherTraffic(held, calm *stretch) bool {
	isFarLonger := func(lengthOf func(*stretch) float64) bool {
		var lengths []float64
		for _, i := range calm.steps {
			if length := lengthOf(&stretch{Tally: s.Whole.Group.Steps[i]}); length > 0 {
				lengths = append(lengths, length)
			}
		}
		slices.Sort(lengths)
		return len(lengths) > 0 && lengthOf(held) > 3*lengths[(len(lengths)-1)/2]
	}
	return isFarLonger((*stretch).promptLength) || isFarLonger((*stretch).replyLength)
}

// hitRate returns the prompt tokens that an engine found in a cache each second.
func (st *stretch) hitRate() float64 {
	return st.hits() * st.Counters[catalog.PromptTokens] / st.Gauges[catalog.KVUsage].Seconds
}

// kvEvictsPrefixes finds hits that collapsed when the KV cache filled. A surge of new prompts lowers
// the hit ratio too, but it leaves the number of hits or changes the prompts' length.
func kvEvictsPrefixes(s *scene) *lead {
	held, calm := s.kvPressure(), s.calm()
	if held == nil || calm == nil || !s.couldUseATier() {
		return nil
	}
	hasCollapsed := held.hits() < calm.hits()/2 && held.hitRate() < calm.hitRate()/2
	if !hasCollapsed || s.isOtherTraffic(held, calm) {
		return nil
	}
	evidence := fmt.Sprintf(" Cache hits fell from about %s while it had room to %s.", percent(calm.hits()), percent(held.hits()))
	return s.blameKV(s.addTier("it evicts prefixes before they return", evidence, held), held)
}

// kvMayEvictPrefixes finds a full KV cache with few hits and no calm time to show whether prompts return.
// A second tier is then the one remedy that costs neither quality nor GPUs.
func kvMayEvictPrefixes(s *scene) *lead {
	held := s.kvPressure()
	if held == nil || !s.couldUseATier() || held.hits() >= lowHits {
		return nil
	}
	// Few hits in a calm time prove nothing. It may hold only first turns, and a small cache evicts then too.
	if calm := s.calm(); calm != nil && (calm.hits() >= lowHits || s.isOtherTraffic(held, calm)) {
		return nil
	}
	evidence := " A full cache keeps no prefix, so the data cannot show whether prompts return."
	if hits := held.hits(); hits >= 0 {
		evidence = " Cache hits were about " + percent(hits) + "." + evidence
	}
	f := s.addTier("it has no room to keep prefixes", evidence, held)
	f.Advice += " If prompts never return, it gains nothing; then use an 8-bit cache or more GPUs."
	return s.blameKV(f, held)
}

func (s *scene) couldUseATier() bool {
	return s.tier == engine.NoSecondTier && s.known[flagPrefixCaching] != engine.Off && !s.writesNoText()
}

// addTier proposes a second tier. It keeps a copy of what the GPUs hold, so it helps only with what it holds
// beyond that: the conversations that wait, and as many again that are between two turns.
func (s *scene) addTier(title, evidence string, held *stretch) Finding {
	multiple := math.Ceil(2 * (1 + queueOf(&held.Tally).Mean()/max(held.mean(catalog.RunningRequests), 1)))
	multiple = min(max(multiple, 3), 8)
	size := plain(multiple) + " times the GiB of KV cache on all of an engine's GPUs"
	advice := "Add a second tier in host memory, with vLLM's own offloading or LMCache's server. Give it " + plain(multiple) + " times the KV cache"
	if tokens := s.kvTokens; tokens > 0 {
		advice += ", which is " + whole(multiple*tokens) + " tokens"
	}
	if bytes := s.kvBytesAtMost(); bytes > 0 {
		size = plain(math.Ceil(multiple * bytes / gibibyte))
	}
	return Finding{
		ID: idKVEvictsPrefixes, Title: title, Evidence: evidence, Change: s.change(flagTierSize, size), Advice: advice + ".",
		TradeOff: "Host memory. Check the answers with booster-launch verify.",
	}
}

// kvBytesAtMost returns the size of an engine's KV cache as its log tells it, or else a bound by the memory in use on its GPUs, or 0.
func (s *scene) kvBytesAtMost() (most float64) {
	for _, r := range s.Group.Replicas {
		if settings, err := engine.ReadSettings(r.Flags); err == nil && r.Flags != nil && r.KVBytesPerGPU > 0 {
			most = max(most, r.KVBytesPerGPU*float64(settings.GPUCount()/settings.Data))
			continue
		}
		gpus := r.GPUs
		if len(s.Whole.M.Total.Replicas) == 1 {
			gpus = s.Group.GPUs
		}
		most = max(most, memoryInUse(gpus, s.all.steps)/float64(max(r.Engines, 1)))
	}
	return most
}

func memoryInUse(gpus []*measure.GPU, steps []int) (bytes float64) {
	for _, g := range gpus {
		var readings tally.Tally
		for _, i := range steps {
			g.AddTo(&readings, i)
		}
		bytes += readings.Gauges[catalog.GPUMemoryUsed].Max
	}
	return bytes
}

// secondTierTooSmall finds a full KV cache whose second tier does not catch what it evicts.
func secondTierTooSmall(s *scene) *lead {
	held := s.kvPressure()
	if held == nil || s.tier == engine.NoSecondTier || !(held.hits() < lowHits) {
		return nil
	}
	// A surge of new prompts lowers the ratio, though the tier supplies as much as ever.
	if calm := s.calm(); calm != nil && calm.hits() >= lowHits && held.hitRate() >= calm.hitRate()/2 {
		return nil
	}
	return s.blameKV(Finding{
		ID: idSecondTierTooSmall, Title: "its second tier is too small as well",
		Evidence: fmt.Sprintf(" With %s behind it, cache hits were about %s.", s.tier, percent(held.hits())),
		Change:   s.largerTier(0),
		Advice:   "Enlarge the tier until it holds every open conversation, or spread the conversations over more replicas.",
		TradeOff: "Host memory. It gains nothing if the prompts never return.",
	}, held)
}

// largerTier proposes four times the size of the second tier, in the setting that this kind of tier reads.
// measuredGiB, unless 0, is what it was seen to hold when full.
func (s *scene) largerTier(measuredGiB float64) *Change {
	settings := map[engine.SecondTier]string{engine.LMCacheInProcess: keyCPUSize, engine.LMCacheServer: keyServerSize, engine.VLLMOffloading: flagTierSize}
	setting, isKnown := settings[s.tier]
	if !isKnown {
		return nil
	}
	size := cmp.Or(s.number(setting), measuredGiB)
	if size == 0 {
		return s.change(setting, "four times the current value")
	}
	return &Change{Setting: setting, Current: plain(size), Proposed: plain(4 * size)}
}
