package backtest

import (
	"slices"
	"strings"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// A lack is what an expression wanted of the server and did not get.
type lack struct {
	selectors []promql.Selector
	// blind says that the expression could have no value without them.
	blind bool
}

// lackOf follows a rule down to the server's series. followed holds the rules that have
// been followed already. One that leads back to itself gives itself nothing.
func lackOf(r *rule, followed map[*rule]lack) lack {
	if _, isFollowed := followed[r]; !isFollowed {
		followed[r] = lack{blind: true}
		if expr, err := promQL.ParseExpr(r.Expr); err == nil {
			followed[r] = r.lackIn(expr, followed)
		}
	}
	return followed[r]
}

func (r *rule) lackIn(node parser.Node, followed map[*rule]lack) (all lack) {
	if vector, ok := node.(*parser.VectorSelector); ok {
		return r.lackOfInput(vector.LabelMatchers, followed)
	}
	var parts []lack
	for _, child := range parser.Children(node) {
		part := r.lackIn(child, followed)
		parts, all.blind = append(parts, part), all.blind || part.blind
	}
	if binary, ok := node.(*parser.BinaryExpr); ok {
		left, right := &parts[0], &parts[1]
		switch {
		case binary.Op == parser.LUNLESS:
			all.blind, right.selectors = left.blind, slices.DeleteFunc(right.selectors, isKnown)
		case binary.Op == parser.LOR && left.blind != right.blind:
			// Another spelling or source served. An unknown name may still be a typo.
			all.blind = false
			if right.blind {
				left = right
			}
			left.selectors = slices.DeleteFunc(left.selectors, isKnown)
		}
	}
	for _, part := range parts {
		all.selectors = append(all.selectors, part.selectors...)
	}
	return all
}

func (r *rule) lackOfInput(selector promql.Selector, followed map[*rule]lack) lack {
	i := slices.IndexFunc(r.inputs, func(in *input) bool { return in.selector.String() == selector.String() })
	if i < 0 {
		return lack{}
	}
	in := r.inputs[i]
	all, recorded := lack{blind: !in.found && (in.fetched || len(in.writers) > 0)}, false
	for _, w := range in.writers {
		part := lackOf(w, followed)
		all.blind, recorded = all.blind && part.blind, recorded || w.Record != ""
		if w.Record != "" { // Another alert reports its own.
			all.selectors = append(all.selectors, part.selectors...)
		}
	}
	if in.fetched && !in.found && !recorded && !awaitsAFailure(selector) {
		all.selectors = append(all.selectors, selector)
	}
	return all
}

// isKnown reports whether a selector names a metric of ours or of the catalog.
func isKnown(selector promql.Selector) bool {
	name := metricName(selector)
	return strings.HasPrefix(name, "booster_") || name == catalog.ProcessStart || slices.ContainsFunc(known, func(m catalog.Metric) bool { return m.Name == name })
}

var known = catalog.Metrics(slices.Concat(catalog.EngineSignals, []*catalog.Signal{catalog.CacheConfig}, catalog.GPUSignals[:], catalog.GPUDetails)...)

// awaitsAFailure reports whether a selector chooses a counter that a healthy
// server may lack, since it is born at the first failure.
func awaitsAFailure(selector promql.Selector) bool {
	lacks := func(want *labels.Matcher) bool {
		return !slices.ContainsFunc(selector, func(m *labels.Matcher) bool { return m.String() == want.String() })
	}
	for _, signal := range []*catalog.Signal{catalog.HTTPErrors, catalog.FinishErrors, catalog.FailedRequests, catalog.Preemptions, catalog.GPUXIDs} {
		for _, source := range signal.Sources {
			if term := source[0]; (term.Lazy || signal == catalog.GPUXIDs) && !slices.ContainsFunc(query.SelectorOf(term, ""), lacks) {
				return true
			}
		}
	}
	return false
}
