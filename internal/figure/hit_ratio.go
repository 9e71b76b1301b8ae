package figure

import (
	"cmp"
	"errors"
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// Shares of prompt tokens that came from a cache.
var (
	CacheHitRatio         = hitRatio("cache_hit_ratio", "Cache hit ratio", catalog.CachedTokens)
	GPUCacheHitRatio      = hitRatio("gpu_cache_hit_ratio", "GPU cache hit ratio", catalog.GPUCachedTokens)
	ExternalCacheHitRatio = hitRatio("external_cache_hit_ratio", "External cache hit ratio", catalog.ExternalCachedTokens)
	// LMCacheHitRatio is over whole prompts, so its hits overlap those of the GPU's cache.
	LMCacheHitRatio = Figure{Name: "lmcache_hit_ratio", Title: "LMCache's own hit ratio", Unit: catalog.Ratio, Signal: catalog.LMCacheLookups, Stat: StatLMCacheHitRatio}
)

func hitRatio(name, title string, s *catalog.Signal) Figure {
	return Figure{Name: name, Title: title, Unit: catalog.Ratio, Signal: s, Stat: StatHitRatio}
}

// Engines count hits in several ways. deriveHits turns each into these, which add up over replicas.
var (
	// judgedTokens are the prompt tokens whose source is known, and the hits are parts of them.
	judgedTokens, gpuHits, externalHits, untieredHits = derived("judged"), derived("gpu_hits"), derived("external_hits"), derived("untiered_hits")
	// gpuHits may be too high by overcount, or too low by undercount.
	overcount, undercount = derived("overcount"), derived("undercount")
	// unlookedTokens is prompt tokens less lookups. It is negative where lookups were repeated.
	unlookedTokens = derived("unlooked")
	// blindTokens went to engines that count no external hits, and unknownTokens to engines that count no hits at all.
	blindTokens, unknownTokens = derived("blind"), derived("unknown")
	// blockTokens are the prompt tokens of engines that count their hits in blocks.
	blockTokens, blockLookups, blockHits = derived("block_tokens"), derived("block_lookups"), derived("block_hits")

	hitCounters = []*catalog.Signal{
		judgedTokens, gpuHits, externalHits, untieredHits, overcount, undercount, unlookedTokens, blindTokens, unknownTokens, blockTokens, blockLookups, blockHits,
	}
)

const (
	// Lookups come a moment before their prompt is counted, which explains a difference of up to timingSlack.
	timingSlack = 0.02
	// Lookups beyond this multiple of the prompt tokens leave only the bounds to be trusted.
	unreliableRecount = 1.2
)

// deriveHits applies the best way that a replica's counters allow. Two lookup counters are never added.
func deriveHits(t *tally.Tally) {
	n := t.Counters
	prompts := n[catalog.PromptTokens]
	isTiered := t.Has(catalog.GPUCachedTokens) || t.Has(catalog.ExternalCachedTokens)
	isGPUCacheOff := n[catalog.PrefixLookups] == 0 && n[catalog.ExternalLookups] > 0
	switch {
	case t.Has(catalog.PromptTokens) && (isTiered || t.Has(catalog.CachedTokens)):
		t.Count(judgedTokens, prompts-n[catalog.UnattributedTokens])
		t.Count(gpuHits, n[catalog.GPUCachedTokens])
		t.Count(externalHits, n[catalog.ExternalCachedTokens])
		countAny(t, unknownTokens, n[catalog.UnattributedTokens])
		// Less than a token is the rounding of counts that were spread over a gap.
		if rest := n[catalog.CachedTokens] - n[catalog.GPUCachedTokens] - n[catalog.ExternalCachedTokens]; !isTiered || rest >= 1 {
			t.Count(untieredHits, rest)
		}
	case isGPUCacheOff:
		t.Count(judgedTokens, n[catalog.ExternalLookups])
		t.Count(externalHits, n[catalog.ExternalHits])
	case t.Has(catalog.PrefixLookups) && t.Has(catalog.PrefixHits):
		deriveFromLookups(t)
	case t.Has(catalog.BlockLookups) && t.Has(catalog.BlockHits):
		t.Count(blockTokens, prompts)
		t.Count(blockLookups, n[catalog.BlockLookups])
		t.Count(blockHits, n[catalog.BlockHits])
	default:
		countAny(t, unknownTokens, prompts)
	}
}

func countAny(t *tally.Tally, counter *catalog.Signal, n float64) {
	if n != 0 {
		t.Count(counter, n)
	}
}

// deriveFromLookups allows for releases that look a waiting request up again at each attempt to
// schedule it. Bounding each step with a queue on its own leaves the other steps exact.
func deriveFromLookups(t *tally.Tally) {
	n := t.Counters
	prompts, lookups, hits := n[catalog.PromptTokens], n[catalog.PrefixLookups], n[catalog.PrefixHits]
	judged := lookups
	hadQueue := t.Gauges[catalog.WaitingRequests].Max > 0
	if t.Has(catalog.PromptTokens) && hadQueue && lookups > unreliableRecount*prompts {
		e := recounted(hits, lookups, prompts, n[catalog.ExternalHits])
		judged, hits = prompts, e.Value
		t.Count(overcount, e.Value-e.Lower)
		t.Count(undercount, e.Upper-e.Value)
	} else if t.Has(catalog.PromptTokens) {
		t.Count(unlookedTokens, prompts-lookups)
	}
	t.Count(judgedTokens, judged)
	t.Count(gpuHits, hits)
	if t.Has(catalog.ExternalHits) {
		t.Count(externalHits, n[catalog.ExternalHits])
	} else {
		t.Count(blindTokens, judged)
	}
}

// recounted bounds the GPU's hits among some prompt tokens. Counting again only adds, to hits and to misses alike.
func recounted(hits, lookups, prompts, external float64) Estimate {
	atMost := max(min(hits, prompts-external), 0)
	return Between(min(max(prompts-(lookups-hits), 0), atMost), hits/lookups*prompts, atMost)
}

// Reuse says where prompt tokens came from.
type Reuse struct {
	// Tokens is the number of prompt tokens that the shares refer to.
	Tokens float64
	// Hit is the share that came from any cache.
	Hit Estimate
	// GPU and External split it by tier, if Tiered.
	GPU, External Estimate
	Tiered        bool
	// Recounted says that lookups far exceeded prompt tokens, so that only the bounds can be trusted.
	Recounted bool
	// Overlaps says that LMCache served an engine that does not count external hits, so
	// that the two caches' hits overlap by an unknown amount.
	Overlaps bool
	// Uncounted says that some prompts went to engines without cache counters.
	Uncounted bool
}

// ReuseOf returns the cache hit ratios, if any tokens were looked up.
func ReuseOf(t *tally.Tally) (Reuse, bool) {
	n := t.Counters
	judged, blind := n[judgedTokens], n[blindTokens]
	gpu := Estimate{n[gpuHits], n[gpuHits] - n[overcount], n[gpuHits] + n[undercount]}
	if n[blockLookups] > 0 {
		tokens := cmp.Or(n[blockTokens], n[blockLookups])
		judged, blind, gpu = judged+tokens, blind+tokens, gpu.Plus(Exactly(min(n[blockHits]/n[blockLookups], 1)*tokens))
	}
	lmcache, hasLMCache := t.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups)
	if judged <= 0 {
		return Reuse{Hit: Between(lmcache, lmcache, 1), Overlaps: hasLMCache}, hasLMCache
	}
	switch unlooked := n[unlookedTokens]; {
	case unlooked > timingSlack*judged: // These went to engines with their cache off.
		judged += unlooked
	case -unlooked > timingSlack*(judged+unlooked) && judged+unlooked > 0:
		e := recounted(gpu.Value, judged, judged+unlooked, n[externalHits])
		gpu = Between(max(e.Lower-n[overcount], 0), e.Value, e.Upper+n[undercount])
		judged, blind = judged+unlooked, blind*(judged+unlooked)/judged
	}
	unknown := n[unknownTokens]
	share := func(hits Estimate) Estimate {
		all := judged + unknown
		return Between(min(hits.Lower/all, 1), hits.Value/judged, min((hits.Upper+unknown)/all, 1))
	}
	r := Reuse{
		Tokens: judged + unknown, Hit: share(gpu.Plus(Exactly(n[externalHits] + n[untieredHits]))),
		GPU: share(gpu), External: share(Exactly(n[externalHits])), Tiered: !t.Has(untieredHits),
		Recounted: gpu.Upper-gpu.Lower > (unreliableRecount-1)*judged, Uncounted: unknown > 0,
	}
	if unseen := lmcache * blind / r.Tokens; unseen > 0 {
		r.Hit = Between(max(r.Hit.Lower, unseen), r.Hit.Value, min(r.Hit.Upper+unseen, 1))
		r.External = Between(max(r.Hit.Lower-r.GPU.Upper, r.External.Lower), r.Hit.Value-r.GPU.Value, min(r.External.Upper+unseen, 1-r.GPU.Lower))
		r.Overlaps = true
	}
	return r, true
}

var (
	errNoLookups = errors.New("no prompt tokens were looked up in a cache")
	errCacheOff  = fmt.Errorf("%w, so prefix caching is probably off", errNoLookups)
	errUntiered  = errors.New("the engine does not split cache hits by tier")
)

func hitRatioOf(f Figure, c *Counts) (Estimate, error) {
	reuse, isCounted := ReuseOf(&c.Tally)
	switch {
	case !isCounted:
		return uncountedHitRatio(f, c)
	case f == CacheHitRatio:
		return reuse.Hit, nil
	case !reuse.Tiered:
		return Estimate{}, errUntiered
	case f == GPUCacheHitRatio:
		return reuse.GPU, nil
	case reuse.Overlaps || c.Has(catalog.ExternalHits) || c.Has(catalog.ExternalCachedTokens):
		return reuse.External, nil
	default:
		return Estimate{}, NotExportedError{catalog.ExternalHits}
	}
}

func uncountedHitRatio(f Figure, c *Counts) (Estimate, error) {
	switch sinceStart := c.Gauges[catalog.LifetimeHitRatio].Mean(); {
	case c.Has(catalog.PromptTokens) && c.Counters[catalog.PromptTokens] == 0:
		return Estimate{}, ErrNoRequests
	case f == CacheHitRatio && sinceStart >= 0:
		return Between(0, sinceStart, 1), nil
	case c.Has(catalog.PrefixLookups) || c.Has(catalog.BlockLookups):
		return Estimate{}, errCacheOff
	default:
		return Estimate{}, NotExportedError{catalog.CachedTokens}
	}
}

func lmcacheHitRatioOf(f Figure, c *Counts) (Estimate, error) {
	if ratio, ok := c.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups); ok {
		return Exactly(ratio), nil
	}
	return Estimate{}, cmp.Or(c.needs(f.Signal), errNoLookups)
}
