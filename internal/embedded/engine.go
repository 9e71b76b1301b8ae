package embedded

import (
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/promql"
)

// The query limits are Prometheus' defaults, so that a query which works here
// works after a move to a stock server.
const (
	queryTimeout     = 2 * time.Minute
	queryConcurrency = 20
	querySamples     = 50_000_000
	lookbackDelta    = 5 * time.Minute
	subqueryStep     = time.Minute
)

// newEngine returns a PromQL engine that keeps its list of running queries in dir.
func newEngine(dir string, log *slog.Logger, reg prometheus.Registerer) (*promql.Engine, error) {
	tracker, err := promql.NewActiveQueryTracker(dir, queryConcurrency, log)
	if err != nil {
		return nil, err
	}
	return promql.NewEngine(promql.EngineOpts{
		Logger:                   log,
		Reg:                      reg,
		MaxSamples:               querySamples,
		Timeout:                  queryTimeout,
		ActiveQueryTracker:       tracker,
		LookbackDelta:            lookbackDelta,
		NoStepSubqueryIntervalFn: func(int64) int64 { return subqueryStep.Milliseconds() },
		EnableAtModifier:         true,
		EnableNegativeOffset:     true,
	}), nil
}
