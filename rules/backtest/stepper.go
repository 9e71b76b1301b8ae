package backtest

import (
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	promengine "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	promrules "github.com/prometheus/prometheus/rules"
	"github.com/prometheus/prometheus/storage"
)

// A stepper evaluates a rule with one instant query a step. Such a query reads
// each of its ranges anew, and costs far more than a step of a range query, so the
// parts that do not depend on the steps before are worked out for all steps at once.
type stepper struct {
	*rule

	// expr is the rule's, with a made-up metric name for each of ready.
	expr  string
	ready map[string]*table
	// needed, unless nil, is one of ready that has a series whenever expr does.
	needed *table
}

// bySteps evaluates rules up to until as Prometheus does, all of them at one
// time before any at the next.
func (r *replay) bySteps(ctx context.Context, rules []*rule, until model.Time) {
	steppers := make([]stepper, len(rules))
	for i, rule := range rules {
		steppers[i] = r.newStepper(ctx, rule, rules, until)
	}
	for ctx.Err() == nil {
		due := steppers[0]
		for _, s := range steppers {
			if s.next < due.next {
				due = s
			}
		}
		if due.next > until {
			return
		}
		at := due.next.Add(-due.group.offset)
		if due.needed != nil && !due.needed.hasSampleAt(at) {
			due.step(ctx, nil, nil, r.askServer)
			continue
		}
		ask := promrules.EngineQueryFunc(r.engine, due.view(r.view(due.rule, due.next)))
		vector, err := ask(ctx, due.expr, at.Time())
		for i := range vector {
			vector[i].Metric = due.withConstants(vector[i].Metric)
		}
		due.step(ctx, vector, err, r.askServer)
	}
}

// newStepper prepares one of a stage's rules for its steps up to until.
func (r *replay) newStepper(ctx context.Context, rule *rule, stage []*rule, until model.Time) stepper {
	s := stepper{rule: rule, expr: rule.Expr, ready: map[string]*table{}}
	expr, err := promQL.ParseExpr(rule.Expr)
	if err != nil || rule.instantOnly || rule.next > until {
		return s
	}
	// From the end, so that the positions of the others stay true.
	for i, part := range slices.Backward(independentParts(expr, stage)) {
		results := &table{}
		if r.overRange(ctx, rule, part.String(), until, func(matrix promengine.Matrix) {
			for _, series := range matrix {
				results.get(series.Metric, 0).points = slices.Clone(series.Floats)
			}
		}) {
			name, at := fmt.Sprintf("__ready_%d__", i), part.PositionRange()
			s.expr, s.ready[name] = s.expr[:at.Start]+" "+name+" "+s.expr[at.End:], results
			if isNeededBy(expr, part) {
				s.needed = results
			}
		}
	}
	return s
}

// independentParts returns, left to right, the largest parts of node that are evaluated
// once a step and read nothing that a rule of the stage writes.
func independentParts(node parser.Node, stage []*rule) (parts []parser.Expr) {
	switch node.(type) {
	case *parser.SubqueryExpr, *parser.MatrixSelector, *parser.VectorSelector:
		return nil // A function such as timestamp or absent looks at the selector itself.
	}
	if expr, ok := node.(parser.Expr); ok && expr.Type() == parser.ValueTypeVector && isIndependent(expr, stage) {
		return []parser.Expr{expr}
	}
	if call, ok := node.(*parser.Call); ok && call.Func.Name == "absent" {
		return nil
	}
	for _, child := range parser.Children(node) {
		parts = append(parts, independentParts(child, stage)...)
	}
	slices.SortFunc(parts, func(a, b parser.Expr) int { return int(a.PositionRange().Start - b.PositionRange().Start) })
	return parts
}

func isIndependent(expr parser.Expr, stage []*rule) bool {
	return !slices.ContainsFunc(parser.ExtractSelectors(expr), func(matchers []*labels.Matcher) bool {
		return slices.ContainsFunc(stage, func(r *rule) bool { return r.mayWrite(matchers) })
	})
}

// isNeededBy reports whether expr is empty whenever a part of it is.
func isNeededBy(expr, part parser.Expr) bool {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		return expr == part || isNeededBy(e.Expr, part)
	case *parser.BinaryExpr:
		return expr == part || e.Op != parser.LOR && isNeededBy(e.LHS, part)
	default:
		return expr == part
	}
}

// view adds the results that are ready to stored. Each holds for its own step only.
func (s stepper) view(stored selectFunc) selectFunc {
	return func(hints *storage.SelectHints, matchers []*labels.Matcher) storage.SeriesSet {
		results, ok := s.ready[metricName(matchers)]
		if !ok {
			return stored(hints, matchers)
		}
		return viewOf([]*table{results}, model.Latest)(&storage.SelectHints{Start: hints.End, End: hints.End}, nil)
	}
}
