package result

import (
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/openai"
	"gpubooster/internal/slo"
)

// IsPooling reports whether the requests were for embeddings or reranking, which generate no tokens.
func (s Scenario) IsPooling() bool { return openai.API(s.API).IsPooling() }

// CanHave reports whether a figure has a meaning for the run. ITL has none for embeddings.
func (r *Run) CanHave(f figure.Figure) bool {
	isOfOutput := slices.Contains([]*catalog.Signal{catalog.ITL, catalog.TPOT, catalog.OutputTokens}, f.Signal)
	return !isOfOutput || !r.Scenario.IsPooling()
}

// Applicable returns the objectives on figures that the run can have.
func (r *Run) Applicable(objectives []slo.Objective) []slo.Objective {
	return slices.DeleteFunc(slices.Clone(objectives), func(o slo.Objective) bool { return !r.CanHave(o.Figure) })
}
