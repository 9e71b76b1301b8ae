package dashboards

import (
	"fmt"
	"slices"
	"strconv"

	"gpubooster/internal/query"
)

// The windows that Grafana fills in.
const (
	recent     = "$__rate_interval"
	wholeRange = "$__range"
)

var (
	rate = query.Over("rate", recent)
	// lately bridges a few failed scrapes.
	lately = query.Over("last_over_time", "10m")
)

// inRange reads each series that exists anywhere in the dashboard's range.
func inRange(selector string) string {
	return "last_over_time(" + selector + "[" + wholeRange + "] @ end())"
}

// expr fills a format with operands. It is empty if any of them is.
func expr(format string, operands ...string) string {
	if slices.Contains(operands, "") {
		return ""
	}
	args := make([]any, len(operands))
	for i, o := range operands {
		args[i] = o
	}
	return fmt.Sprintf(format, args...)
}

func number(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }

func sum(e string) string       { return query.Aggregate("sum", "", e) }
func sumBy(by, e string) string { return query.Aggregate("sum", by, e) }

// either takes each series from the first expression that has it.
func either(exprs ...string) string { return query.First("", exprs...) }

// ratio has no value where the whole is zero.
func ratio(part, whole string) string { return expr("(%s / (%s > 0))", part, whole) }

// share is the ratio of sums for a part whose series appear at their first event.
func share(by, part, whole string) string {
	if part == "" {
		return ""
	}
	whole = sumBy(by, whole)
	return ratio(either(sumBy(by, part), expr("0 * %s", whole)), whole)
}

// overTime applies an aggregation such as avg to e at each minute of a window.
func overTime(aggregation, window, e string) string {
	return expr("%s_over_time((%s)%s)", aggregation, e, minutesOf(window))
}

func minutesOf(window string) string { return "[" + window + ":1m]" }
