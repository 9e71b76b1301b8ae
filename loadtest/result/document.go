package result

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Caveats returns what qualifies the run's figures, as sentences.
func (r *Run) Caveats() (notes []string) {
	if r.ClientLimited != "" {
		notes = append(notes, "The load tester was the limit, not the server: "+r.ClientLimited+".")
	}
	if r.Interrupted {
		notes = append(notes, "Stopped before its end.")
	}
	if r.StalledSeconds > 0 {
		notes = append(notes, fmt.Sprintf("The server may have stalled: at the end it had sent nothing on an open request for %s.", report.Quantity(r.StalledSeconds, catalog.Seconds)))
	} else if r.Requests.OK == 0 && r.Requests.Cut > 0 && !r.Interrupted {
		notes = append(notes, "No reply was complete at the end. Lengthen --duration.")
	}
	if n := r.Requests.Unsent; n > 0 {
		notes = append(notes, fmt.Sprintf("At the end %s had fallen due and not been sent. The wait counts against the objectives.", report.Plural(n, "request")))
	}
	for _, cause := range slices.Sorted(maps.Keys(r.Failures)) {
		f := r.Failures[cause]
		notes = append(notes, fmt.Sprintf("%s failed (%s), such as: %s", report.Plural(f.Count, "request"), cause, f.Example))
	}
	if n := r.Requests.Short; n > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d replies were shorter than asked.", n, r.Requests.OK))
	}
	if n := r.Requests.Estimated; n > 0 {
		notes = append(notes, fmt.Sprintf("The tokens of %s are estimates: the server sent no count.", report.Plural(n, "request")))
	}
	if r.SendRate != nil && *r.SendRate < 0.9*r.Scenario.Rate && r.Shard == nil && *r.DispatchDelay.Mean > 1/r.Scenario.Rate {
		notes = append(notes, fmt.Sprintf("Only %s of %s requests a second could be sent. Latencies include the wait, %s on average.",
			report.Number(*r.SendRate), report.Number(r.Scenario.Rate), report.Quantity(*r.DispatchDelay.Mean, catalog.Seconds)))
	}
	return append(notes, r.Warnings...)
}

// A column words one figure of a run, or gives "" if it is unknown.
type column struct {
	title string
	cell  func(*Run) string
}

func figure(title string, f catalog.Figure) column {
	return column{title, func(r *Run) string {
		if value, known := r.Figure(f); known {
			return report.Bounded(value, f.Unit)
		}
		return ""
	}}
}

func number(title string, unit catalog.Unit, of func(*Run) *float64) column {
	return column{title, func(r *Run) string {
		if v := of(r); v != nil {
			return report.Quantity(*v, unit)
		}
		return ""
	}}
}

// table has a row for each run, and the columns that any of them fills.
func table(runs []*Run, columns ...column) report.Table {
	columns = slices.DeleteFunc(columns, func(c column) bool { return !slices.ContainsFunc(runs, func(r *Run) bool { return c.cell(r) != "" }) })
	t := report.Table{Columns: []report.Column{{Title: "Run"}}}
	for _, c := range columns {
		t.Columns = append(t.Columns, report.Column{Title: c.title, Numeric: true})
	}
	for _, r := range runs {
		row := report.Cells(r.Name)
		for _, c := range columns {
			row = append(row, report.Text{Text: c.cell(r)})
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func throughputTable(runs []*Run) report.Table {
	return table(runs,
		column{"OK", func(r *Run) string { return report.Number(float64(r.Requests.OK)) }},
		column{"Failed", func(r *Run) string {
			if r.Requests.Failed == nil {
				return ""
			}
			return report.Number(float64(*r.Requests.Failed))
		}},
		column{"Cut", func(r *Run) string { return strings.TrimPrefix(report.Number(float64(r.Requests.Cut)), "0") }},
		number("Req/s", catalog.Count, func(r *Run) *float64 { return r.RequestRate }),
		number("Goodput", catalog.Count, func(r *Run) *float64 { return r.Goodput }),
		number("Output tok/s", catalog.Count, func(r *Run) *float64 { return r.OutputRate }),
		number("Total tok/s", catalog.Count, func(r *Run) *float64 { return r.TotalRate }),
		figure("Cached", catalog.CacheHitRatio), figure("Preempted", catalog.Preemptions.Total()), figure("GPU busy", catalog.GPUUtilization.Mean()),
		number("J/token", catalog.Count, func(r *Run) *float64 {
			if r.Server == nil {
				return nil
			}
			return r.Server.JoulesPerToken
		}))
}

func latencyTable(runs []*Run, objectives []slo.Objective) report.Table {
	t := table(runs,
		figure("TTFT p50", catalog.TTFT.Percentile(50)), figure("TTFT p95", catalog.TTFT.Percentile(95)), figure("TTFT p99", catalog.TTFT.Percentile(99)),
		figure("ITL p50", catalog.ITL.Percentile(50)), figure("ITL p95", catalog.ITL.Percentile(95)),
		figure("TPOT p50", catalog.TPOT.Percentile(50)), figure("E2E p50", catalog.E2E.Percentile(50)))
	t.Columns = append(t.Columns, report.Column{Title: "Service objectives"})
	for i, r := range runs {
		t.Rows[i] = append(t.Rows[i], r.ServiceVerdict(objectives))
	}
	return t
}

// Measurable reports whether a client can measure an objective's figure at all.
func Measurable(o slo.Objective) bool {
	return o.Figure.Signal != catalog.QueueTime && o.Figure.Signal != catalog.PrefillTime && o.Figure.Stat != catalog.AbandonedRatio
}

// ServiceVerdict sums up the latency and error objectives. Only Good passes.
func (r *Run) ServiceVerdict(objectives []slo.Objective) report.Text {
	var missed, open []string
	for _, o := range objectives {
		switch verdict := r.Judge(o); {
		case !o.Figure.IsService() || !Measurable(o) || verdict == slo.Met:
		case verdict == slo.Missed:
			missed = append(missed, o.Name())
		default:
			open = append(open, o.Name())
		}
	}
	switch {
	case len(missed) > 0:
		return report.Text{Text: "missed " + strings.Join(missed, ", "), Tone: report.Bad}
	case len(open) > 0:
		return report.Text{Text: "not judged: " + strings.Join(open, ", "), Tone: report.Unsure}
	default:
		return report.Text{Text: "met", Tone: report.Good}
	}
}

// Document lays out runs for people.
func Document(runs []*Run, objectives []slo.Objective) report.Document {
	d := report.Document{Title: "Load test", Sections: []report.Section{
		{Blocks: []report.Block{throughputTable(runs)}}, {Blocks: []report.Block{latencyTable(runs, objectives)}},
	}}
	met, models := 0, map[string]bool{}
	for _, r := range runs {
		if models[r.Scenario.Model] = true; r.ServiceVerdict(objectives).Tone == report.Good {
			met++
		}
		for _, note := range r.Caveats() {
			d.Warnings = append(d.Warnings, r.Name+": "+note)
		}
	}
	if slices.ContainsFunc(runs, func(r *Run) bool { return r.Simulated }) {
		d.Warnings = slices.Insert(d.Warnings, 0, "Simulated data: these figures describe no real server.")
	}
	d.Headline = report.Text{Text: fmt.Sprintf("%d of %s met the service objectives.", met, report.Plural(len(runs), "run")), Tone: report.Good}
	if met < len(runs) {
		d.Headline.Tone = report.Bad
	}
	d.Subtitle = report.List(slices.Sorted(maps.Keys(models)), 3)
	if s := runs[0].Scenario; s.InputTokens > 0 && !slices.ContainsFunc(runs, func(r *Run) bool {
		return r.Scenario.InputTokens != s.InputTokens || r.Scenario.OutputTokens != s.OutputTokens
	}) {
		d.Subtitle += fmt.Sprintf(", %d tokens in and %d out", s.InputTokens, s.OutputTokens)
	}
	return d
}
