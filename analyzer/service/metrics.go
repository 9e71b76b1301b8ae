package service

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("booster_report_"+name, help, labels, nil)
}

const modelLabel = string(catalog.ModelLabel)

var (
	succeeded  = describe("success", "Whether the last attempt at a report succeeded.")
	madeAt     = describe("timestamp_seconds", "When the last report was made.")
	totalScore = describe("fleet_score_ratio", "Share of the objectives that all models together meet.")
	modelScore = describe("score_ratio", "Share of its objectives that a model meets.", modelLabel)
	coverage   = describe("coverage_ratio", "Share of the range in which a model was scraped.", modelLabel)
	verdict    = describe("verdict", "1 for an objective's verdict and 0 for the others.", modelLabel, "objective", "verdict")
	budget     = describe("budget_used_ratio", "Share of an error budget that is proven to be used.", modelLabel, "objective")
	incidents  = describe("incidents", "Incidents in the range.", modelLabel)
	finding    = describe("finding", "1 for each finding.", modelLabel, "id", "kind")
)

func newPostCounter() *prometheus.CounterVec {
	posts := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "booster_report_slack_posts_total", Help: "Scheduled summaries, by result."}, []string{"result"})
	posts.WithLabelValues("ok")
	posts.WithLabelValues("failed")
	return posts
}

// oldestScore is the age beyond which a report no longer speaks for now.
const oldestScore = 15 * time.Minute

// A collector gives the pinned report. A scrape starts the next one when it is
// due, and does not wait for it.
type collector struct{ store *store }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, v float64, labels ...string) {
		if m, err := prometheus.NewConstMetric(d, prometheus.GaugeValue, v, labels...); err == nil {
			ch <- m
		}
	}
	last, _ := c.store.start(c.store.pinned)
	if last.result != nil || last.err != nil {
		gauge(succeeded, one(last.err == nil))
	}
	if last.result == nil {
		return
	}
	if gauge(madeAt, float64(last.made.Unix())); time.Since(last.made) > oldestScore {
		return
	}
	if score := last.result.Score; score != nil {
		gauge(totalScore, *score/100)
	}
	for _, m := range last.result.Models {
		collectModel(gauge, last.result, m)
	}
}

func collectModel(gauge func(*prometheus.Desc, float64, ...string), r *analyzer.Result, m analyzer.Model) {
	if gauge(coverage, m.Coverage, m.Name); m.Score != nil {
		gauge(modelScore, *m.Score/100, m.Name)
	}
	for _, o := range m.Objectives {
		for _, v := range []slo.Verdict{slo.Met, slo.Missed, slo.Undetermined, slo.NoData} {
			gauge(verdict, one(v == o.Verdict), m.Name, o.Name(), string(v))
		}
		if o.BudgetUsed != nil {
			gauge(budget, o.BudgetUsed.Lower, m.Name, o.Name())
		}
	}
	var count float64
	for _, in := range r.Incidents {
		count += one(in.Model == m.Name)
	}
	gauge(incidents, count, m.Name)
	seen := map[string]diagnose.Kind{}
	for _, f := range r.Findings {
		if f.Model == m.Name && seen[f.ID] == "" {
			seen[f.ID] = f.Kind
			gauge(finding, 1, m.Name, f.ID, string(f.Kind))
		}
	}
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
