package diagnose

import (
	"fmt"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// serviceMet lists the service objectives that the data proves to be met.
func serviceMet(s *scene) *lead {
	var met []string
	for _, o := range s.Objectives {
		if !o.Figure.IsService() {
			continue
		}
		if value, absent := s.Figure(o.Figure); absent == "" && o.Judge(value) == slo.Met {
			met = append(met, describeObjective(o, value))
		}
	}
	if len(met) == 0 || !(s.all.requests() >= enoughRequests) {
		return nil
	}
	return newLead(Finding{ID: "service_met", Kind: Good, Title: report.Plural(len(met), "service objective") + " held over the range", Evidence: strings.Join(met, " ")}, s.all)
}

// cacheEffective finds caches that supply most prompt tokens.
func cacheEffective(s *scene) *lead {
	r, ok := s.all.reuse()
	if _, shortfall := s.hitObjective(); !ok || shortfall > 0 || r.Hit.Lower < lowHits {
		return nil
	}
	evidence := fmt.Sprintf("Of %s prompt tokens, %s were cached", whole(r.Tokens), report.Bounded(r.Hit, catalog.Ratio))
	if r.Tiered && r.External.Lower >= 0.01 {
		evidence += "; the external tier supplied " + report.Bounded(r.External, catalog.Ratio)
	}
	return newLead(Finding{ID: "cache_effective", Kind: Good, Title: "The caches save most of the prefill", Evidence: evidence + "."}, s.all)
}

// kvHeadroom finds a KV cache that never held a request up.
func kvHeadroom(s *scene) *lead {
	st := s.all
	kv := kvOf(&st.Tally)
	hadRoom, preemptedNone := kv != 0 && kv < fullKV, st.Has(catalog.Preemptions) && st.Counters[catalog.Preemptions] == 0
	if !hadRoom || !preemptedNone {
		return nil
	}
	return newLead(Finding{
		ID: "kv_headroom", Kind: Good, Title: "The KV cache had room throughout",
		Evidence: "Its use peaked at " + percent(kvOf(&st.Tally)) + ", and no request was preempted.",
	}, st)
}
