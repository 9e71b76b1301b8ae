package diagnose

import (
	"cmp"
	"slices"

	"gpubooster/internal/timespan"

	"github.com/prometheus/common/model"
)

// opposites are the pairs of findings whose advice pulls both ways.
var opposites = [][2]string{
	{idKVOvercommitted, idSequenceCap},
	{idPrefillBudgetSmall, idPrefillCrowdsDecode},
	{idLMCacheChunkRounding, idLMCacheSlowRetrieval},
	{idLMCacheTooSmall, idLMCacheUnused},
	{idLMCacheNeverHits, idLMCacheUnused},
	{idPoorSpeculation, idSlowDecode},
}

func (f Finding) opposes(o Finding) bool {
	return f.Is(o.Deployment) && (slices.Contains(opposites, [2]string{f.ID, o.ID}) || slices.Contains(opposites, [2]string{o.ID, f.ID}))
}

func (f Finding) spans() timespan.Spans {
	spans := make([]timespan.Span, len(f.When))
	for i, p := range f.When {
		spans[i] = timespan.Span{From: model.Time(p.Start.UnixMilli()), To: model.Time(p.End.UnixMilli())}
	}
	return timespan.Join(spans, 0)
}

func worstFirst(a, b Finding) int {
	kinds := []Kind{Fault, Note, Good}
	return cmp.Or(cmp.Compare(slices.Index(kinds, a.Kind), slices.Index(kinds, b.Kind)), cmp.Compare(b.Harm, a.Harm))
}

// Rank merges the findings of several cases into one list, worst first. An
// incident's own data is the better witness, so its findings replace those of
// the whole range that repeat or oppose them.
func Rank(findings []Finding) []Finding {
	var incidents, ranges []Finding
	for _, f := range slices.SortedStableFunc(slices.Values(findings), worstFirst) {
		if !f.InIncident {
			ranges = append(ranges, f)
		} else if i := slices.IndexFunc(incidents, f.repeats); i < 0 {
			incidents = append(incidents, f)
		} else {
			incidents[i].When, incidents[i].Harm = periodsOf(incidents[i].spans().Plus(f.spans())), incidents[i].Harm+f.Harm
			incidents[i].Replicas = blamedByEither(incidents[i].Replicas, f.Replicas)
		}
	}
	slices.SortStableFunc(incidents, worstFirst)

	var ranked []Finding
	for _, f := range slices.Concat(incidents, ranges) {
		if i := slices.IndexFunc(ranked, f.repeats); i >= 0 {
			ranked[i].absorb(f)
		} else if !slices.ContainsFunc(ranked, f.opposes) && !f.blurs(incidents) {
			ranked = append(ranked, f)
		}
	}
	slices.SortStableFunc(ranked, worstFirst)
	return ranked
}

// blamedByEither joins two lists of replicas. An empty one stands for all.
func blamedByEither(a, b []string) []string {
	if a == nil || b == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (f Finding) repeats(o Finding) bool { return f.ID == o.ID && f.Is(o.Deployment) }

// touches reports whether f held at any time in a span.
func (f Finding) touches(span timespan.Span) bool { return f.spans().Inside(span).Duration() > 0 }

// absorb takes from the whole range's duplicate of a fault the times at which it
// also held outside any incident.
func (f *Finding) absorb(whole Finding) {
	if others := slices.DeleteFunc(whole.spans(), f.touches); whole.Kind == Fault && len(others) > 0 {
		f.When, f.Harm = periodsOf(f.spans().Plus(others)), max(f.Harm, whole.Harm)
	}
}

// latencyPatterns are the findings that are read from the shape of latency alone.
var latencyPatterns = []string{
	idKVPoolSmall, idKVOvercommitted, idKVTokensCostly, idKVNoRoom, idSequenceCap, idLongPromptsBlock,
	idKVEvictsPrefixes, idSecondTierTooSmall, idLongPrompts, idPrefillBudgetSmall, idPrefillCrowdsDecode, idOutOfCapacity, idSlowDecode, idUnexplainedLatency,
}

// blurs reports whether f is the whole range's coarser reading of times that
// incidents have explained otherwise.
func (f Finding) blurs(incidents []Finding) bool {
	if f.InIncident || len(f.When) == 0 || !slices.Contains(latencyPatterns, f.ID) {
		return false
	}
	unexplained := slices.DeleteFunc(f.spans(), func(span timespan.Span) bool {
		return slices.ContainsFunc(incidents, func(o Finding) bool {
			return o.Is(f.Deployment) && slices.Contains(latencyPatterns, o.ID) && o.touches(span)
		})
	})
	return len(unexplained) == 0
}
