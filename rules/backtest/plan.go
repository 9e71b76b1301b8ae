package backtest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/timespan"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	promengine "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/storage"
)

// memoryWarmUp is added to the warm-up of a rule whose state may date from any
// time: one that reads its own output, or an alert with keep_firing_for, which a
// condition that comes and goes can keep firing. No length is sure to be enough.
const memoryWarmUp = time.Hour

// A plan says which rules are evaluated, in what order and from when.
type plan struct {
	// alerts are in the files' order.
	alerts []*rule
	// rules are the alerts and the rules that they depend on, in the order in
	// which they run at any one time.
	rules []*rule
	// stages divide rules. None reads from a later one.
	stages []stage
	// written holds the metric names of which the server's copies are ignored.
	written map[string]bool
}

// A stage is one rule, or rules that must take each step together because one
// of them must not yet see what another writes.
type stage struct {
	rules    []*rule
	stepwise bool
}

func newPlan(ctx context.Context, engine *promengine.Engine, rules *Rules, span timespan.Span) (*plan, error) {
	p := &plan{written: map[string]bool{}}
	for _, name := range alertSeries {
		p.written[name] = true
	}
	all := compile(rules)
	for _, r := range all {
		if r.Record != "" {
			p.written[r.Record] = true
		} else {
			p.alerts = append(p.alerts, r)
		}
	}
	if len(p.alerts) == 0 {
		return nil, errors.New("there is no alert to replay, only recording rules; add the file with the alerts")
	}
	var errs []error
	needed := dependenciesFirst(p.alerts, func(r *rule) []*rule {
		errs = append(errs, r.findInputs(ctx, engine, span.To))
		p.link(r, all)
		return r.writers()
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	p.order(needed)
	p.divide()
	return p, warmUp(needed, span)
}

func compile(rules *Rules) (all []*rule) {
	for _, file := range rules.Files {
		for _, spec := range file.Groups {
			g := &group{interval: rules.interval(), limit: spec.Limit}
			if spec.Interval != 0 {
				g.interval = time.Duration(spec.Interval)
			}
			if spec.QueryOffset != nil {
				g.offset = time.Duration(*spec.QueryOffset)
			}
			for _, r := range spec.Rules {
				g.rules = append(g.rules, newRule(g, spec.Labels, r))
			}
			all = append(all, g.rules...)
		}
	}
	return all
}

// dependenciesFirst returns roots and all that they need, each after its own
// needs except in a cycle. It calls needs once for each.
func dependenciesFirst[T comparable](roots []T, needs func(T) []T) (order []T) {
	seen := map[T]bool{}
	var visit func([]T)
	visit = func(nodes []T) {
		for _, n := range nodes {
			if !seen[n] {
				seen[n] = true
				visit(needs(n))
				order = append(order, n)
			}
		}
	}
	visit(roots)
	return order
}

// findInputs learns what r reads by watching the engine evaluate it on no data.
func (r *rule) findInputs(ctx context.Context, engine *promengine.Engine, at model.Time) error {
	watcher := selectFunc(func(hints *storage.SelectHints, matchers []*labels.Matcher) storage.SeriesSet {
		r.inputs = append(r.inputs, &input{selector: matchers, reach: max(at.Sub(model.Time(hints.Start)), 0)})
		r.instantOnly = r.instantOnly || model.Time(hints.End) > at // The future is not there yet.
		return storage.EmptySeriesSet()
	})
	q, err := engine.NewInstantQuery(ctx, watcher, nil, r.Expr, at.Time())
	if err != nil {
		return fmt.Errorf("rule %s: %w", r.name(), err)
	}
	defer q.Close()
	parser.Inspect(q.Statement().(*parser.EvalStmt).Expr, func(node parser.Node, _ []parser.Node) error {
		r.instantOnly = r.instantOnly || dependsOnRange(node)
		return nil
	})
	q.Exec(ctx) // An error will come again in the replay, which reports it.
	return ctx.Err()
}

// dependsOnRange reports whether a node may read the start, end or step of its query.
func dependsOnRange(node parser.Node) bool {
	switch n := node.(type) {
	case *parser.VectorSelector:
		return n.Timestamp != nil || n.OriginalOffsetExpr != nil
	case *parser.MatrixSelector:
		return n.RangeExpr != nil
	case *parser.SubqueryExpr:
		return n.Timestamp != nil || n.OriginalOffsetExpr != nil || n.RangeExpr != nil || n.StepExpr != nil
	default:
		return false
	}
}

// link finds where each input of r comes from.
func (p *plan) link(r *rule, all []*rule) {
	for _, in := range r.inputs {
		in.fetched = !p.written[metricName(in.selector)]
		for _, w := range all {
			if !w.mayWrite(in.selector) {
				continue
			}
			in.writers = append(in.writers, w)
			if w.output == nil {
				w.output = &output{}
			}
			w.output.reach = max(w.output.reach, in.reach+r.group.offset)
		}
	}
}

// order keeps the order within each group. Prometheus has none between groups,
// so those that write come before those that read.
func (p *plan) order(needed []*rule) {
	isNeeded := map[*rule]bool{}
	var groups []*group
	for _, r := range needed {
		isNeeded[r], groups = true, append(groups, r.group)
	}
	groups = dependenciesFirst(groups, func(g *group) (needs []*group) {
		for _, r := range g.rules {
			for _, w := range r.writers() {
				needs = append(needs, w.group)
			}
		}
		return needs
	})
	for _, g := range groups {
		for _, r := range g.rules {
			if isNeeded[r] {
				p.rules = append(p.rules, r)
			}
		}
	}
}

// divide cuts the rules into stages.
func (p *plan) divide() {
	// together[i] is the last rule that must take its steps with rule i, or -1.
	together := slices.Repeat([]int{-1}, len(p.rules))
	for i, r := range p.rules {
		for _, w := range r.writers() {
			// A sample is stamped before it is written if its group has a query_offset.
			late := w.group.offset > r.group.offset || w.group.offset > 0 && r.instantOnly
			if j := slices.Index(p.rules, w); j >= i || late {
				together[min(i, j)] = max(together[min(i, j)], i, j)
			}
		}
	}
	for first := 0; first < len(p.rules); {
		last := first
		for i := first; i <= last; i++ {
			last = max(last, together[i])
		}
		p.stages = append(p.stages, stage{p.rules[first : last+1], together[first] >= 0 || p.rules[first].instantOnly})
		first = last + 1
	}
}

// warmUp starts each rule early enough that every alert is in its true state at
// the start of span. Each rule of needed comes after those that it reads.
func warmUp(needed []*rule, span timespan.Span) error {
	for i, r := range slices.Backward(needed) {
		start := r.next
		if r.Alert != "" {
			start = min(start, span.From).Add(-time.Duration(r.For) - 2*r.group.interval)
		}
		if r.KeepFiringFor > 0 || slices.Contains(dependenciesFirst(r.writers(), (*rule).writers), r) {
			start = start.Add(-time.Duration(r.KeepFiringFor) - memoryWarmUp)
		}
		if span.To.Sub(start)/r.group.interval > maxEvaluations {
			return fmt.Errorf("rule %s would run over %d million times; shorten --range, or lengthen its group's interval", r.name(), maxEvaluations/1_000_000)
		}
		r.startAt(start)
		for _, in := range r.inputs {
			if in.reach > maxWarmUp || r.oldest(in) < span.From.Add(-maxWarmUp) {
				return fmt.Errorf("rule %s reads history from over %s before the range; shorten its ranges and offsets", r.name(), model.Duration(maxWarmUp))
			}
			for _, w := range in.writers {
				if slices.Contains(needed[:i], w) {
					w.next = min(w.next, r.oldest(in))
				}
			}
		}
	}
	return nil
}

// oldest returns the time before which the next evaluation reads nothing of in.
func (r *rule) oldest(in *input) model.Time { return r.next.Add(-r.group.offset - in.reach) }

// start returns the time of the oldest sample that any rule reads.
func (p *plan) start() model.Time {
	start := model.Latest
	for _, r := range p.rules {
		start = min(start, r.next)
		for _, in := range r.inputs {
			start = min(start, r.oldest(in))
		}
	}
	return start
}

// notBefore keeps every rule from being evaluated before t.
func (p *plan) notBefore(t model.Time) {
	for _, r := range p.rules {
		r.startAt(max(r.next, t))
	}
}
