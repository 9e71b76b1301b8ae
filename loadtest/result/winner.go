package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// verdict sums up the service objectives for which the run has figures, since many tools' files lack some.
func (j Judged) verdict() slo.Verdict {
	known := slices.DeleteFunc(slices.Clone(j.objectives), func(o slo.Objective) bool { return !o.Figure.IsService() || j.Judge(o) == slo.NoData })
	if len(known) == 0 {
		return slo.NoData
	}
	return j.ServiceVerdict(known)
}

func (rep *Report) judged(r *Run) Judged { return rep.Runs[rep.index[r]] }

// qualifies reports whether a run is fast enough to win.
func (rep *Report) qualifies(p *point) bool {
	if p.run.ClientLimited != "" || p.run.Interrupted {
		return false
	}
	if rep.LeastPerUser > 0 {
		return p.perUser >= rep.LeastPerUser && *cmp.Or(p.run.Requests.Failed, new(0)) == 0
	}
	return rep.judged(p.run).verdict() == slo.Met
}

// condition says what a run must meet to win.
func (rep *Report) condition() string {
	if rep.LeastPerUser > 0 {
		return "at " + report.Number(rep.LeastPerUser) + " tokens/s or more for each user"
	}
	return "within the service objectives"
}

// winners returns the best run of each setup that has one that qualifies, from the highest throughput down.
func (rep *Report) winners(c *comparison) (best []*point) {
	byThroughput := func(a, b *point) int { return cmp.Compare(b.throughput, a.throughput) }
	for _, setup := range c.setups.keys {
		if points := slices.DeleteFunc(slices.Clone(c.setups.members[setup]), func(p *point) bool { return !rep.qualifies(p) }); len(points) > 0 {
			best = append(best, slices.MinFunc(points, byThroughput))
		}
	}
	slices.SortStableFunc(best, byThroughput)
	return best
}

func (p *point) throughputText() string {
	if p.run.PerGPU.Total == nil {
		return report.Number(p.throughput) + " tokens/s"
	}
	return report.Number(p.throughput) + " tokens/s per GPU"
}

// lead says how far the first of some winners is ahead of the second.
func lead(winners []*point) string {
	if len(winners) < 2 {
		return ""
	}
	return report.Quantity(winners[0].throughput/winners[1].throughput-1, catalog.Ratio) + " more than " + winners[1].run.Name
}

// answer names the best run, or gives "" if there is none to name.
func (rep *Report) answer() string {
	var won [][]*point
	for _, c := range rep.comparisons {
		if winners := rep.winners(c); len(winners) > 0 {
			won = append(won, winners)
		}
	}
	switch {
	case len(won) == 0:
		return ""
	case len(rep.comparisons) > 1:
		return fmt.Sprintf("%d of %d workloads have a run %s, and the first table names the best of each.", len(won), len(rep.comparisons), rep.condition())
	case len(won[0]) > 1:
		return fmt.Sprintf("The best run %s is %s, with %s: %s.", rep.condition(), won[0][0].run.Name, won[0][0].throughputText(), lead(won[0]))
	default:
		return fmt.Sprintf("The best run %s is %s, with %s.", rep.condition(), won[0][0].run.Name, won[0][0].throughputText())
	}
}

func (rep *Report) headline() report.Text {
	if rep.Best != "" {
		text := "The highest load that met the service objectives is " + rep.Best + "."
		if rep.SearchCut {
			text += " The search was cut short, so a higher one may too."
		}
		return report.Text{Text: text, Tone: report.Good}
	}
	switch answer, count := rep.answer(), rep.verdictCount(); {
	case answer != "" && (rep.LeastPerUser > 0 || len(rep.comparisons) > 1):
		return report.Text{Text: answer, Tone: report.Good}
	case answer != "":
		return report.Text{Text: answer + " " + count.Text, Tone: report.Good}
	case rep.LeastPerUser > 0:
		return report.Text{Text: "No workload has two runs or more of which one is " + rep.condition() + ".", Tone: report.Bad}
	default:
		return count
	}
}

func (rep *Report) verdictCount() report.Text {
	verdicts, isPartial := map[slo.Verdict]int{}, false
	for _, j := range rep.Runs {
		verdicts[j.verdict()]++
		isPartial = isPartial || j.verdict() == slo.Met && j.ServiceVerdict(j.objectives) != slo.Met
	}
	count := report.Text{Text: fmt.Sprintf("%d of %s met the service objectives.", verdicts[slo.Met], report.Plural(len(rep.Runs), "run")), Tone: report.Good}
	if isPartial {
		count.Text = strings.TrimSuffix(count.Text, ".") + " for which there are figures."
	}
	if n := verdicts[slo.Undetermined] + verdicts[slo.NoData]; n > 0 {
		count = report.Text{Text: fmt.Sprintf("%s %d could not be judged.", count.Text, n), Tone: report.Unsure}
	}
	if verdicts[slo.Missed] > 0 {
		count.Tone = report.Bad
	}
	return count
}

// winnerBlocks has a row for each workload. With only one, the headline says it all.
func (rep *Report) winnerBlocks() []report.Block {
	if len(rep.comparisons) < 2 {
		return nil
	}
	t := report.Table{Sortable: true, Columns: []report.Column{
		{Title: "Workload"}, {Title: "Run"}, {Title: "Throughput", Numeric: true}, {Title: "Tok/s/user", Numeric: true}, {Title: "Lead"},
	}}
	for _, c := range rep.comparisons {
		row := report.Cells(c.title(), "none", "", "", "")
		if winners := rep.winners(c); len(winners) > 0 {
			row = report.Cells(c.title(), winners[0].run.Name, winners[0].throughputText(), report.Number(winners[0].perUser), lead(winners))
		}
		t.Rows = append(t.Rows, row)
	}
	return []report.Block{t}
}
