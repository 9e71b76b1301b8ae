package embeddedtest

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
)

// Record adds to the blocks in dir what recording rules would have stored at each minute of a range.
// Each rule runs over the whole range at once, so it sees the rules before it and not itself.
func Record(tb testing.TB, dir string, rules []rulefmt.Rule, from, to time.Time) {
	tb.Helper()
	check := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatalf("record: %v", err)
		}
	}
	open := func(dir string) *tsdb.DB {
		opts := tsdb.DefaultOptions()
		opts.WALSegmentSize, opts.RetentionDuration = -1, 0
		opts.MinBlockDuration = 4 * to.Sub(from).Milliseconds() // The head refuses samples over half of this behind its newest.
		db, err := tsdb.Open(dir, nil, nil, opts, nil)
		check(err)
		db.DisableCompactions()
		return db
	}
	scraped, recorded := open(dir), open(tb.TempDir())
	both := storage.NewFanout(promslog.NewNopLogger(), recorded, scraped)
	engine := promql.NewEngine(promql.EngineOpts{MaxSamples: 1e7, Timeout: time.Hour})
	for _, rule := range rules {
		q, err := engine.NewRangeQuery(tb.Context(), both, nil, rule.Expr, from, to, time.Minute)
		check(err)
		matrix, err := q.Exec(tb.Context()).Matrix()
		check(err)
		app := recorded.Appender(tb.Context())
		for _, series := range matrix {
			b := labels.NewBuilder(series.Metric).Set("__name__", rule.Record)
			for name, v := range rule.Labels {
				b.Set(name, v)
			}
			check(appendWithStaleMarkers(app, b.Labels(), series.Floats, to))
		}
		check(app.Commit())
		q.Close()
	}
	check(errors.Join(scraped.Close(), recorded.Snapshot(dir, true), recorded.Close()))
}

// appendWithStaleMarkers ends each run of minutes as a rule does when its result goes.
func appendWithStaleMarkers(app storage.Appender, series labels.Labels, points []promql.FPoint, to time.Time) error {
	var errs []error
	for i, p := range points {
		_, err := app.Append(0, series, p.T, p.F)
		errs = append(errs, err)
		next := p.T + time.Minute.Milliseconds()
		if goesOn := i+1 < len(points) && points[i+1].T == next; !goesOn && next <= to.UnixMilli() {
			_, err = app.Append(0, series, next, math.Float64frombits(value.StaleNaN))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
