package result

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// Document lays out the report for people.
func (rep *Report) Document() report.Document {
	runs := make([]*Run, len(rep.Runs))
	for i, j := range rep.Runs {
		runs[i] = j.Run
	}
	const manyRuns, manyWorkloads = 20, 3
	isLong, colours := len(runs) > manyRuns, coloursOf(rep.comparisons)
	return report.Document{
		Title: "Load test", Subtitle: subtitle(runs), Headline: rep.headline(), Warnings: warnings(runs), Contents: isLong,
		Sections: []report.Section{
			{Title: "Best runs " + rep.condition(), Blocks: rep.winnerBlocks()},
			{Title: "Throughput against speed", Blocks: rep.frontCharts(colours)},
			{Title: "Latency against load", Folded: len(rep.comparisons) > manyWorkloads, Blocks: rep.latencyCharts(colours)},
			{Title: "Throughput", Folded: isLong, Blocks: filled(rep.withVerdicts(throughputTable(runs)))},
			{Title: "Latency", Folded: isLong, Blocks: filled(latencyTable(runs))},
			{Title: "Per GPU", Folded: isLong, Blocks: perGPUBlocks(runs)},
			{Title: "Objectives", Folded: isLong, Blocks: rep.objectiveBlocks()},
			{Title: "What to try", Blocks: rep.whatToTry()},
			{Title: "Sources", Detail: true, Folded: true, Blocks: filled(sourceTable(runs))},
		},
	}
}

// withVerdicts adds to a table of all runs each one's verdict, and whether it is on a Pareto front.
func (rep *Report) withVerdicts(t report.Table) report.Table {
	t.Columns = append(t.Columns, report.Column{Title: "Verdict"})
	for i, j := range rep.Runs {
		t.Rows[i] = append(t.Rows[i], report.Verdict(j.verdict()))
	}
	if len(rep.comparisons) == 0 {
		return t
	}
	t.Columns = append(t.Columns, report.Column{Title: "Pareto"})
	for i, j := range rep.Runs {
		var mark report.Text
		if j.OnFront != nil && *j.OnFront {
			mark.Text = "front"
		}
		t.Rows[i] = append(t.Rows[i], mark)
	}
	return t
}

// filled leaves out a table that has nothing but names.
func filled(t report.Table) []report.Block {
	if len(t.Columns) == 1 {
		return nil
	}
	return []report.Block{t}
}

func subtitle(runs []*Run) string {
	var parts []string
	models := groupBy(runs, func(r *Run) string { return shortModel(r.Scenario.Model) })
	if names := slices.DeleteFunc(models.keys, func(name string) bool { return name == "" }); len(names) > 0 {
		parts = append(parts, report.List(names, 3))
	}
	if lengths := groupBy(runs, func(r *Run) string { return r.Scenario.lengths() }).keys; len(lengths) == 1 && lengths[0] != "" {
		parts = append(parts, lengths[0])
	}
	return strings.Join(parts, ", ")
}

const simulatedWarning = "Simulated data: these figures describe no real server."

// warnings gives each caveat once, with the runs that have it.
func warnings(runs []*Run) (all []string) {
	if slices.ContainsFunc(runs, func(r *Run) bool { return r.Simulated }) {
		all = append(all, simulatedWarning)
	}
	var names groups[string, string]
	for _, r := range runs {
		for _, note := range r.Caveats() {
			names.add(note, r.Name)
		}
	}
	for _, note := range names.keys {
		all = append(all, report.List(names.members[note], 3)+": "+note)
	}
	return all
}

func perGPUBlocks(runs []*Run) []report.Block {
	known := slices.DeleteFunc(slices.Clone(runs), func(r *Run) bool { return r.PerGPU == ByTokens{} })
	if len(known) == 0 {
		return []report.Block{report.Detail{report.Notes{"Give --gpu-count for per-GPU figures."}}}
	}
	var notes report.Notes
	if slices.ContainsFunc(known, func(r *Run) bool { return r.Scenario.IsDisaggregated() }) {
		notes = append(notes, "Where GPUs are split, input is per prefill GPU and output per decode GPU. Only the total compares with other runs.")
	}
	if slices.ContainsFunc(known, func(r *Run) bool { return r.Cost != ByTokens{} }) {
		notes = append(notes, "Cost is per million tokens. Each kind bears the whole price of its GPUs, so they do not add up.")
	}
	if n := len(runs) - len(known); n > 0 {
		notes = append(notes, "There is no count of GPUs for "+report.Plural(n, "run")+".")
	}
	return withNotes(perGPUTable(known), notes)
}

func withNotes(t report.Table, notes report.Notes) []report.Block {
	if len(notes) == 0 {
		return filled(t)
	}
	return append(filled(t), notes)
}

// objectiveBlocks has a table for the runs of each set of objectives.
func (rep *Report) objectiveBlocks() (blocks []report.Block) {
	sets := groupBy(rep.Runs, func(j Judged) string { return fmt.Sprint(j.objectives) })
	for _, set := range sets.keys {
		blocks = append(blocks, objectiveTable(sets.members[set])...)
	}
	return blocks
}

func objectiveTable(runs []Judged) []report.Block {
	t := report.Table{Sortable: true, Columns: []report.Column{{Title: "Run"}}}
	for _, j := range runs {
		t.Rows = append(t.Rows, report.Cells(j.Name))
	}
	var absent []string
	for i, o := range runs[0].objectives {
		if !slices.ContainsFunc(runs, func(j Judged) bool { return j.Outcomes[i].Verdict != slo.NoData }) {
			absent = append(absent, o.Name())
			continue
		}
		t.Columns = append(t.Columns, report.Column{Title: o.Name() + " " + report.Target(o), Numeric: true})
		for row, j := range runs {
			t.Rows[row] = append(t.Rows[row], report.Verdict(j.Outcomes[i].Verdict))
		}
	}
	if len(absent) == 0 {
		return filled(t)
	}
	return withNotes(t, report.Notes{"No data for " + strings.Join(absent, ", ") + "."})
}
