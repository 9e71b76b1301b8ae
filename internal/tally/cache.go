package tally

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// Cache holds the sums of each of catalog.HitRules over the replicas that used it.
type Cache struct {
	rules [len(catalog.HitRules)]ruleSums
	// uncounted is the prompt tokens of replicas that no rule fits.
	uncounted float64
}

type ruleSums struct {
	prompt, lookups, hits float64
	gpu, external         float64
	// untiered counts lookups whose hits were not split by tier, and blind
	// those on engines that do not count external hits.
	untiered, blind float64
	// unlooked is the prompt tokens of intervals without a lookup.
	unlooked float64
}

func (c *Cache) add(o Cache) {
	c.uncounted += o.uncounted
	for i := range c.rules {
		s, p := &c.rules[i], o.rules[i]
		*s = ruleSums{
			s.prompt + p.prompt, s.lookups + p.lookups, s.hits + p.hits,
			s.gpu + p.gpu, s.external + p.external, s.untiered + p.untiered, s.blind + p.blind, s.unlooked + p.unlooked,
		}
	}
}

// cacheOf applies the first rule that fits the counters of one replica.
func cacheOf(t *Tally) (c Cache) {
	n := t.Counters
	chosen := slices.IndexFunc(catalog.HitRules[:], func(r catalog.HitRule) bool {
		if r.Lookups == catalog.PrefixLookups && n[r.Lookups] == 0 && n[catalog.ExternalLookups] > 0 {
			return false // The GPU cache is off.
		}
		return t.Has(r.Lookups) && t.Has(r.Hits)
	})
	if chosen < 0 {
		return Cache{uncounted: n[catalog.PromptTokens]}
	}
	r := catalog.HitRules[chosen]
	c.uncounted = n[catalog.UnattributedTokens]
	s := ruleSums{
		prompt: n[catalog.PromptTokens] - c.uncounted, lookups: n[r.Lookups] - c.uncounted, hits: n[r.Hits] + n[r.MoreHits],
		gpu: n[r.GPU], external: n[r.External],
	}
	if !t.Has(r.GPU) && !t.Has(r.External) {
		s.untiered = s.lookups
	}
	if r.Hits == r.GPU && !t.Has(r.External) {
		s.blind = s.lookups
	}
	if s.lookups == 0 {
		s.unlooked = s.prompt
	}
	c.rules[chosen] = s
	return c
}

// Lookups beyond these multiples of the prompt tokens were counted again.
const (
	boundedRecount    = 1.02
	unreliableRecount = 1.2
)

// Reuse says where prompt tokens came from.
type Reuse struct {
	// Tokens is the number of prompt tokens that the shares refer to.
	Tokens float64
	// Hit is the share that came from any cache.
	Hit slo.Estimate
	// GPU and External split it by tier, if Tiered.
	GPU, External slo.Estimate
	Tiered        bool
	// Recounted says that lookups far exceeded prompt tokens, so that only the
	// bounds can be trusted.
	Recounted bool
	// Overlaps says that LMCache served an engine that does not count external
	// hits, so that the two caches' hits overlap by an unknown amount.
	Overlaps bool
	// Uncounted says that some prompts went to engines without cache counters.
	Uncounted bool
}

// Reuse returns the cache hit ratios, if any tokens were looked up.
func (t *Tally) Reuse() (Reuse, bool) {
	r := Reuse{Tiered: true}
	var blind, uncached float64
	for i, s := range t.Cache.rules {
		rule := catalog.HitRules[i]
		// Prompts that were never looked up met an engine with its cache off,
		// unless their lookups only fell into the interval before.
		off := s.unlooked
		if !rule.InBlocks {
			off = min(off, max(s.prompt-s.lookups, 0))
		}
		if uncached, s.prompt = uncached+off, s.prompt-off; s.lookups == 0 {
			continue
		}
		recounted := rule.Recounts && s.prompt > 0 && s.lookups > boundedRecount*s.prompt
		tokens := s.lookups
		if recounted || rule.InBlocks && s.prompt > 0 {
			tokens = s.prompt
		}
		add := func(sum *slo.Estimate, hits float64) {
			e := slo.Exactly(min(hits/s.lookups, 1) * tokens)
			if recounted {
				// Counting again only adds, to hits and to misses alike.
				e = slo.Between(max(tokens-(s.lookups-hits), 0), e.Value, min(hits, tokens))
			}
			*sum = slo.Estimate{Value: sum.Value + e.Value, Lower: sum.Lower + e.Lower, Upper: sum.Upper + e.Upper}
		}
		add(&r.Hit, s.hits)
		add(&r.GPU, s.gpu)
		add(&r.External, s.external)
		r.Tokens += tokens
		r.Tiered = r.Tiered && s.untiered == 0
		r.Recounted = r.Recounted || recounted && s.lookups > unreliableRecount*s.prompt
		blind += s.blind / s.lookups * tokens
	}
	own, hasLMCache := t.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups)
	if r.Tokens == 0 {
		return Reuse{Hit: slo.Between(own, own, 1), Overlaps: hasLMCache}, hasLMCache
	}
	counted := r.Tokens + uncached
	r.Tokens, r.Uncounted = counted+t.Cache.uncounted, t.Cache.uncounted > 0
	for _, e := range []*slo.Estimate{&r.Hit, &r.GPU, &r.External} {
		*e = slo.Between(e.Lower/r.Tokens, e.Value/counted, (e.Upper+t.Cache.uncounted)/r.Tokens)
	}
	if own > 0 && blind > 0 {
		unseen := own * blind / r.Tokens
		r.Hit = slo.Between(max(r.Hit.Lower, unseen), r.Hit.Value, min(r.Hit.Upper+unseen, 1))
		r.External = slo.Between(max(r.Hit.Lower-r.GPU.Upper, r.External.Lower), r.Hit.Value-r.GPU.Value, min(r.External.Upper+unseen, 1-r.GPU.Lower))
		r.Overlaps = true
	}
	return r, true
}
