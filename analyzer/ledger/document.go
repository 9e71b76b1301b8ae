package ledger

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

const joulesPerKWh = 3.6e6

// Document implements report.Subject.
func (l *Ledger) Document() report.Document {
	d := report.Document{
		Title: "Ledger", Subtitle: report.Time(l.Start) + " to " + report.Time(l.End), Headline: report.Text{Text: l.headline()}, Warnings: l.Warnings,
		Sections: []report.Section{{Title: "Use and cost", Blocks: []report.Block{l.useTable()}}},
	}
	if l.Simulated {
		d.Warnings = append([]string{"Simulated data: these figures describe no real server."}, d.Warnings...)
	}
	if prices := l.priceTable(); len(prices.Rows) > 0 {
		note := fmt.Sprintf("Prices include idle time. An input token counts as %g of an output token.", l.InputWeight)
		d.Sections = append(d.Sections, report.Section{Title: "Price of a million tokens", Blocks: []report.Block{prices, report.Notes{note}}})
	}
	if budgets := l.budgetTable(); len(budgets.Rows) > 0 {
		d.Sections = append(d.Sections, report.Section{Title: "Error budgets until " + report.Time(l.PeriodEnd), Blocks: []report.Block{budgets}})
	}
	return d
}

func (l *Ledger) headline() string {
	t := l.Total
	tokens := fmt.Sprintf("%s input and %s output tokens", report.Number(t.InputTokens), report.Number(t.OutputTokens))
	if t.GPUHours == nil {
		return tokens + " were served."
	}
	var unused float64
	for _, r := range l.Rows {
		if r.Use != Serving {
			unused += *r.GPUHours
		}
	}
	bill := report.Number(*t.GPUHours) + " GPU-hours"
	if t.Cost != nil {
		bill += ", which cost " + report.Number(*t.Cost) + ","
	}
	return fmt.Sprintf("%s served %s. %s of them were idle or unallocated.", bill, tokens, report.Quantity(unused / *t.GPUHours, catalog.Ratio))
}

func (r Row) title() string {
	switch r.Use {
	case Idle:
		return r.Name + ", idle"
	case Unallocated:
		return "Unallocated"
	case All:
		return "Total"
	default:
		return r.Name
	}
}

func (l *Ledger) columns(numeric ...string) []report.Column {
	all := []report.Column{{Title: cmp.Or(string(l.By), "Deployment")}}
	for _, title := range numeric {
		all = append(all, report.Column{Title: title, Numeric: true})
	}
	return all
}

// shown writes a figure in some unit, or nothing if it is unknown.
func shown(v *float64, unit float64) string {
	if v == nil {
		return ""
	}
	return report.Number(*v / unit)
}

func (l *Ledger) useTable() report.Table {
	table := report.Table{Columns: l.columns("Tokens in", "Tokens out", "GPU-hours", "Cost", "kWh", "Availability")}
	for _, r := range append(slices.Clone(l.Rows), l.Total) {
		var in, out, availability string
		if r.Use == Serving || r.Use == All {
			in, out = report.Number(r.InputTokens), report.Number(r.OutputTokens)
		}
		if r.Availability != nil {
			availability = strconv.FormatFloat(100*r.Availability.Value, 'f', 3, 64) + "%"
		}
		table.Rows = append(table.Rows, report.Cells(r.title(), in, out, shown(r.GPUHours, 1), shown(r.Cost, 1), shown(r.Joules, joulesPerKWh), availability))
	}
	return table
}

func (l *Ledger) priceTable() report.Table {
	table := report.Table{Columns: l.columns("Input", "Output")}
	for _, r := range l.Rows {
		if r.InputPrice != nil {
			table.Rows = append(table.Rows, report.Cells(r.Name, shown(r.InputPrice, 1), shown(r.OutputPrice, 1)))
		}
	}
	return table
}

func (l *Ledger) budgetTable() report.Table {
	table := report.Table{Columns: append(l.columns(), report.Column{Title: "Objective"}, report.Column{Title: "Left", Numeric: true}, report.Column{Title: "Runs out"})}
	for _, r := range l.Rows {
		for _, b := range r.Budgets {
			row := report.Cells(r.Name, b.Objective, report.Bounded(b.Left, catalog.Ratio), "")
			switch day := b.RunsOut.Format(time.DateOnly); {
			case b.Left.Upper < 0:
				row[2].Text, row[3] = "none", report.Text{Text: "ran out on " + day, Tone: report.Bad}
			case !b.RunsOut.IsZero():
				row[3] = report.Text{Text: "on " + day + " at this pace", Tone: report.Bad}
			case l.mayRunOut(b):
				row[3] = report.Text{Text: "not known: the target lies inside a bucket", Tone: report.Unsure}
			default:
				row[3] = report.Text{Text: "not in this period", Tone: report.Good}
			}
			table.Rows = append(table.Rows, row)
		}
	}
	return table
}

// mayRunOut reports whether the most that can have been spent is more than the time so far allows.
func (l *Ledger) mayRunOut(b Budget) bool {
	return 1-b.Left.Lower > l.End.Sub(l.Start).Seconds()/l.PeriodEnd.Sub(l.Start).Seconds()
}

// WriteCSV writes the rows without the total, so that a column's sum is the bill. Of
// a row's error budgets it has the one with the least left.
func (l *Ledger) WriteCSV(w io.Writer) error {
	number := func(v *float64) string {
		if v == nil {
			return ""
		}
		return strconv.FormatFloat(*v, 'f', -1, 64)
	}
	records := [][]string{{
		"start", "end", "name", "use", "input_tokens", "output_tokens", "gpu_hours", "cost", "energy_joules", "price_per_million_input_tokens",
		"price_per_million_output_tokens", "availability_ratio", "tightest_objective", "budget_left_ratio", "budget_runs_out",
	}}
	for _, r := range l.Rows {
		var availability, objective, left, runsOut string
		if r.Availability != nil {
			availability = number(&r.Availability.Value)
		}
		if len(r.Budgets) > 0 {
			b := slices.MinFunc(r.Budgets, func(a, b Budget) int { return cmp.Compare(a.Left.Upper, b.Left.Upper) })
			if objective, left = b.Objective, number(&b.Left.Upper); !b.RunsOut.IsZero() {
				runsOut = b.RunsOut.Format(time.DateOnly)
			}
		}
		records = append(records, []string{
			l.Start.Format(time.RFC3339), l.End.Format(time.RFC3339), report.SpreadsheetText(r.Name), string(r.Use), number(&r.InputTokens), number(&r.OutputTokens),
			number(r.GPUHours), number(r.Cost), number(r.Joules), number(r.InputPrice), number(r.OutputPrice), availability, objective, left, runsOut,
		})
	}
	return csv.NewWriter(w).WriteAll(records)
}
