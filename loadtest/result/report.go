package result

import (
	"io"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// FormatCSV is the format that a Report has beyond those of every report.
const FormatCSV report.Format = "csv"

// A Report is runs with their verdicts. Its JSON is what --format json prints.
type Report struct {
	Schema int      `json:"schema"`
	Runs   []Judged `json:"runs"`
	// Best names the highest load that passed in a search, and SearchCut says
	// that the search ended early.
	Best      string `json:"highest_passing_run,omitempty"`
	SearchCut bool   `json:"search_cut_short,omitempty"`

	// LeastPerUser, unless 0, is the speed for each user at which the best run is sought, in place of the objectives.
	LeastPerUser float64 `json:"-"`

	comparisons []*comparison
	// index has the place of each run in Runs.
	index map[*Run]int
}

// Judged is a run with what follows from it.
type Judged struct {
	*Run
	PerUser *float64 `json:"tokens_per_second_per_user,omitempty"`
	// OnFront says that no run of the same setup has both more throughput and
	// more for each user. It is absent where there is nothing to compare.
	OnFront  *bool     `json:"on_pareto_front,omitempty"`
	Outcomes []Outcome `json:"objectives"`

	objectives []slo.Objective
}

// An Outcome is one run against one objective.
type Outcome struct {
	Name       string         `json:"name"`
	Comparison slo.Comparison `json:"comparison"`
	Target     float64        `json:"target"`
	// Flat has no value where the run gives only bounds.
	figure.Flat
	Verdict slo.Verdict `json:"verdict"`
	// Advice is given for a miss.
	Advice string `json:"advice,omitempty"`
}

// NewReport judges each of one or more runs by the objectives of its model.
func NewReport(runs []*Run, objectivesOf func(model string) []slo.Objective) *Report {
	rep := &Report{Schema: Schema, index: map[*Run]int{}}
	var fronts map[*Run]*bool
	rep.comparisons, fronts = compare(runs)
	for _, r := range runs {
		j := Judged{Run: r, PerUser: r.Interactivity(), OnFront: fronts[r], objectives: r.Applicable(objectivesOf(r.Scenario.Model))}
		for _, o := range j.objectives {
			j.Outcomes = append(j.Outcomes, j.outcome(o))
		}
		rep.index[r], rep.Runs = len(rep.Runs), append(rep.Runs, j)
	}
	return rep
}

func (j Judged) outcome(o slo.Objective) Outcome {
	out := Outcome{Name: o.Name(), Comparison: o.Comparison, Target: o.Target, Verdict: j.Judge(o)}
	if value, known := j.Figure(o.Figure); known {
		if out.Flat = value.Flat(); !value.IsExact() {
			out.Value = nil
		}
	}
	if out.Verdict == slo.Missed {
		out.Advice, _ = j.advice(o)
	}
	return out
}

// Write writes the report in one format.
func (rep *Report) Write(w io.Writer, format report.Format) error {
	if format == FormatCSV {
		return rep.WriteCSV(w)
	}
	return report.Write(w, format, rep)
}

// Document lays out runs that have the same objectives.
func Document(runs []*Run, objectives []slo.Objective) report.Document {
	return NewReport(runs, func(string) []slo.Objective { return objectives }).Document()
}
