package query

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
)

// The labels that tell apart models, replicas and GPUs in what a Writer writes.
const (
	ModelLabels   = "namespace, model_name"
	ReplicaLabels = "namespace, model_name, job, instance"
	GPULabels     = "instance, gpu, uuid"
)

// A Writer writes signals as PromQL text, for rules and dashboards. Values are
// in base units, and a replica or GPU counts once whatever names it has. An
// expression is empty if the inventory lacks the signal, and is otherwise safe
// to use as an operand.
type Writer struct {
	*Inventory
	Scope
}

// A Reading says what to take of each series, given its selector.
type Reading func(selector string) string

// Current reads each series as it is.
func Current(selector string) string { return selector }

// Over reads each series through a function of a range, such as rate. The window
// may be a dashboard's variable.
func Over(function, window string) Reading {
	return func(selector string) string { return fmt.Sprintf("%s(%s[%s])", function, selector, window) }
}

// Series returns the series of an engine's counter or gauge. Each has a
// model_name, if its engine names one. Aggregate them before use.
func (w Writer) Series(signal *catalog.Signal, read Reading) string {
	return w.engineSeries(signal, "", nil, read)
}

// Count returns the series that count a histogram's samples.
func (w Writer) Count(histogram *catalog.Signal, read Reading) string {
	return w.engineSeries(histogram, catalog.CountSuffix, nil, read)
}

// Sum returns the series that add up a histogram's samples.
func (w Writer) Sum(histogram *catalog.Signal, read Reading) string {
	return w.engineSeries(histogram, catalog.SumSuffix, nil, read)
}

// Buckets returns a histogram's buckets at the given edges, or at all. An edge
// matches in both of its spellings, such as "1" and "1.0".
func (w Writer) Buckets(histogram *catalog.Signal, read Reading, edges ...float64) string {
	return w.engineSeries(histogram, catalog.BucketSuffix, AtEdges(edges...), read)
}

// AtEdges selects the buckets at the given edges, or all.
func AtEdges(edges ...float64) Selector {
	var patterns []string
	for _, edge := range edges {
		pattern := regexp.QuoteMeta(strconv.FormatFloat(edge, 'g', -1, 64))
		if edge == math.Trunc(edge) && !math.IsInf(edge, 0) {
			pattern += `(\.0)?`
		}
		patterns = append(patterns, pattern)
	}
	var only Selector
	if len(edges) == 1 && edges[0] != math.Trunc(edges[0]) {
		only = only.OneOf(model.BucketLabel, strconv.FormatFloat(edges[0], 'g', -1, 64))
	} else if len(edges) > 0 {
		only = only.Matching(model.BucketLabel, strings.Join(patterns, "|"))
	}
	return only
}

func (w Writer) engineSeries(signal *catalog.Signal, suffix string, only Selector, read Reading) string {
	var alternatives []string
	for _, source := range w.Sources(signal) {
		scope, dialect := w.Engines, source[0].Dialect
		nameless := dialect == catalog.HTTP || signal == catalog.CacheConfig
		switch {
		case dialect == catalog.Tap:
			return w.tapSeries(source, suffix, only, read)
		case dialect == catalog.LlamaCpp:
			scope = w.llamaCppScope()
		case nameless || dialect == catalog.LMCache:
			scope = scope.Without(catalog.IsOwnLabel)
		}
		expr := sourceExpr(source, suffix, slices.Concat(scope, only), read)
		switch {
		case nameless && w.Has(catalog.OutputTokens):
			expr = fmt.Sprintf("(%s * on (job, instance) group_left (model_name) topk by (job, instance) (1, %s))", expr, w.Replicas("10m"))
		case dialect == catalog.LlamaCpp:
			expr = copyLabel(expr, "model_name", "model")
		case dialect == catalog.LMCache:
			expr = copyLabel(expr, "model_name", "served_model_name")
		}
		alternatives = append(alternatives, expr)
	}
	return First("job, instance", alternatives...)
}

// llamaCppScope chooses models by the "model" label of their targets.
func (w Writer) llamaCppScope() Selector {
	scope := w.Engines.Without(catalog.IsOwnLabel)
	for _, m := range w.Engines {
		if m.Name == string(catalog.ModelLabel) {
			scope = scope.with(m.Type, "model", m.Value)
		}
	}
	return scope
}

// Replicas returns a 1, by ReplicaLabels, for each replica seen within the window.
func (w Writer) Replicas(window string) string {
	return Aggregate("group", ReplicaLabels, w.Series(catalog.OutputTokens, Over("last_over_time", window)))
}

// PerGPU returns a series for each GPU, by GPULabels and any further labels,
// whichever exporters report it and however many pods share it.
func (w Writer) PerGPU(signal *catalog.Signal, read Reading, keep ...model.LabelName) string {
	var alternatives []string
	for _, source := range w.Sources(signal) {
		expr := sourceExpr(source, "", w.GPUs, read)
		switch source[0].Dialect {
		case catalog.DCGM:
			expr = copyLabel(expr, "uuid", "UUID")
		case catalog.NvidiaSMI:
			expr = fmt.Sprintf(`label_replace(%s, "uuid", "GPU-$1", "uuid", "(?:GPU-)?(.+)")`, expr)
		default:
		}
		alternatives = append(alternatives, expr)
	}
	by := GPULabels
	if len(keep) > 0 {
		by += ", " + model.LabelNames(keep).String()
	}
	return Aggregate("max", by, First("uuid", alternatives...))
}

// CacheHits returns, by ReplicaLabels, the prompt tokens that came from a cache
// and those that were looked up, by the first of catalog.HitRules that each
// replica supports. Old releases count a waiting request's lookup again.
func (w Writer) CacheHits(read Reading) (hits, lookups string) {
	var allHits, allLookups []string
	for _, rule := range catalog.HitRules {
		// No release needs the rules that start from one tier, unless it has no other.
		needless := rule.Hits == catalog.GPUCachedTokens && w.Has(catalog.CachedTokens) || rule.Hits == catalog.ExternalHits && w.Has(catalog.PrefixHits)
		if needless || !w.Has(rule.Hits) || !w.Has(rule.Lookups) {
			continue
		}
		h, l := w.perReplica(rule.Hits, read), w.perReplica(rule.Lookups, read)
		if rule.Lookups == catalog.PromptTokens {
			l = fmt.Sprintf("(%s and %s)", l, h) // Every replica counts prompts, but not every one hits.
		}
		allLookups = append(allLookups, l)
		allHits = append(allHits, plusIfPresent(h, w.perReplica(rule.MoreHits, read)))
	}
	return First("", allHits...), First("", allLookups...)
}

// Errors returns, by ReplicaLabels, the requests that are known to have failed
// and all requests. A replica without a failure may have no series of the first.
func (w Writer) Errors(read Reading) (failed, all string) {
	failures := w.perReplica(catalog.FailedRequests, read)
	all = w.perReplica(catalog.HTTPRequests, read)
	if failures != "" {
		all = First("", all, fmt.Sprintf("(%s + %s)", w.perReplica(catalog.Requests, read), failures))
	}
	if all == "" {
		return "", ""
	}
	// A 5xx reply and a finish by an error may be one request, so the larger count stands.
	failed = w.perReplica(catalog.HTTPErrors, read)
	if finishes := w.perReplica(catalog.FinishErrors, read); failed != "" && finishes != "" {
		failed = Aggregate("max", ReplicaLabels, fmt.Sprintf(`%s or label_replace(%s, "seen_in", "finishes", "", "")`, failed, finishes))
	}
	return First("", failed, failures), all
}

func (w Writer) perReplica(signal *catalog.Signal, read Reading) string {
	return Aggregate("sum", ReplicaLabels, w.Series(signal, read))
}

func sourceExpr(source catalog.Source, suffix string, scope Selector, read Reading) (sum string) {
	for _, term := range source {
		selector := slices.Concat(SelectorOf(term, suffix), scope)
		expr := read(selector.String())
		if len(term.Copies) > 0 {
			expr = fmt.Sprintf("max without (%s) (%s)", model.LabelNames(term.Copies), expr)
		}
		if term.MaybePercent {
			expr = fmt.Sprintf("(%s / 100 and on (instance) max_over_time(%s[1h]) > 1 or %[1]s)", expr, selector)
		}
		if term.Scale != 1 {
			expr = fmt.Sprintf("(%s * %s)", expr, strconv.FormatFloat(term.Scale, 'f', -1, 64))
		}
		switch {
		case sum == "":
			sum = expr
		case term.Optional:
			sum = plusIfPresent(sum, expr)
		default:
			sum = fmt.Sprintf("(%s + %s)", sum, expr)
		}
	}
	return sum
}

// SelectorOf selects the series of a term whose name ends with the suffix.
func SelectorOf(term catalog.Term, suffix string) Selector {
	selector := Selector{}.Named(term.Metric + suffix)
	for _, m := range term.Where {
		selector = selector.where(m)
	}
	return selector
}

func (s Selector) where(m catalog.Match) Selector {
	kind := labels.MatchRegexp
	switch literal := regexp.QuoteMeta(m.Pattern) == m.Pattern; {
	case literal && m.Negated:
		kind = labels.MatchNotEqual
	case literal:
		kind = labels.MatchEqual
	case m.Negated:
		kind = labels.MatchNotRegexp
	}
	return s.with(kind, m.Label, m.Pattern)
}

func plusIfPresent(a, b string) string {
	if b == "" {
		return a
	}
	return fmt.Sprintf("(%s + %s or %[1]s)", a, b)
}

func copyLabel(expr, to, from string) string {
	return fmt.Sprintf(`label_replace(%s, %q, "$1", %q, "(.+)")`, expr, to, from)
}

// First takes each series from the first expression that has one with the same
// values of the labels in on, or of all labels. It skips empty expressions.
func First(on string, exprs ...string) string {
	exprs = slices.DeleteFunc(slices.Clone(exprs), func(e string) bool { return e == "" })
	switch {
	case len(exprs) < 2:
		return strings.Join(exprs, "")
	case on == "":
		return "(" + strings.Join(exprs, " or ") + ")"
	default:
		return "(" + strings.Join(exprs, " or on ("+on+") ") + ")"
	}
}

// Aggregate applies an operator such as sum to expr, unless expr is empty.
func Aggregate(operator, by, expr string) string {
	switch {
	case expr == "":
		return ""
	case by == "":
		return fmt.Sprintf("%s(%s)", operator, expr)
	default:
		return fmt.Sprintf("%s by (%s) (%s)", operator, by, expr)
	}
}
