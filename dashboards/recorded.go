package dashboards

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// Recorded returns a writer for dashboards that read the series of our recording rules.
// Those rules must have been written with [Queries], for the same configuration and inventory.
func Recorded(w query.Writer) query.Writer {
	w.Recorder = recordedSeries{}
	return w
}

// recordedSeries reads records in place of their expressions, and applies the variables to them.
type recordedSeries struct{ deployments, replicas, gpus promql.Selector }

// Record implements query.Recorder. The first part of a record's name says which labels it has.
func (r recordedSeries) Record(name, _, _ string) string {
	var chosen promql.Selector
	switch level, _, _ := strings.Cut(name, ":"); {
	case level == "deployment" || name == query.GPUOwnersRecord:
		chosen = r.deployments
	case level == "replica" || level == "engine":
		chosen = r.deployments.And(r.replicas)
	case level == "gpu":
		chosen = r.gpus
	}
	return chosen.Named(name).String()
}

// Previous implements query.Recorder.
func (recordedSeries) Previous(string) string { return "" }

// Queries returns every panel's query with no variable that chooses series. The
// recorder of w thereby learns each record that the dashboards of [Recorded] read.
func Queries(cfg *config.Config, w query.Writer) (queries []string) {
	f := newFleet(cfg, w)
	f.hasNoVariables = true
	for _, p := range f.pages() {
		for _, r := range append(p.rows, newRow("", p.status...)) {
			for _, panel := range r.panels {
				for _, s := range panel.series {
					queries = append(queries, s.expr)
				}
			}
		}
	}
	return queries
}

// The rules record one series whose label tells them from those of other objectives, metrics or releases.
const (
	markerRecord                  = "fleet:booster_dashboard_rules:info"
	checksumLabel model.LabelName = "checksum"
)

// checksum is that of the raw queries, which define every record.
func checksum(cfg *config.Config, w query.Writer) string {
	w.Recorder, w.ForRules = nil, false
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(strings.Join(Queries(cfg, w), "\n"))))
}

// RulesLoaded returns a query that has a result if the server evaluates the rules that [Recorded] needs.
func RulesLoaded(cfg *config.Config, w query.Writer) string { return marker(checksum(cfg, w)) }

func marker(checksum string) string {
	return promql.Metric(markerRecord).OneOf(checksumLabel, checksum).String()
}

// rulesBadge explains panels that are empty for want of the rules.
func (f fleet) rulesBadge() panel {
	var expr string
	if f.isRecorded() {
		anyRules := f.all.Record(markerRecord, "Dashboards look for it, to tell whether these rules were written for them.", promql.SetLabel("vector(1)", checksumLabel, f.checksum))
		expr = fmt.Sprintf("2 * group(%s) or group(%s) or vector(0)", marker(f.checksum), anyRules)
	}
	return stat("Recording rules", catalog.Count,
		`Most panels read the two files of "booster-analyze rules". Write the rules and the dashboards with the same booster.yaml and server.`,
		states("rules", expr, state{"not loaded", bad}, state{"do not match", unsure}, state{"loaded", good})).as(badgeKind)
}
