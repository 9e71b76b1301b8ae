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
// each of its ranges anew, so the functions of ranges that do not depend on the
// steps before are worked out for all steps at once.
type stepper struct {
	*rule

	// expr is the rule's, with a made-up metric name for each of ready.
	expr  string
	ready map[string]*table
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
		ask := promrules.EngineQueryFunc(r.engine, due.view(r.view(due.rule, due.next)))
		vector, err := ask(ctx, due.expr, due.next.Add(-due.group.offset).Time())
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
	for i, call := range slices.Backward(independentCalls(expr, stage)) {
		results := &table{}
		if r.overRange(ctx, rule, call.String(), until, func(matrix promengine.Matrix) {
			for _, series := range matrix {
				results.get(series.Metric, 0).points = slices.Clone(series.Floats)
			}
		}) {
			name, at := fmt.Sprintf("__ready_%d__", i), call.PositionRange()
			s.expr, s.ready[name] = s.expr[:at.Start]+" "+name+" "+s.expr[at.End:], results
		}
	}
	return s
}

// independentCalls returns, left to right, the calls in node that are evaluated
// once a step and read only a range that no rule of the stage writes.
func independentCalls(node parser.Node, stage []*rule) (calls []*parser.Call) {
	switch n := node.(type) {
	case *parser.SubqueryExpr:
		return nil
	case *parser.Call:
		if isIndependent(n, stage) {
			return []*parser.Call{n}
		}
	}
	for _, child := range parser.Children(node) {
		calls = append(calls, independentCalls(child, stage)...)
	}
	slices.SortFunc(calls, func(a, b *parser.Call) int { return int(a.PosRange.Start - b.PosRange.Start) })
	return calls
}

func isIndependent(call *parser.Call, stage []*rule) bool {
	hasRange := false
	for _, arg := range call.Args {
		switch a := arg.(type) {
		case *parser.NumberLiteral:
		case *parser.MatrixSelector:
			matchers := a.VectorSelector.(*parser.VectorSelector).LabelMatchers
			if slices.ContainsFunc(stage, func(r *rule) bool { return r.mayWrite(matchers) }) {
				return false
			}
			hasRange = true
		default:
			return false
		}
	}
	return hasRange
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
