package dashboards

import (
	"github.com/prometheus/common/model"

	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
)

// The windows that Grafana fills in.
var (
	recent     = figure.Window{Length: "$__rate_interval"}
	wholeRange = figure.Window{Length: "$__range", IsWhole: true}
	rate       = promql.Over("rate", recent.Length)
)

// inRange reads each series that exists anywhere in the dashboard's range.
func inRange(selector string) string {
	return "last_over_time(" + selector + "[" + wholeRange.Length + "] @ end())"
}

func sum(e string) string { return promql.Sum(nil, e) }

var byInstance = promql.Labels{model.InstanceLabel}
