package query

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// The intervals of the rules of History. There are many more GPUs than deployments,
// and only their means are wanted.
const (
	HistoryInterval    = 5 * time.Minute
	GPUHistoryInterval = 30 * time.Minute
)

const historyWindow = "5m"

// A Record is a recording rule.
type Record struct {
	Name, Expr string
	// Interval is how often it must be evaluated: its windows then follow one
	// another with no gap or overlap.
	Interval time.Duration
}

// History returns the recording rules from which long reports are read. They
// hold a few series for each deployment and GPU, whatever the number of replicas.
func (w Writer) History() (records []Record) {
	add := func(name, expr string) {
		if expr != "" {
			records = append(records, Record{name, expr, HistoryInterval})
		}
	}
	for _, s := range catalog.EngineSignals {
		if w.IsNative(s) {
			continue // A long report then reads the engines' own series.
		}
		switch s.Kind {
		case catalog.Counter:
			add(s.Recorded(catalog.Increase), w.PerDeployment(w.Series(s, growth(s))))
		case catalog.Histogram:
			add(s.Recorded(catalog.BucketIncrease), promql.Sum(w.ByDeployment().With(model.BucketLabel), w.Buckets(s, growth(s))))
			add(s.Recorded(catalog.SumIncrease), w.PerDeployment(w.Sum(s, growth(s))))
		default:
			add(s.Recorded(catalog.SampleSum), w.PerDeployment(w.Series(s, promql.Over("sum_over_time", historyWindow))))
			add(s.Recorded(catalog.SampleCount), w.PerDeployment(w.Series(s, promql.Over("count_over_time", historyWindow))))
			add(s.Recorded(catalog.SampleMax), promql.Max(w.ByDeployment(), w.Series(s, promql.Over("max_over_time", historyWindow))))
		}
	}
	for _, s := range catalog.GPUSignals {
		if expr := w.PerGPU(s, promql.Over("avg_over_time", "30m")); expr != "" {
			records = append(records, Record{s.Recorded(catalog.SampleMean), expr, GPUHistoryInterval})
		}
	}
	return records
}

// growth subtracts two readings, which counts whole events and each once. They
// lie a little in the past, so that no scrape is still on its way. Across a
// restart only increase() can tell, and it loses the first value of a series.
// For failures that value can be a whole outage, so it counts if the target had
// answered without the series.
func growth(s *catalog.Signal) promql.Reading {
	return func(x string) string {
		now, before := x+" offset 30s", x+" offset 5m30s"
		expr := fmt.Sprintf("%s - %s >= 0 or ", now, before)
		if s == catalog.HTTPErrors || s == catalog.HTTPRequests || s == catalog.FailedRequests {
			expr += fmt.Sprintf("(%s unless %s) and on (job, instance) %s offset 5m30s == 1 or ", now, before, catalog.Up)
		}
		return fmt.Sprintf("(%sincrease(%s[%s] offset 30s))", expr, x, historyWindow)
	}
}
