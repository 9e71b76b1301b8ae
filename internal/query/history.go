package query

import (
	"fmt"
	"time"

	"gpubooster/internal/catalog"
)

// HistoryInterval is how often the rules of History must be evaluated: their
// windows then follow one another with no gap or overlap.
const HistoryInterval = 5 * time.Minute

const historyWindow = "5m"

// A Record is a recording rule.
type Record struct{ Name, Expr string }

// History returns the recording rules from which long reports are read. They
// hold a few series for each model and GPU, whatever the number of replicas.
func (w Writer) History() (records []Record) {
	add := func(name, expr string) {
		if expr != "" {
			records = append(records, Record{name, expr})
		}
	}
	for _, s := range catalog.EngineSignals {
		switch s.Kind {
		case catalog.Counter:
			add(s.Recorded(catalog.Increase), Aggregate("sum", ModelLabels, w.Series(s, w.growth(s))))
		case catalog.Histogram:
			add(s.Recorded(catalog.BucketIncrease), Aggregate("sum", ModelLabels+", le", w.Buckets(s, Over("increase", historyWindow))))
			add(s.Recorded(catalog.SumIncrease), Aggregate("sum", ModelLabels, w.Sum(s, Over("increase", historyWindow))))
		default:
			add(s.Recorded(catalog.SampleSum), Aggregate("sum", ModelLabels, w.Series(s, Over("sum_over_time", historyWindow))))
			add(s.Recorded(catalog.SampleCount), Aggregate("sum", ModelLabels, w.Series(s, Over("count_over_time", historyWindow))))
			add(s.Recorded(catalog.SampleMax), Aggregate("max", ModelLabels, w.Series(s, Over("max_over_time", historyWindow))))
		}
	}
	for _, s := range catalog.GPUSignals {
		add(s.Recorded(catalog.SampleMean), w.PerGPU(s, Over("avg_over_time", historyWindow)))
	}
	return records
}

// growth is increase(), which loses the first value of a series. For failures
// that value can be a whole outage, so it counts if the target had answered
// without the series.
func (w Writer) growth(s *catalog.Signal) Reading {
	if s != catalog.HTTPErrors && s != catalog.HTTPRequests && s != catalog.FailedRequests {
		return Over("increase", historyWindow)
	}
	return func(x string) string {
		return fmt.Sprintf("((%s unless %[1]s offset %s) and on (job, instance) %s offset %[2]s == 1 or increase(%[1]s[%[2]s]))", x, historyWindow, catalog.Up)
	}
}
