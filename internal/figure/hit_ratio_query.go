package figure

import (
	"cmp"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// HitSeries writes the two sides of a hit ratio as series of each replica, by the best way that
// its counters allow, as deriveHits does.
func HitSeries(w query.Writer, f Figure, read promql.Reading) (hits, lookups string) {
	type way struct{ lookups, gpu, external, all *catalog.Signal }
	on := w.OnTarget()
	for _, way := range []way{
		{catalog.PromptTokens, catalog.GPUCachedTokens, catalog.ExternalCachedTokens, catalog.CachedTokens},
		{catalog.PrefixLookups, catalog.PrefixHits, catalog.ExternalHits, nil},
		{catalog.BlockLookups, catalog.BlockHits, nil, nil},
	} {
		gpu, external := w.Series(way.gpu, read), w.Series(way.external, read)
		// The two tiers' series may have the same labels.
		found := cmp.Or(w.Series(way.all, read), promql.Or(gpu, promql.SetLabel(external, "tier", "external")))
		switch f {
		case GPUCacheHitRatio:
			found = gpu
		case ExternalCacheHitRatio:
			found = external
		}
		all := w.Series(way.lookups, read)
		if found == "" || all == "" {
			continue
		}
		if way.lookups == catalog.PromptTokens {
			all = promql.And(all, on, found) // Every replica counts prompts, but not every one hits.
		} else if offGPU := w.Series(catalog.ExternalLookups, read); way.lookups == catalog.PrefixLookups && offGPU != "" {
			all = promql.Format("(%s > 0 or %s)", all, offGPU)
		}
		hits, lookups = promql.First(on, hits, found), promql.First(on, lookups, all)
	}
	return hits, lookups
}

// HitsQuery writes the rates of hits and of the prompt tokens that they are a share of.
func HitsQuery(w query.Writer, f Figure, win Window) (hits, lookups string) {
	hits, lookups = HitSeries(w, f, win.rate())
	hits, lookups = w.AtPrefill(hits), w.AtPrefill(lookups)
	if f == CacheHitRatio && win == RecordedWindow {
		hits = w.Record("deployment:booster_cache_hits:rate5m", "Prompt tokens from any cache, by the best counters that each replica has.", hits)
		lookups = w.Record("deployment:booster_cache_lookups:rate5m", "", lookups)
	}
	return hits, lookups
}

// hitRatioQuery has the bounds of ReuseOf.
func hitRatioQuery(f Figure, w query.Writer, win Window) Query {
	hits, lookups := HitsQuery(w, f, win)
	q := exactQuery(promql.Ratio(hits, lookups))
	by := w.ByDeployment()
	if w.Has(catalog.PrefixLookups) && (!w.Fitted || !w.Has(catalog.CachedTokens)) {
		prompts := w.AtPrefill(w.Series(catalog.PromptTokens, win.rate()))
		one := promql.Format("1 + 0 * %s", lookups)
		if win.IsWhole {
			// With the lookups written out again, a verdict would pass VictoriaMetrics' limit of 16 KiB on a query.
			one = promql.Group(by, w.Seen(win.Length))
		}
		if recounts := promql.Format("(%s > %s or %s)", promql.Ratio(lookups, prompts), promql.Number(1+timingSlack), one); recounts != "" {
			q.Lower, q.Upper = promql.Format("(1 - (1 - %s) * %s)", q.Value, recounts), promql.Format("(%s * %s)", q.Value, recounts)
		}
	}
	if unknown := w.AtPrefill(w.Series(catalog.UnattributedTokens, win.rate())); !w.ScrapesEngines() {
		q.Upper = promql.Plus(by, q.Upper, promql.Ratio(unknown, lookups))
	}
	if f == GPUCacheHitRatio || q.Value == "" {
		return q
	}
	countsExternal := promql.Or(w.Series(catalog.ExternalHits, promql.Current), w.Series(catalog.CachedTokens, promql.Current))
	unseen := promql.Unless(lmcacheHitRatioQuery(LMCacheHitRatio, w, win).Value, by, countsExternal)
	q.Lower, q.Upper = promql.Largest(by, q.Lower, unseen), promql.Plus(by, q.Upper, unseen)
	if f == CacheHitRatio {
		q.Value = promql.Largest(by, q.Value, unseen)
	}
	return q
}

func lmcacheHitRatioQuery(_ Figure, w query.Writer, win Window) Query {
	return exactQuery(promql.Ratio(w.PerDeployment(w.Series(catalog.LMCacheHits, win.rate())), w.PerDeployment(w.Series(catalog.LMCacheLookups, win.rate()))))
}
