// Package query writes the catalog's signals as PromQL, in the names and labels that a server has.
package query

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// A Writer writes signals as PromQL. Values are in base units, and a replica or GPU counts
// once, whatever names it has and however many jobs scrape it. An expression is empty if
// the inventory lacks the signal.
type Writer struct {
	*Inventory
	Scope
	// ScalingToZero lists the deployments that the configuration allows to have no pods.
	ScalingToZero []deployment.Choice
	// Recorder, unless nil, may put a recorded series in place of an expression.
	Recorder Recorder
	// ForRules says that expressions read only the last minutes, and so can take labels from a recorded series.
	ForRules bool
}

// A Recorder turns expressions into recording rules, or finds those that exist.
type Recorder interface {
	// Record returns what to write in place of expr.
	Record(name, comment, expr string) string
	// Previous returns what a rule reads to see its own last result, or "".
	Previous(name string) string
}

// Record gives a name to an expression that several others read.
func (w Writer) Record(name, comment, expr string) string {
	if w.Recorder == nil || expr == "" {
		return expr
	}
	return w.Recorder.Record(name, comment, expr)
}

func (w Writer) previous(name string) string {
	if w.Recorder == nil {
		return ""
	}
	return w.Recorder.Previous(name)
}

// Series returns the series of an engine's counter or gauge. Each has a model_name, if
// its engine names one. Aggregate them before use.
func (w Writer) Series(signal *catalog.Signal, read promql.Reading) string {
	return w.engineSeries(signal, func(term catalog.Term, scope promql.Selector) string {
		return w.withoutCopies(term, read(SelectorOf(term, "").And(scope).String()))
	})
}

// Count returns the series that count a histogram's samples.
func (w Writer) Count(histogram *catalog.Signal, read promql.Reading) string {
	return w.histogramSeries(histogram, read, catalog.CountSuffix, nil, "histogram_count(%s)")
}

// Sum returns the series that add up a histogram's samples.
func (w Writer) Sum(histogram *catalog.Signal, read promql.Reading) string {
	return w.histogramSeries(histogram, read, catalog.SumSuffix, nil, "histogram_sum(%s)")
}

// Buckets returns a classic histogram's buckets at the given edges or at all, or a native histogram itself.
func (w Writer) Buckets(histogram *catalog.Signal, read promql.Reading, edges ...float64) string {
	return w.histogramSeries(histogram, read, catalog.BucketSuffix, AtEdges(edges...), "%s")
}

// Through returns the series that count a histogram's samples up to an edge. Of several edges each
// replica gives the one that an aggregation picks: the lowest with "min", or the highest with "max".
func (w Writer) Through(histogram *catalog.Signal, read promql.Reading, pick string, edges ...float64) string {
	native := "(histogram_fraction(-Inf, " + promql.Number(edges[0]) + ", %s) * histogram_count(%[1]s) >= 0)"
	return promql.Format("%s without (le) (%s)", pick, w.histogramSeries(histogram, read, catalog.BucketSuffix, AtEdges(edges...), native))
}

// AtEdges selects the buckets at the given edges, or all. An edge matches in both of its
// spellings, such as "1" and "1.0".
func AtEdges(edges ...float64) promql.Selector {
	var texts []string
	for _, edge := range edges {
		text := strconv.FormatFloat(edge, 'g', -1, 64)
		if texts = append(texts, text); edge == math.Trunc(edge) && !math.IsInf(edge, 0) {
			texts = append(texts, text+".0")
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return promql.Selector{}.OneOf(model.BucketLabel, texts...)
}

// IsNative reports whether a histogram exists in native form alone.
func (inv *Inventory) IsNative(histogram *catalog.Signal) bool {
	return slices.ContainsFunc(inv.Sources(histogram), func(s catalog.Source) bool { return inv.Native[s[0].Metric] })
}

// histogramSeries reads a classic histogram's series with a suffix, or a native one through a format.
func (w Writer) histogramSeries(histogram *catalog.Signal, read promql.Reading, suffix string, only promql.Selector, native string) string {
	return w.engineSeries(histogram, func(term catalog.Term, scope promql.Selector) string {
		if !w.Native[term.Metric] {
			return w.withoutCopies(term, read(SelectorOf(term, suffix).And(scope).And(only).String()))
		}
		series := read(SelectorOf(term, "").And(scope).String())
		if native == "%s" {
			return series // max does not apply to histograms, and copies change no percentile.
		}
		return w.withoutCopies(term, promql.Format(native, series))
	})
}

// withoutCopies keeps one of the series that repeat a reading.
func (w Writer) withoutCopies(term catalog.Term, series string) string {
	copies := slices.DeleteFunc(slices.Clone(w.CopyLabels), func(name model.LabelName) bool { return SelectorOf(term, "").Mentions(name) })
	if copies = copies.With(w.seen(term.Copies)...); len(copies) == 0 {
		return series
	}
	return promql.Format("max without %s (%s)", copies.String(), series)
}

// A termWriter writes the series of one metric within a scope.
type termWriter func(term catalog.Term, scope promql.Selector) string

// engineSeries takes each replica's series from the first source that it has.
func (w Writer) engineSeries(signal *catalog.Signal, write termWriter) string {
	var alternatives []string
	for _, source := range w.Sources(signal) {
		within := func(scope promql.Selector) string {
			return sumOfTerms(source, func(term catalog.Term) string { return write(term, scope) })
		}
		var expr string
		switch dialect := source[0].Dialect; {
		case signal == catalog.HTTPRequests || signal == catalog.HTTPErrors || signal == catalog.CacheConfig:
			expr = w.withModel(within(w.Targets()))
		case dialect == catalog.LMCache:
			expr = promql.CopyLabel(within(w.Targets()), catalog.ModelLabel, "served_model_name")
		case dialect == catalog.LlamaCpp:
			expr = promql.CopyLabel(within(w.llamaCppScope()), catalog.ModelLabel, "model")
		case dialect == catalog.Tap && w.HasFrom(catalog.LlamaCpp, catalog.OutputTokens):
			// A tap names the model that its engine names, and llama.cpp names none.
			named := within(w.Engines.Matching(catalog.ModelLabel, ".+"))
			expr = promql.First(w.OnTarget(), named, promql.CopyLabel(within(w.llamaCppScope()), catalog.ModelLabel, "model"))
		default:
			expr = within(w.Engines)
		}
		alternatives = append(alternatives, expr)
	}
	return promql.First(w.OnTarget(), alternatives...)
}

// withModel gives series that name no model the one that their target serves.
func (w Writer) withModel(series string) string {
	on, models := w.OnTarget().String(), w.targets()
	if models == "" {
		return series
	}
	return promql.Format("(%s * on %s group_left (model_name) %s)", series, on, models)
}

// llamaCppScope chooses models by the "model" label of their targets.
func (w Writer) llamaCppScope() promql.Selector {
	scope := w.Targets()
	for _, m := range w.Engines {
		if m.Name == string(catalog.ModelLabel) {
			scope = scope.With(m.Type, "model", m.Value)
		}
	}
	return scope
}

// sumOfTerms adds up the terms of a source, each in base units.
func sumOfTerms(source catalog.Source, write func(catalog.Term) string) (sum string) {
	for _, term := range source {
		expr := write(term)
		if term.Scale != 1 {
			expr = fmt.Sprintf("(%s * %s)", expr, strconv.FormatFloat(term.Scale, 'f', -1, 64))
		}
		switch {
		case sum == "":
			sum = expr
		case term.Optional:
			sum = fmt.Sprintf("(%s + %s or %[1]s)", sum, expr)
		default:
			sum = fmt.Sprintf("(%s + %s)", sum, expr)
		}
	}
	return sum
}

// SelectorOf selects the series of a term whose name ends with the suffix.
func SelectorOf(term catalog.Term, suffix string) promql.Selector {
	selector := promql.Metric(term.Metric + suffix)
	for _, m := range term.Where {
		kind := labels.MatchRegexp
		switch isLiteral := regexp.QuoteMeta(m.Pattern) == m.Pattern; {
		case isLiteral && m.Negated:
			kind = labels.MatchNotEqual
		case isLiteral:
			kind = labels.MatchEqual
		case m.Negated:
			kind = labels.MatchNotRegexp
		}
		selector = selector.With(kind, m.Label, m.Pattern)
	}
	return selector
}
