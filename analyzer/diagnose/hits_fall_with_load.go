package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
)

const idHitsFallWithLoad = "hits_fall_with_load"

// hitsFallWithLoad compares the hit ratio of the quietest and the busiest third of the time.
func hitsFallWithLoad(s *scene) *lead {
	const clearDrop = 0.1
	rate := func(i int) float64 {
		return s.Group.Steps[i].Counters[catalog.Requests] / s.M.Grid.At(i).Duration().Seconds()
	}
	steps := slices.DeleteFunc(slices.Clone(s.all.steps), func(i int) bool { return rate(i) == 0 })
	slices.SortStableFunc(steps, func(a, b int) int { return cmp.Compare(rate(a), rate(b)) })
	third := len(steps) / 3
	quiet := s.pick(func(i int) bool { return slices.Contains(steps[:third], i) })
	busy := s.pick(func(i int) bool { return slices.Contains(steps[len(steps)-third:], i) })
	low, lowOK := quiet.reuse()
	high, highOK := busy.reuse()
	perSecond := func(st *stretch) float64 { return st.Counters[catalog.Requests] / st.spans.Duration().Seconds() }
	hitsFell := lowOK && highOK && low.Hit.Lower-high.Hit.Upper >= clearDrop
	if s.IsIncident || !hitsFell || perSecond(busy) < 1.5*perSecond(quiet) {
		return nil
	}
	f := Finding{
		ID: idHitsFallWithLoad, Title: "The cache hit ratio falls as load rises",
		Evidence: fmt.Sprintf("It was %s at %s requests a second, and %s at %s.", report.Bounded(low.Hit, catalog.Ratio), report.Number(perSecond(quiet)),
			report.Bounded(high.Hit, catalog.Ratio), report.Number(perSecond(busy))),
		Advice: "Prefixes may be evicted before they repeat, or repeat on another replica. " +
			"Enlarge the KV cache, route requests by their prefix, or add an external tier such as LMCache.",
		TradeOff: "Routing by prefix loads replicas unevenly, and an external tier takes host memory.",
		Confirm:  "The hit ratio holds at the peak. If it does not, the peak's prompts just repeat less.",
	}
	if s.hasSpareMemory() {
		f.Change = s.change(flagMemoryShare, plain(engine.DefaultMemoryShare))
	}
	return s.blameCache(f, busy)
}
