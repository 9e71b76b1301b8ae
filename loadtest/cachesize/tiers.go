package cachesize

import (
	"fmt"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
)

// TierSizes returns 0, for no second tier, and then the capacities in tokens that are above a least one.
// Failing any, it takes the last capacity.
func (r *Result) TierSizes(above int64) []int64 {
	sizes := []int64{0}
	for i, p := range r.Points {
		if isLastChance := i == len(r.Points)-1 && len(sizes) == 1; p.CapacityTokens > above || isLastChance {
			sizes = append(sizes, p.CapacityTokens)
		}
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

func (r *Result) tierSize(tokens int64) string {
	p := Point{CapacityTokens: tokens}
	if r.BytesPerToken > 0 {
		p.CapacityBytes = new(float64(tokens) * float64(r.BytesPerToken))
	}
	return p.size()
}

func ranged(v *forecast.Range, unit catalog.Unit) string {
	if v == nil {
		return "no data"
	}
	return fmt.Sprintf("%s (%s)", report.Quantity(v.Value, unit), report.Bounded(figure.Between(v.Low, v.Value, v.High), unit))
}

// tierAdvice names the least tier that gets nearly all of the gain in mean TTFT.
func (r *Result) tierAdvice() string {
	const worthwhile, nearlyAll = 0.05, 0.9
	none, bestGain := r.Tiers.Sizes[0].TTFTMean.Value, 0.0
	for _, t := range r.Tiers.Sizes {
		bestGain = max(bestGain, none-t.TTFTMean.Value)
	}
	for _, t := range r.Tiers.Sizes {
		if bestGain > worthwhile*none && none-t.TTFTMean.Value >= nearlyAll*bestGain {
			return fmt.Sprintf("Forecast: a second tier of %s would take the mean TTFT from %s to %s.", r.tierSize(t.Tokens),
				report.Quantity(none, catalog.Seconds), report.Quantity(t.TTFTMean.Value, catalog.Seconds))
		}
	}
	return fmt.Sprintf("Forecast: no second tier of these sizes would lower the mean TTFT by %s.", percent(worthwhile))
}

func (r *Result) tiers() []report.Block {
	table := report.Table{Columns: []report.Column{{Title: "Second tier"}}}
	for _, title := range []string{"Hit ratio", "Mean TTFT", "TTFT p95", "Tokens/s at full load", "Cost of a million"} {
		table.Columns = append(table.Columns, report.Column{Title: title, Numeric: true})
	}
	for _, t := range r.Tiers.Sizes {
		size, rate := "None", "no data"
		if t.Tokens > 0 {
			size = r.tierSize(t.Tokens)
		}
		if t.FullLoadRate != nil {
			rate = report.Number(t.FullLoadRate.Value)
		}
		table.Rows = append(table.Rows, report.Cells(size, percent(t.HitRatio.Value),
			ranged(&t.TTFTMean, catalog.Seconds), ranged(&t.TTFTP95, catalog.Seconds), rate, ranged(t.Cost, catalog.Count)))
	}
	return []report.Block{table, report.Notes{
		"A forecast, not a measurement. Each range should hold the truth nine times in ten. Check: " + r.Tiers.Check.String() + ".",
		"Sizes are for each engine. The speed of loading from the tier is assumed, not fitted, and replies are not reused.",
		"The cost is that of the GPUs at full load, over prompt and output tokens. It leaves out the tier's memory.",
	}}
}
