package backtest

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"gpubooster/internal/promapi"

	"github.com/prometheus/common/model"
	promengine "github.com/prometheus/prometheus/promql"
	"golang.org/x/sync/errgroup"
)

// A replay evaluates rules on the part of history that is in memory.
type replay struct {
	client  *promapi.Client
	engine  *promengine.Engine
	history history
}

// advance does every evaluation up to until. Stages run side by side, each once
// those that it reads are done.
func (r *replay) advance(ctx context.Context, p *plan, until model.Time) error {
	finished := make(map[*rule]chan struct{}, len(p.rules))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, s := range p.stages {
		var awaited []chan struct{}
		for _, rule := range s.rules {
			for _, w := range rule.writers() {
				if earlier, ok := finished[w]; ok {
					awaited = append(awaited, earlier)
				}
			}
		}
		done := make(chan struct{})
		for _, rule := range s.rules {
			finished[rule] = done
		}
		group.Go(func() error {
			defer close(done)
			for _, earlier := range awaited {
				<-earlier
			}
			// A query that fails at one step fails as a range, and is then tried by steps.
			if s.stepwise || !r.byRange(ctx, s.rules[0], until) {
				r.bySteps(ctx, s.rules, until)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, alert := range p.alerts {
		if len(alert.ended) > maxFirings {
			return fmt.Errorf("%s fires over %d times; shorten --range", alert.Alert, maxFirings)
		}
	}
	return nil
}

// byRange evaluates a rule up to until with one query, and reports whether it could.
func (r *replay) byRange(ctx context.Context, rule *rule, until model.Time) bool {
	return rule.next > until || r.overRange(ctx, rule, rule.Expr, until, func(matrix promengine.Matrix) {
		for i := range matrix {
			matrix[i].Metric = rule.withConstants(matrix[i].Metric)
		}
		var vector promengine.Vector
		for taken := make([]int, len(matrix)); rule.next <= until && ctx.Err() == nil; vector = vector[:0] {
			t := int64(rule.next.Add(-rule.group.offset))
			for i, s := range matrix {
				if n := taken[i]; n < len(s.Floats) && s.Floats[n].T == t {
					vector = append(vector, promengine.Sample{Metric: s.Metric, T: t, F: s.Floats[n].F})
					taken[i]++
				}
			}
			rule.step(ctx, vector, nil, r.askServer)
		}
	})
}

// overRange evaluates expr at a rule's steps up to until, and reports whether it
// could. The result is valid only during use.
func (r *replay) overRange(ctx context.Context, rule *rule, expr string, until model.Time, use func(promengine.Matrix)) bool {
	g := rule.group
	q, err := r.engine.NewRangeQuery(ctx, r.view(rule, until), nil, expr, rule.next.Add(-g.offset).Time(), until.Add(-g.offset).Time(), g.interval)
	if err != nil {
		return false
	}
	defer q.Close()
	matrix, err := q.Exec(ctx).Matrix()
	if err == nil {
		use(matrix)
	}
	return err == nil
}

// view returns the series that a rule can read, as they are at now.
func (r *replay) view(rule *rule, now model.Time) selectFunc {
	tables := []*table{&r.history.table}
	for _, w := range rule.writers() {
		tables = append(tables, &w.output.table)
	}
	return viewOf(tables, now)
}

// askServer answers the queries in label templates, which no plan can foresee.
func (r *replay) askServer(ctx context.Context, text string, t time.Time) (promengine.Vector, error) {
	expr, err := promQL.ParseExpr(text)
	if err != nil {
		return nil, err
	}
	found, err := r.client.Instant(ctx, expr.String(), model.TimeFromUnixNano(t.UnixNano()))
	vector := make(promengine.Vector, len(found))
	for i, s := range found {
		vector[i] = promengine.Sample{Metric: toLabels(s.Labels), T: t.UnixMilli(), F: s.Points[0].V}
	}
	return vector, err
}

// forget notes which inputs have had series, drops the samples that no
// evaluation after t can read, and returns how many are left.
func (r *replay) forget(p *plan, t model.Time) (held int) {
	for _, rule := range p.rules {
		for _, in := range rule.inputs {
			in.found = in.found || len(r.history.matching(in.selector)) > 0
		}
		if rule.output != nil {
			held += rule.output.forget(t)
		}
	}
	return held + r.history.forget(t)
}
