package query

import (
	"fmt"
	"slices"

	"gpubooster/internal/catalog"
)

// ShortTapCoverage is catalog.TapCoverage for a window of minutes, at whose ends
// a tap and its engine are scraped at different moments and count different requests.
const ShortTapCoverage = catalog.TapCoverage - 0.09

// Untapped returns, by ModelLabels, the models of whose traffic the taps saw
// less than a share, given as a PromQL scalar. Traffic is requests or, for an
// engine that counts none, output tokens.
func (w Writer) Untapped(read Reading, share string) string {
	of := func(s *catalog.Signal) string { return Aggregate("sum", ModelLabels, w.Series(s, read)) }
	requests, parts := of(catalog.Requests), []string{w.Series(catalog.TapServed, read), w.Series(catalog.TapExtraChoices, read)}
	if errors, finishes := of(catalog.TapErrors), of(catalog.FinishErrors); errors != "" && finishes != "" {
		// The tap's other failures never became a request that the engine counts.
		parts = append(parts, fmt.Sprintf("%s < %s or %[2]s <= %[1]s", errors, finishes))
	}
	seen := Aggregate("sum", ModelLabels, First("", parts...)) // No two parts have the same labels.
	short := shortOf(seen, share, requests)
	if byTokens := shortOf(of(catalog.TapTokens), share, of(catalog.OutputTokens)); requests == "" {
		short = byTokens
	} else if w.hasLlamaCpp() {
		short = fmt.Sprintf("(%s or %s unless %s)", short, byTokens, requests)
	}
	if replies := of(catalog.HTTPErrors); replies != "" {
		// A replica without a tap may answer only with 5xx, and so finish no request.
		short = First("", short, fmt.Sprintf("(%s - %s > (1 - %s) * %s)", replies, of(catalog.TapErrors), share, of(catalog.TapRequests)))
	}
	return short
}

// Untimed returns, by ModelLabels, the models whose taps have a sample of a
// histogram from TimedBy for less than a share of what they served.
func (w Writer) Untimed(histogram *catalog.Signal, read Reading, share string) string {
	return shortOf(Aggregate("sum", ModelLabels, w.Count(histogram, read)), share, Aggregate("sum", ModelLabels, w.Series(catalog.TapServed, read)))
}

// TimedBy returns the tap's histogram that has one sample for each request of
// which the tap knows an engine's latency. A reply that is not streamed has no
// TTFT and no gaps.
func TimedBy(latency *catalog.Signal) *catalog.Signal {
	if latency == catalog.ITL {
		return catalog.TapTTFT
	}
	return catalog.AtTap[latency]
}

// shortOf keeps the series of all for which part is absent or under a share.
func shortOf(part, share, all string) string {
	if part == "" || all == "" {
		return all
	}
	return fmt.Sprintf("(%s > 0 unless %s >= %s * %[1]s)", all, part, share)
}

// tapSeries reads the taps' series. A tap names the model that its engine names.
// llama.cpp names none, so there the target's "model" label stands in, as it does
// for the engine.
func (w Writer) tapSeries(source catalog.Source, suffix string, only Selector, read Reading) string {
	if !w.hasLlamaCpp() {
		return sourceExpr(source, suffix, slices.Concat(w.Engines, only), read)
	}
	var named string
	if len(w.Sources(catalog.OutputTokens)) > 1 {
		named = sourceExpr(source, suffix, slices.Concat(w.Engines.Except(catalog.ModelLabel, ""), only), read)
	}
	return First("job, instance", named, copyLabel(sourceExpr(source, suffix, slices.Concat(w.llamaCppScope(), only), read), "model_name", "model"))
}

func (inv *Inventory) hasLlamaCpp() bool {
	return slices.ContainsFunc(inv.Sources(catalog.OutputTokens), func(s catalog.Source) bool { return s[0].Dialect == catalog.LlamaCpp })
}

// EdgesFor is Edges for the judging of a target. A tap that no server has shown
// is taken to have an edge there, as it does when it reads the same configuration.
func (inv *Inventory) EdgesFor(target float64, histogram *catalog.Signal, models ...string) []float64 {
	edges := inv.Edges(histogram, models...)
	if i, found := slices.BinarySearch(edges, target); !found && !inv.Fitted && inv.Has(histogram) && histogram.Sources[0][0].Dialect == catalog.Tap {
		return slices.Insert(slices.Clone(edges), i, target)
	}
	return edges
}
