package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// fewRequests is the size of a group below which its p90 is about its slowest request.
const fewRequests = 10

func show(v *float64, unit catalog.Unit) report.Text {
	if v == nil {
		return report.Text{Text: "no data", Tone: report.Muted}
	}
	return report.Text{Text: report.Quantity(*v, unit)}
}

func seconds(v *float64) report.Text { return show(v, catalog.Seconds) }

func count(n int) report.Text { return report.Text{Text: report.Number(float64(n))} }

func (by Ranking) describe() (title string, unit catalog.Unit) {
	switch by {
	case ByTTFT:
		return "TTFT p90", catalog.Seconds
	case ByTPOT:
		return "TPOT p90", catalog.Seconds
	case ByHitRatio:
		return "hit ratio", catalog.Ratio
	default:
		return "end-to-end p90", catalog.Seconds
	}
}

// Document lays out the comparison for people.
func (c *Comparison) Document() report.Document {
	title, _ := c.RankBy.describe()
	d := report.Document{
		Title: "Routing policies", Subtitle: fmt.Sprintf("%s: %s, ranked by %s", c.dir, report.Plural(len(c.Rows), "run"), title),
		Warnings: c.warnings(),
	}
	loads := c.loads()
	d.Headline = c.headline(loads)
	for _, rows := range loads {
		d.Sections = append(d.Sections, report.Section{Title: cmp.Or(rows[0].Load, "Ranking"), Blocks: []report.Block{ranking(rows), c.bars(rows)}})
	}
	rows := slices.Concat(loads...)
	d.Sections = append(d.Sections,
		report.Section{Title: "Prefill in the way of decoding", Blocks: c.interference(rows)},
		report.Section{Title: "Hot workers", Blocks: c.hotspots(rows)},
		report.Section{Title: "Where cached tokens came from", Blocks: c.reuse(rows)},
		report.Section{Title: "Why requests were slow", Blocks: c.causes(rows)},
		report.Section{Title: "Percentiles", Detail: true, Folded: true, Blocks: c.percentiles(rows)},
	)
	return d
}

// name tells a row from all others, which its policy does only within a load.
func (c *Comparison) name(r *Row) string {
	if !slices.ContainsFunc(c.Rows, func(other *Row) bool { return other.Load != r.Load }) || r.Load == "" {
		return r.Policy
	}
	level, _, _ := strings.Cut(r.Load, ",")
	if slices.ContainsFunc(c.Rows, func(other *Row) bool { return other.Load != r.Load && strings.HasPrefix(other.Load, level+",") }) {
		return r.Folder
	}
	return r.Policy + " at " + level
}

// warnings says once what holds for several runs.
func (c *Comparison) warnings() (all []string) {
	runs := map[string][]string{}
	for _, r := range c.Rows {
		for _, w := range r.Warnings {
			if len(runs[w]) == 0 {
				all = append(all, w)
			}
			runs[w] = append(runs[w], c.name(r))
		}
	}
	for i, w := range all {
		if len(runs[w]) < len(c.Rows) {
			all[i] = report.List(runs[w], 4) + ": " + w
		}
	}
	for _, r := range c.Rows {
		if r.Unreliable {
			all = append(all, fmt.Sprintf("%s: %d of %s failed and are in no latency, so it ranks below the runs that met the objective for errors.",
				c.name(r), r.Failed, report.Plural(r.Failed+r.OK, "request")))
		}
		if r.Cut > 0 {
			all = append(all, c.cutWarning(r))
		}
	}
	if len(c.SkippedFolders) > 0 {
		all = append(all, "Skipped for want of run_window.json or metrics.jsonl: "+report.List(c.SkippedFolders, 8)+".")
	}
	return all
}

func (c *Comparison) cutWarning(r *Row) string {
	warning := fmt.Sprintf("%s: the end of the run cut %d of %s, which the tables leave out.", c.name(r), r.Cut, report.Plural(r.Total, "request"))
	if title, unit := c.RankBy.describe(); r.RankedIsLowerBound {
		warning += fmt.Sprintf(" With the time that they had already taken its %s is %s, and it is ranked by that.", title, r.ranked(unit).Text)
	}
	return warning
}

// ranked shows the figure that the row is ranked by.
func (r *Row) ranked(unit catalog.Unit) report.Text {
	text := show(r.Ranked, unit)
	if r.RankedIsLowerBound {
		text.Text = "at least " + text.Text
	}
	return text
}

func (c *Comparison) headline(loads [][]*Row) report.Text {
	title, unit := c.RankBy.describe()
	var (
		leaders []string
		tone    report.Tone
	)
	for _, rows := range loads {
		if len(rows) < 2 || rows[1].Rank == nil {
			continue
		}
		first, second := rows[0].ranked(unit).Text, rows[1].ranked(unit).Text
		leader := fmt.Sprintf("%s ranks first: its %s is %s, against %s for %s.", c.name(rows[0]), title, first, second, rows[1].Policy)
		if *rows[1].Rank == 1 {
			leader = fmt.Sprintf("%s ties with %s: their %s is %s.", c.name(rows[0]), rows[1].Policy, title, first)
		}
		if isInDoubt := rows[0].Cut > 0 && !rows[1].Unreliable && rows[0].worstCase > *rows[1].Ranked; isInDoubt && c.RankBy != ByHitRatio {
			leader += fmt.Sprintf(" That is not settled: the order depends on its %s. Run longer, or with --requests.", report.Plural(rows[0].Cut, "cut request"))
			tone = report.Unsure
		}
		leaders = append(leaders, leader)
	}
	if len(leaders) == 0 {
		return report.Text{Text: "Nothing to rank: no two runs of one load give their " + title + ".", Tone: report.Unsure}
	}
	return report.Text{Text: strings.Join(leaders, " "), Tone: tone}
}

// table has a row of figures for each run, after its name.
func table(rows []*Row, name func(*Row) string, titles []string, figures func(*Row) []report.Text) report.Table {
	t := report.Table{Columns: []report.Column{{Title: "Policy"}}}
	for _, title := range titles {
		t.Columns = append(t.Columns, report.Column{Title: title, Numeric: true})
	}
	for _, r := range rows {
		t.Rows = append(t.Rows, append(report.Cells(name(r)), figures(r)...))
	}
	return t
}

func ranking(rows []*Row) report.Table {
	titles := []string{"Rank", "OK", "Failed", "Cut", "TTFT p90", "TPOT p90", "End-to-end p90", "Hit ratio"}
	return table(rows, func(r *Row) string { return r.Policy }, titles, func(r *Row) []report.Text {
		rank, failed := report.Text{Text: "none", Tone: report.Muted}, count(r.Failed)
		if r.Rank != nil {
			rank = count(*r.Rank)
		}
		if r.Unreliable {
			failed.Tone = report.Bad
		}
		return []report.Text{rank, count(r.OK), failed, count(r.Cut), seconds(r.TTFTP90), seconds(r.TPOTP90), seconds(r.E2EP90), show(r.HitRatio, catalog.Ratio)}
	})
}

func (c *Comparison) bars(rows []*Row) report.Bars {
	title, unit := c.RankBy.describe()
	b := report.Bars{Title: "By " + title + ", best first"}
	for _, r := range rows {
		bar := report.Bar{Label: r.Policy, Text: r.ranked(unit)}
		if r.Ranked != nil {
			bar.Value = new(figure.Exactly(*r.Ranked))
		}
		if r.Unreliable {
			bar.Text = report.Text{Text: bar.Text.Text + ", " + strconv.Itoa(r.Failed) + " failed", Tone: report.Bad}
		}
		b.Bars = append(b.Bars, bar)
	}
	return b
}

func (c *Comparison) interference(rows []*Row) []report.Block {
	var estimated, few []string
	t := table(rows, c.name, []string{"Index", "Overlapped", "Their TPOT p90", "Not overlapped", "Their TPOT p90"}, func(r *Row) []report.Text {
		f := r.interference
		index := show(f.Index, catalog.Count)
		if f.Estimated {
			estimated = append(estimated, c.name(r))
		}
		if f.Index != nil && min(f.Overlapped, f.Alone) < fewRequests {
			index.Tone, few = report.Unsure, append(few, c.name(r))
		}
		return []report.Text{index, count(f.Overlapped), seconds(f.OverlappedP90), count(f.Alone), seconds(f.AloneP90)}
	})
	notes := report.Notes{"The index is how much slower requests decoded if their worker did prefill for another meanwhile."}
	if len(estimated) > 0 {
		notes = append(notes, "An estimate for "+report.List(estimated, 4)+": without step logs, time in the queue counts as prefill.")
	}
	if len(few) > 0 {
		notes = append(notes, fmt.Sprintf("It says little for %s: a group has under %d requests.", report.List(few, 4), fewRequests))
	}
	return []report.Block{t, notes}
}

func (c *Comparison) hotspots(rows []*Row) []report.Block {
	t := table(rows, c.name, []string{"Index", "Slowest worker", "Median worker", "Workers used"}, func(r *Row) []report.Text {
		h, used := r.hotspot, 0
		for _, w := range h.Workers {
			used += min(w.OK, 1)
		}
		return []report.Text{show(h.Index, catalog.Count), seconds(h.Max), seconds(h.Median), {Text: fmt.Sprint(used, " of ", len(h.Workers))}}
	})
	return []report.Block{t, report.Notes{"Times are each worker's TTFT p90. Read them first: a policy that makes every worker slow has a low index."}}
}

func (c *Comparison) reuse(rows []*Row) []report.Block {
	titles := []string{"Same session", "Another session", fmt.Sprint(sharedBy, " or more sessions"), "Unclassified"}
	return []report.Block{table(rows, c.name, titles, func(r *Row) []report.Text {
		f := r.reuse.Fractions
		switch {
		case f != nil:
			return []report.Text{show(&f.Intra, catalog.Ratio), show(&f.Cross, catalog.Ratio), show(&f.Shared, catalog.Ratio), show(&f.Unclassified, catalog.Ratio)}
		case r.reuse.Cached != nil:
			return slices.Repeat([]report.Text{{Text: "no hits", Tone: report.Muted}}, len(titles))
		default:
			return slices.Repeat([]report.Text{show(nil, catalog.Ratio)}, len(titles))
		}
	})}
}

func (c *Comparison) causes(rows []*Row) []report.Block {
	titles := []string{"TTFT above", "Slow", "Preempted", "Large miss", "Other prefill", "Hot worker", "Unknown"}
	return []report.Block{table(rows, c.name, titles, func(r *Row) []report.Text {
		cells := []report.Text{seconds(&r.failures.Limit), count(r.Slow)}
		if r.TTFTP90 == nil {
			cells[0] = seconds(nil)
		}
		for _, cause := range []Cause{Preempted, LargeCacheMiss, PrefillContention, HotWorker, Unknown} {
			cell := count(r.FailureCounts[cause])
			lacksStepLogs, lacksCacheCounts := cause == Preempted && r.InterferenceEstimated, cause == LargeCacheMiss && r.reuse.Cached == nil
			if isUnseen := lacksStepLogs || lacksCacheCounts; isUnseen && r.FailureCounts[cause] == 0 {
				cell = show(nil, catalog.Count)
			}
			cells = append(cells, cell)
		}
		return cells
	})}
}

func (c *Comparison) percentiles(rows []*Row) []report.Block {
	titles := []string{"TTFT p50", "p90", "p99", "TPOT p50", "p90", "p99", "End-to-end p50", "p90", "p99"}
	return []report.Block{table(rows, c.name, titles, func(r *Row) (cells []report.Text) {
		for _, v := range []*float64{r.TTFTP50, r.TTFTP90, r.TTFTP99, r.TPOTP50, r.TPOTP90, r.TPOTP99, r.E2EP50, r.E2EP90, r.E2EP99} {
			cells = append(cells, seconds(v))
		}
		return cells
	})}
}
