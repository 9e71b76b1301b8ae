package service

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/slo"
)

func newPostCounter() *prometheus.CounterVec {
	posts := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "booster_report_slack_posts_total", Help: "Scheduled summaries, by result."}, []string{"result"})
	posts.WithLabelValues("ok")
	posts.WithLabelValues("failed")
	return posts
}

// A gauge is one of the report's metrics.
type gauge struct{ name, help string }

var (
	succeeded  = gauge{"success", "Whether the last attempt at a report succeeded."}
	madeAt     = gauge{"timestamp_seconds", "When the last report was made."}
	totalScore = gauge{"fleet_score_ratio", "The score of the worst deployment."}
	modelScore = gauge{"score_ratio", "Share of its objectives that a deployment meets."}
	coverage   = gauge{"coverage_ratio", "Share of the range in which a deployment was scraped."}
	verdict    = gauge{"verdict", "1 for an objective's verdict and 0 for the others."}
	budget     = gauge{"budget_used_ratio", "Share of an error budget that is proven to be used."}
	incidents  = gauge{"incidents", "Incidents in the range."}
	finding    = gauge{"finding", "1 for each finding."}
)

// send writes a sample with a deployment's labels and further ones.
func (g gauge) send(ch chan<- prometheus.Metric, v float64, labels ...model.LabelSet) {
	all := prometheus.Labels{}
	for _, set := range labels {
		for name, value := range set {
			all[string(name)] = string(value)
		}
	}
	if m, err := prometheus.NewConstMetric(prometheus.NewDesc("booster_report_"+g.name, g.help, nil, all), prometheus.GaugeValue, v); err == nil {
		ch <- m
	}
}

// oldestScore is the age beyond which a report no longer speaks for now.
const oldestScore = 15 * time.Minute

// A collector gives the pinned report. A scrape starts the next one when it is
// due, and does not wait for it.
type collector struct{ store *store }

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	last, _ := c.store.start(c.store.pinned)
	if last.result != nil || last.err != nil {
		succeeded.send(ch, one(last.err == nil))
	}
	if last.result == nil {
		return
	}
	if madeAt.send(ch, float64(last.made.Unix())); time.Since(last.made) > oldestScore {
		return
	}
	if score := last.result.Score; score != nil {
		totalScore.send(ch, *score/100)
	}
	for _, m := range last.result.Models {
		collectModel(ch, last.result, m)
	}
}

func collectModel(ch chan<- prometheus.Metric, r *analyzer.Result, m analyzer.Model) {
	id := m.ID()
	labels := id.Series()
	if coverage.send(ch, m.Coverage, labels); m.Score != nil {
		modelScore.send(ch, *m.Score/100, labels)
	}
	for _, o := range m.Objectives {
		objective := model.LabelSet{"objective": model.LabelValue(o.Name())}
		for _, v := range []slo.Verdict{slo.Met, slo.Missed, slo.Undetermined, slo.NoData} {
			verdict.send(ch, one(v == o.Verdict), labels, objective, model.LabelSet{"verdict": model.LabelValue(v)})
		}
		if o.BudgetUsed != nil {
			budget.send(ch, o.BudgetUsed.Lower, labels, objective)
		}
	}
	var count float64
	for _, in := range r.Incidents {
		count += one(in.Is(id))
	}
	incidents.send(ch, count, labels)
	seen := map[string]bool{}
	for _, f := range r.Findings {
		if f.Is(id) && !seen[f.ID] {
			seen[f.ID] = true
			finding.send(ch, 1, labels, model.LabelSet{"id": model.LabelValue(f.ID), "kind": model.LabelValue(f.Kind)})
		}
	}
}

func one(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
