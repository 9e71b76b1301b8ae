package dashboards_test

import (
	"slices"
	"testing"

	"github.com/prometheus/prometheus/model/rulefmt"

	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
)

func defaultWriter(t *testing.T, cfg *config.Config) query.Writer {
	t.Helper()
	w, err := inventory.Writer(cfg, inventory.Expected())
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// generateRecorded returns the dashboards of a configuration that read recorded series.
func generateRecorded(t *testing.T, yaml string) []grafanatest.Board {
	t.Helper()
	cfg := loadConfig(t, yaml)
	all, err := dashboards.Generate(cfg, dashboards.Recorded(defaultWriter(t, cfg)))
	if err != nil {
		t.Fatal(err)
	}
	return grafanatest.Parse(t, all)
}

// A ruleList is a query.Recorder that keeps every record.
type ruleList []rulefmt.Rule

func (l *ruleList) Record(name, _, expr string) string {
	if !slices.ContainsFunc(*l, func(r rulefmt.Rule) bool { return r.Record == name }) {
		*l = append(*l, rulefmt.Rule{Record: name, Expr: expr})
	}
	return name
}

func (*ruleList) Previous(string) string { return "" }

// recordsFor returns the rules that the dashboards of generateRecorded read.
func recordsFor(t *testing.T, yaml string) (rules ruleList) {
	t.Helper()
	cfg := loadConfig(t, yaml)
	w := defaultWriter(t, cfg)
	w.Recorder, w.ForRules = &rules, true
	dashboards.Queries(cfg, w)
	return rules
}

// checkRecorded needs a server with the records for the preset.
func (f fleet) checkRecorded(t *testing.T, g grafanatest.Grafana) {
	boards := generateRecorded(t, preset)
	checkData(t, g, boards)
	checkTruth(t, g.Choosing("model", oddModel), boards, f.odd)
	g.Read(t, boards, "", "GPUs").Want(t, "read", 6, 0)
	g.Choosing("model", oddModel).Read(t, boards, "", "GPUs").Want(t, "read", 4, 0)
	g.Choosing("exporter", "a:9835").Read(t, boards, "", "GPUs").Want(t, "read", 2, 0)
	g.Choosing("model", oddModel).Read(t, boards, "", "Replicas up").Want(t, "up", 2, 0)
	g.Read(t, boards, "", "Recording rules").Want(t, "rules", 2, 0)
	g.Read(t, generateRecorded(t, "objectives: {ttft_p95: 1s}"), "", "Recording rules").Want(t, "rules", 1, 0)
}

func TestRecordedDashboardsSayWhenTheRulesAreMissing(t *testing.T) {
	g := serve(t, func(h *history) { h.replica("a", nil) })
	g.Read(t, generateRecorded(t, ""), "", "Recording rules").Want(t, "rules", 0, 0)
}

func TestRecordedQueriesAreShort(t *testing.T) {
	const maxMedian, maxLength = 400, 1600
	var lengths []int
	for _, b := range generateRecorded(t, "") {
		for _, p := range b.Panels {
			for _, q := range p.Targets {
				lengths = append(lengths, len(q.Expr))
			}
		}
	}
	slices.Sort(lengths)
	median, longest := lengths[len(lengths)/2], slices.Max(lengths)
	if t.Logf("%d queries: the median has %d characters and the longest %d", len(lengths), median, longest); median > maxMedian || longest > maxLength {
		t.Errorf("want at most %d and %d", maxMedian, maxLength)
	}
}
