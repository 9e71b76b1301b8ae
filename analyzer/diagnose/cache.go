package diagnose

import (
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// lowHits is the hit ratio below which a cache is called poor when no objective says.
const lowHits = 0.5

// hitObjective returns the objective on cache hits that the case falls furthest
// short of, and by what share of its target.
func (s *scene) hitObjective() (worst slo.Objective, shortfall float64) {
	for _, o := range s.Objectives {
		if o.Figure.Stat != figure.StatHitRatio && o.Figure != figure.LMCacheHitRatio || o.Comparison != slo.AtLeast {
			continue
		}
		if value, absent := s.Figure(o.Figure); absent == "" && 1-value.Upper/o.Target > shortfall {
			worst, shortfall = o, 1-value.Upper/o.Target
		}
	}
	return worst, shortfall
}

// blameCache returns f as a fault if the user's own objective on hits is missed.
// The default one proves nothing, since the prompts may simply not repeat.
func (s *scene) blameCache(f Finding, held *stretch) *lead {
	l := newLead(f, held)
	l.Kind = Note
	if o, shortfall := s.hitObjective(); o.Configured && !s.IsIncident {
		l.Kind, l.Harm = Fault, shortfall
	}
	return l
}

// blameBrokenCache returns f as a fault whatever the workload, since the cache
// cannot work as it is. It also takes the harm of first tokens that prefill made
// late, but does not claim to explain it.
func (s *scene) blameBrokenCache(f Finding, held *stretch) *lead {
	l := newLead(f, held)
	if l.Kind = Fault; !s.IsIncident {
		_, l.Harm = s.hitObjective()
	}
	if s.suffers(slowStart) && s.slow.prefillTime() >= s.slow.mean(catalog.TTFT)/2 {
		l.Harm = max(l.Harm, s.harm(held, slowness))
		l.Evidence += " " + s.describeMisses(held, slowStart)
	} else if s.IsIncident {
		return nil // It is the whole range's to report.
	}
	return l
}

// lmcacheHits returns LMCache's own hit ratio, which is NaN with too few lookups.
func (st *stretch) lmcacheHits() float64 {
	if ratio, ok := st.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups); ok && st.requests() >= enoughRequests {
		return ratio
	}
	return math.NaN()
}

// gpuHits returns the least share of prompt tokens that the GPU cache is proven to have had.
func (st *stretch) gpuHits() float64 {
	if r, ok := st.reuse(); ok && r.Tiered {
		return r.GPU.Lower
	}
	return 0
}
