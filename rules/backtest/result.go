package backtest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// A Result says what would have fired. It is also the JSON output.
type Result struct {
	Range Range `json:"range"`
	// Simulated says that the server holds data of the simulator in the range.
	Simulated bool `json:"simulated"`
	// Warnings say why firings may be missing.
	Warnings []string `json:"warnings"`
	// Firings are ordered by their start.
	Firings []Firing `json:"firings"`
	// Totals has an entry for each alert's name, in the files' order.
	Totals []Total `json:"totals"`
	// LeftOut is for the caller to fill in, if it made the rules to fit the server.
	LeftOut []LeftOut `json:"left_out,omitempty"`
}

// LeftOut names an alert that was not replayed because it could never fire.
type LeftOut struct {
	Alert  string `json:"alert"`
	Reason string `json:"reason"`
}

// Range is the time that a result covers.
type Range struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A Firing is one unbroken time for which an alert fired with one set of labels.
type Firing struct {
	Alert string `json:"alert"`
	// Labels are those that Alertmanager would get, less alertname.
	Labels model.LabelSet `json:"labels"`
	// Start is the first evaluation at which it fired and End the first at which
	// it no longer did, both kept within the range.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// FiringAtStart and FiringAtEnd say that it reaches beyond the range.
	FiringAtStart bool `json:"firing_at_start"`
	FiringAtEnd   bool `json:"firing_at_end"`
}

// A Total sums up the rules that share an alert's name.
type Total struct {
	Alert   string `json:"alert"`
	Firings int    `json:"firings"`
	// Seconds is the time for which at least one of its firings lasted.
	Seconds float64 `json:"firing_seconds"`
	// Missing are the selectors, its own or its recording rules', for which the
	// server had no series. Counters that are born at the first failure are left
	// out, and so are known alternatives to a series that it had.
	Missing []string `json:"missing_series,omitempty"`
}

func newResult(ctx context.Context, client *promapi.Client, p *plan, span timespan.Span, begin model.Time) (*Result, error) {
	res := &Result{Range: Range{span.From.Time().UTC(), span.To.Time().UTC()}, Warnings: []string{}, Firings: []Firing{}}
	for _, alert := range p.alerts {
		res.add(alert)
	}
	slices.SortFunc(res.Firings, func(a, b Firing) int {
		if order := cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Alert, b.Alert)); order != 0 {
			return order
		}
		return cmp.Compare(a.Labels.String(), b.Labels.String())
	})
	res.addUpTime()

	simulated, err := client.LabelSets(ctx, promql.Selector{}.Named(catalog.Simulated), span)
	res.Simulated = len(simulated) > 0
	if begin > span.From.Add(lookback) {
		res.Warnings = append(res.Warnings, fmt.Sprintf("The server's first scrape is at %s UTC; no rule ran before it.", report.Time(begin.Time())))
	}
	for _, r := range p.rules {
		if r.failures > 0 {
			res.Warnings = append(res.Warnings, fmt.Sprintf("%s failed in %s, first with: %v", r.name(), report.Plural(r.failures, "evaluation"), r.firstFailure))
		}
	}
	warnings, _ := client.Warnings()
	for _, w := range warnings {
		res.Warnings = append(res.Warnings, "The server warned: "+w)
	}
	return res, err
}

// add takes in the firings and the missing series of an alerting rule.
func (res *Result) add(alert *rule) {
	i := slices.IndexFunc(res.Totals, func(t Total) bool { return t.Alert == alert.Alert })
	if i < 0 {
		i, res.Totals = len(res.Totals), append(res.Totals, Total{Alert: alert.Alert})
	}
	total := &res.Totals[i]
	for _, selector := range lackOf(alert, map[*rule]lack{}).selectors {
		total.Missing = append(total.Missing, selector.String())
	}
	slices.Sort(total.Missing)
	total.Missing = slices.Compact(total.Missing)

	for _, f := range alert.ended {
		if f.end.After(res.Range.Start) {
			res.Firings = append(res.Firings, res.firing(f, false))
		}
	}
	for a := range alert.open {
		res.Firings = append(res.Firings, res.firing(firing{a.Labels, a.FiredAt, res.Range.End}, true))
	}
}

func (res *Result) firing(f firing, open bool) Firing {
	out := Firing{Alert: f.labels.Get(model.AlertNameLabel), Labels: model.LabelSet{}, Start: f.start.UTC(), End: f.end.UTC(), FiringAtEnd: open}
	if f.start.Before(res.Range.Start) {
		out.Start, out.FiringAtStart = res.Range.Start, true
	}
	f.labels.Range(func(l labels.Label) { out.Labels[model.LabelName(l.Name)] = model.LabelValue(l.Value) })
	delete(out.Labels, model.AlertNameLabel)
	return out
}

// addUpTime fills in each total's count and time.
func (res *Result) addUpTime() {
	spans := map[string][]timespan.Span{}
	for _, f := range res.Firings {
		spans[f.Alert] = append(spans[f.Alert], timespan.Span{From: model.Time(f.Start.UnixMilli()), To: model.Time(f.End.UnixMilli())})
	}
	for i, t := range res.Totals {
		res.Totals[i].Firings = len(spans[t.Alert])
		res.Totals[i].Seconds = timespan.Join(spans[t.Alert], 0).Duration().Seconds()
	}
}
