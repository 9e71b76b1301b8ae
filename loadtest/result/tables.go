package result

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// A column words one figure of a run, or gives "" if it is unknown.
type column struct {
	title string
	cell  func(*Run) string
}

func figureColumn(title string, f figure.Figure) column {
	return column{title, func(r *Run) string {
		if value, known := r.Figure(f); known {
			return report.Bounded(value, f.Unit)
		}
		return ""
	}}
}

func number(title string, of func(*Run) *float64) column {
	return column{title, func(r *Run) string {
		if v := of(r); v != nil {
			return report.Number(*v)
		}
		return ""
	}}
}

// table has a row for each run, and the columns that any of them fills.
func table(runs []*Run, columns ...column) report.Table {
	columns = slices.DeleteFunc(columns, func(c column) bool { return !slices.ContainsFunc(runs, func(r *Run) bool { return c.cell(r) != "" }) })
	t := report.Table{Sortable: true, Columns: []report.Column{{Title: "Run"}}}
	hasSeveralModels := slices.ContainsFunc(runs, func(r *Run) bool { return r.Scenario.family() != runs[0].Scenario.family() })
	if hasSeveralModels && len(columns) > 0 {
		t.Columns = append(t.Columns, report.Column{Title: "Model"})
	}
	for _, c := range columns {
		t.Columns = append(t.Columns, report.Column{Title: c.title, Numeric: true})
	}
	for _, r := range runs {
		row := report.Cells(r.Name)
		if hasSeveralModels && len(columns) > 0 {
			row = append(row, report.Text{Text: shortModel(r.Scenario.family())})
		}
		for _, c := range columns {
			row = append(row, report.Text{Text: c.cell(r)})
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func throughputTable(runs []*Run) report.Table {
	return table(runs,
		column{"OK", func(r *Run) string {
			if r.Requests == (Requests{}) {
				return ""
			}
			return report.Number(float64(r.Requests.OK))
		}},
		column{"Failed", func(r *Run) string {
			if r.Requests.Failed == nil {
				return ""
			}
			return report.Number(float64(*r.Requests.Failed))
		}},
		column{"Cut", func(r *Run) string { return strings.TrimPrefix(report.Number(float64(r.Requests.Cut)), "0") }},
		number("Req/s", func(r *Run) *float64 { return r.RequestRate }),
		number("Goodput", func(r *Run) *float64 { return r.Goodput }),
		number("Output tok/s", func(r *Run) *float64 { return r.OutputRate }),
		number("Total tok/s", func(r *Run) *float64 { return r.TotalRate }),
		figureColumn("Cached", figure.CacheHitRatio), figureColumn("Preempted", figure.Total(catalog.Preemptions)), figureColumn("GPU busy", figure.Mean(catalog.GPUUtilization)),
		number("J/token", func(r *Run) *float64 {
			if r.Server == nil {
				return nil
			}
			return r.Server.JoulesPerToken
		}))
}

func latencyTable(runs []*Run) report.Table {
	return table(runs,
		figureColumn("TTFT p50", figure.Percentile(catalog.TTFT, 50)), figureColumn("TTFT p95", figure.Percentile(catalog.TTFT, 95)), figureColumn("TTFT p99", figure.Percentile(catalog.TTFT, 99)),
		answerColumn(50), answerColumn(95),
		figureColumn("ITL p50", figure.Percentile(catalog.ITL, 50)), figureColumn("ITL p95", figure.Percentile(catalog.ITL, 95)),
		figureColumn("TPOT p50", figure.Percentile(catalog.TPOT, 50)), number("Tok/s/user", (*Run).Interactivity), figureColumn("E2E p50", figure.Percentile(catalog.E2E, 50)))
}

// answerColumn gives the time to the first answer, for runs in which reasoning came before it.
func answerColumn(percentile float64) column {
	return column{fmt.Sprintf("Answer p%g", percentile), func(r *Run) string {
		answer, known := r.FirstAnswer.Percentile(percentile)
		if !known || r.TTFT != nil && maps.Equal(r.FirstAnswer.Percentiles, r.TTFT.Percentiles) {
			return ""
		}
		return report.Bounded(answer, catalog.Seconds)
	}}
}

func perGPUTable(runs []*Run) report.Table {
	return table(runs,
		column{"GPUs", func(r *Run) string { return r.Scenario.gpuCount() }},
		number("Total tok/s", func(r *Run) *float64 { return r.PerGPU.Total }),
		number("Input tok/s", func(r *Run) *float64 { return r.PerGPU.Input }),
		number("Output tok/s", func(r *Run) *float64 { return r.PerGPU.Output }),
		number("Cost/M total", func(r *Run) *float64 { return r.Cost.Total }),
		number("Cost/M input", func(r *Run) *float64 { return r.Cost.Input }),
		number("Cost/M output", func(r *Run) *float64 { return r.Cost.Output }))
}

func sourceTable(runs []*Run) report.Table {
	t := report.Table{Columns: []report.Column{{Title: "Run"}, {Title: "Tool"}, {Title: "Model"}, {Title: "Lengths"}, {Title: "Path"}}}
	for _, r := range runs {
		t.Rows = append(t.Rows, report.Cells(r.Name, r.Tool, r.Scenario.Model, r.Scenario.lengths(), r.Path))
	}
	return t
}

// IsDisaggregated reports whether prefill and decode had GPUs of their own.
func (s Scenario) IsDisaggregated() bool {
	return s.PrefillGPUs > 0 && s.PrefillGPUs < s.GPUs || s.DecodeGPUs > 0 && s.DecodeGPUs < s.GPUs
}

func (s Scenario) gpuCount() string {
	switch {
	case s.GPUs == 0:
		return ""
	case s.PrefillGPUs > 0 && s.DecodeGPUs > 0 && s.PrefillGPUs+s.DecodeGPUs == s.GPUs:
		return fmt.Sprintf("%d + %d", s.PrefillGPUs, s.DecodeGPUs)
	default:
		return report.Number(float64(s.GPUs))
	}
}

func (s Scenario) lengths() string {
	switch {
	case s.InputTokens == 0:
		return ""
	case s.IsPooling():
		return cmp.Or(s.Content.InputLengths, strconv.Itoa(s.InputTokens)) + " tokens in each input"
	case s.Content.InputLengths+s.Content.OutputLengths != "":
		return cmp.Or(s.Content.InputLengths, strconv.Itoa(s.InputTokens)) + " tokens in and " + cmp.Or(s.Content.OutputLengths, strconv.Itoa(s.OutputTokens)) + " out"
	case s.LengthsMeasured:
		return fmt.Sprintf("%d tokens in and %d out on average", s.InputTokens, s.OutputTokens)
	default:
		return fmt.Sprintf("%d tokens in and %d out", s.InputTokens, s.OutputTokens)
	}
}
