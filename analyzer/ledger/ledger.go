// Package ledger accounts for a period: who had the GPUs, what they served, and what it cost.
package ledger

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// DefaultInputWeight is a convention, as no series tells how a batch's time divides among its tokens.
const DefaultInputWeight = 0.25

// A Question says what to account for.
type Question struct {
	// Period may end after the measurement does, as a month that is under way.
	Period timespan.Span
	// By is the label whose values get the rows. Without one each deployment gets a row.
	By model.LabelName
	// InputWeight is the price of an input token, in output tokens.
	InputWeight float64
}

// A Ledger has rows that add up to its total.
type Ledger struct {
	Schema    int             `json:"schema"`
	Start     time.Time       `json:"start"`
	End       time.Time       `json:"end"`
	PeriodEnd time.Time       `json:"period_end"`
	By        model.LabelName `json:"by,omitempty"`
	Rows      []Row           `json:"rows"`
	Total     Row             `json:"total"`
	// InputWeight is that of the question.
	InputWeight float64  `json:"input_weight"`
	Simulated   bool     `json:"simulated"`
	Warnings    []string `json:"warnings"`
}

// A Use is what the GPUs of a row were doing.
type Use string

// The uses.
const (
	Serving Use = "serving"
	// Idle GPUs belonged to a deployment while it served no token.
	Idle Use = "idle"
	// Unallocated GPUs belonged to no deployment that is known.
	Unallocated Use = "unallocated"
	// All is the use of the total.
	All Use = "total"
)

// A Row holds nil for what is not known.
type Row struct {
	Name         string   `json:"name"`
	Use          Use      `json:"use"`
	InputTokens  float64  `json:"input_tokens"`
	OutputTokens float64  `json:"output_tokens"`
	GPUHours     *float64 `json:"gpu_hours,omitempty"`
	Joules       *float64 `json:"energy_joules,omitempty"`
	Cost         *float64 `json:"cost,omitempty"`
	// The prices include the cost of the idle row of the same name.
	InputPrice   *float64         `json:"price_per_million_input_tokens,omitempty"`
	OutputPrice  *float64         `json:"price_per_million_output_tokens,omitempty"`
	Availability *figure.Estimate `json:"availability_ratio,omitempty"`
	Budgets      []Budget         `json:"error_budgets,omitempty"`
}

// New accounts for a measurement, which begins with the question's period.
func New(m *measure.Measurement, cfg *config.Config, q Question) (*Ledger, error) {
	if !q.isAnsweredBy(m) {
		return nil, fmt.Errorf("no replica has the label %q", q.By)
	}
	span := m.Grid.Whole()
	l := &Ledger{
		Schema: 1, Start: span.From.Time().UTC(), End: span.To.Time().UTC(), PeriodEnd: q.Period.To.Time().UTC(), By: q.By,
		InputWeight: q.InputWeight, Simulated: m.Simulated, Rows: []Row{}, Warnings: warningsOf(m),
	}
	b := books{m: m, cfg: cfg, Question: q, accounts: map[string]*account{}}
	for _, d := range m.Deployments {
		b.enter(d)
	}
	price := float64(cfg.GPUs.HourlyPrice)
	var total account
	for _, name := range slices.Sorted(maps.Keys(b.accounts)) {
		a := b.accounts[name]
		l.Rows = append(l.Rows, b.rowOf(name, a, price))
		if a.idle.seconds > 0 {
			l.Rows = append(l.Rows, a.idle.row(name, Idle, price))
		}
		total.tokens.add(a.tokens)
		total.serving.add(a.serving, 1)
		total.serving.add(a.idle, 1)
	}
	if spare := b.unallocated(); spare.seconds > 0 {
		l.Rows = append(l.Rows, spare.row("", Unallocated, price))
		total.serving.add(spare, 1)
	}
	l.Total = total.serving.row("", All, price)
	l.Total.InputTokens, l.Total.OutputTokens = total.tokens.input, total.tokens.output
	return l, nil
}

func (q Question) isAnsweredBy(m *measure.Measurement) bool {
	return q.By == "" || q.isByModel() || slices.ContainsFunc(m.Total.Replicas, func(r *measure.Replica) bool { return r.Labels[q.By] != "" })
}

func (q Question) isByModel() bool { return q.By == "model" || q.By == catalog.ModelLabel }

// nameOf returns the name of a replica's row.
func (q Question) nameOf(d *measure.Group, r *measure.Replica) string {
	switch {
	case q.By == "":
		return d.String()
	case q.isByModel():
		return d.Model
	default:
		return cmp.Or(string(r.Labels[q.By]), "no "+string(q.By))
	}
}

func warningsOf(m *measure.Measurement) []string {
	warnings := append([]string{}, m.Warnings...)
	span := m.Grid.Whole()
	watched := m.Total.Known(span) + m.Total.Down.Inside(span).Duration() + m.Total.Off.Inside(span).Duration()
	if share := watched.Seconds() / span.Duration().Seconds(); share < 0.99 {
		warnings = append(warnings, "The history covers only "+report.Quantity(share, catalog.Ratio)+" of the range, and nothing is counted for the rest.")
	}
	if len(m.Total.GPUs)+len(m.Unallocated) == 0 {
		return append(warnings, "No GPU was measured, so there are no costs. Scrape booster-exporter or dcgm-exporter.")
	}
	for _, d := range m.Deployments {
		if !ownsItsGPUs(m, d) || d.GPUsLacking {
			warnings = append(warnings, "Nothing says which GPUs "+d.String()+" had, or not for all of its replicas, so they count as unallocated. "+
				"Set gpus.engine_label, or give each exporter --engine-gpus.")
		}
	}
	return warnings
}

// Month returns a calendar month, written as 2027-01.
func Month(text string, zone *time.Location) (timespan.Span, error) {
	first, err := time.ParseInLocation("2006-1", text, zone)
	if err != nil {
		return timespan.Span{}, fmt.Errorf("%q is not a month like 2027-01", text)
	}
	return timespan.Span{From: model.TimeFromUnix(first.Unix()), To: model.TimeFromUnix(first.AddDate(0, 1, 0).Unix())}, nil
}
