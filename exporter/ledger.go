package exporter

import (
	"math"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
)

// A source is where a prompt token's keys and values came from.
type source string

const (
	compute       source = "compute"
	gpuCache      source = "gpu_cache"
	externalCache source = "external_cache"
	anyCache      source = "cache"   // The engine does not name the tier.
	unknown       source = "unknown" // The engine's counters prove no source.
)

// patience is how long prompt tokens wait for the counters that explain them.
// An engine counts a lookup before the prompt, and LMCache publishes every 10 s.
const patience = time.Minute

// A ledger books every prompt token of one model to one source, once.
type ledger struct {
	booked  map[source]float64
	pending tally.Tally
	// since is when pending was last empty.
	since time.Time
	// early is the lookups beyond the prompts in the last booking, if it could not
	// wait. They may be those of prompts still to come.
	early float64
}

func (l *ledger) add(t *tally.Tally, now time.Time) {
	l.pending.Add(*t)
	p := &l.pending
	if l.booked == nil && p.Has(catalog.PromptTokens) {
		l.booked, l.since = map[source]float64{compute: 0, gpuCache: 0, externalCache: 0}, now
	}
	prompt := p.Counters[catalog.PromptTokens]
	reuse, counted := figure.ReuseOf(p)
	if prompt == 0 {
		l.since = now
		return
	}
	looksUp := p.Has(catalog.PrefixLookups) || p.Has(catalog.BlockLookups) || p.Has(catalog.ExternalLookups)
	hearsay := p.Has(catalog.LMCacheLookups) && !p.Has(catalog.ExternalHits) && !p.Has(catalog.CachedTokens)
	if open := hearsay || !reuse.Hit.IsExact() || !counted && looksUp; open && now.Sub(l.since) < patience {
		return
	}
	computed := l.booked[compute]
	switch {
	case counted:
		l.book(prompt, reuse)
	case looksUp:
		l.booked[compute] += prompt // Nothing was looked up, so the cache is off.
	default:
		l.booked[unknown] += prompt
	}
	// A prompt whose lookup went into the last booking is not proven to be a miss.
	surplus := p.Counters[catalog.PrefixLookups] - prompt
	if n := min(l.early, -surplus, l.booked[compute]-computed); n > 0 {
		l.booked[compute] -= n
		l.booked[unknown] += n
	}
	l.pending, l.since, l.early = tally.Tally{}, now, 0
	if !reuse.Hit.IsExact() {
		l.early = surplus
	}
}

// book gives each source the whole tokens that reuse's bounds prove.
func (l *ledger) book(prompt float64, reuse figure.Reuse) {
	tokens := func(share float64) float64 { return math.Round(share * prompt) }
	hits, mostHits := tokens(reuse.Hit.Lower), tokens(reuse.Hit.Upper)
	external := min(tokens(reuse.External.Lower), hits)
	gpu := min(tokens(reuse.GPU.Lower), hits-external)
	if reuse.Tiered && reuse.GPU.IsExact() && reuse.External.IsExact() {
		gpu = hits - external
	}
	for s, n := range map[source]float64{
		compute: prompt - mostHits, gpuCache: gpu, externalCache: external, anyCache: hits - gpu - external, unknown: mostHits - hits,
	} {
		if n > 0 {
			l.booked[s] += n
		}
	}
}
