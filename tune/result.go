package tune

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/loadtest/compare"
)

// A Result is a finished search. Only its trials' Forecast and Reasons come from the model.
type Result struct {
	Schema   int      `json:"schema"`
	Baseline *Trial   `json:"baseline"`
	Best     *Trial   `json:"best"`
	Trials   []*Trial `json:"trials"`
	// Gain is the ratio of the two rates for each GPU, less 1. Its bounds come from the rates that met and missed.
	// It is nil if nothing was better, or if the starting point met the objectives at no rate.
	Gain *figure.Estimate `json:"gain_ratio,omitempty"`
	// LatencyCut is the share by which requests got shorter, with its 95% interval, in a search for the lowest latency.
	LatencyCut *figure.Estimate `json:"latency_cut_ratio,omitempty"`
	// AskedRate is that of --rate, and Replicas how many of the best serve it.
	AskedRate float64 `json:"asked_requests_per_second,omitempty"`
	Replicas  int     `json:"replicas,omitempty"`
	// Stopped says why the search ended early, if it did.
	Stopped string `json:"stopped,omitempty"`
	// Unfinished is the trial that was then under way, or nil. Nothing is claimed of it.
	Unfinished *Trial `json:"unfinished_trial,omitempty"`
	// Misses says which objectives the starting point missed at the lowest rate that it did, and by how much.
	Misses []string `json:"misses,omitempty"`
	// HourlyPrice is that of one GPU, or 0.
	HourlyPrice float64 `json:"-"`
	// AtEqualLoad compares the best with the starting point at the second's rate.
	AtEqualLoad *compare.Result `json:"at_equal_load,omitempty"`
}

func (s *search) result() *Result {
	r := &Result{Schema: 1, Baseline: s.trials[0], Best: s.best(), Trials: s.trials, AskedRate: s.Rate, Unfinished: s.unfinished, Misses: s.missesOf(s.trials[0])}
	switch before, after := r.Baseline, r.Best; {
	case after == before:
	case s.WantsLatency:
		r.LatencyCut = new(latencyCut(before, after))
	case before.Met > 0:
		gain := func(a, b float64) float64 { return a/after.gpus()/(b/before.gpus()) - 1 }
		r.Gain = new(figure.Between(gain(after.Met, before.Missed), gain(after.Met, before.Met), gain(cmp.Or(after.Missed, math.Inf(1)), before.Met)))
	}
	if s.Rate > 0 && r.Best.Rate > 0 {
		r.Replicas = int(math.Ceil(s.Rate/r.Best.Rate - 1e-9)) // A rate that was divided by a count gives that count again.
	}
	return r
}

func (s *search) missesOf(t *Trial) (misses []string) {
	atLimit, _ := t.atLimit()
	for _, o := range s.Objectives {
		if seen := atLimit.Seen[o.Figure]; o.Figure.IsLatency() && seen > o.Target {
			misses = append(misses, fmt.Sprintf("%s was %s (target %s)", o.Figure.Title, report.Quantity(seen, o.Figure.Unit), report.Target(o)))
		}
	}
	return misses
}

func perSecond(rate float64) string { return report.Number(rate) + " requests/s" }

// Document implements report.Subject.
func (r *Result) Document() report.Document {
	d := report.Document{Title: "Tuning", Subtitle: report.Plural(len(r.Trials), "start"), Headline: r.headline()}
	if r.Baseline.Simulated {
		d.Warnings = append(d.Warnings, "Simulated data: these figures describe no real server.")
	}
	if r.Stopped != "" {
		d.Warnings = append(d.Warnings, "The search ended early: "+r.Stopped+". Run the same command to resume it.")
	}
	if t := r.Unfinished; t != nil && t.Met > 0 {
		d.Warnings = append(d.Warnings, fmt.Sprintf("%s had met the objectives at %s when it was cut short, with %s. That rate is not confirmed.",
			t.Name, perSecond(t.Met), describe(t.Changes)))
	}
	if r.Best.Rate == 0 && len(r.Misses) > 0 {
		d.Warnings = append(d.Warnings, fmt.Sprintf("At %s with the starting settings, %s. If a single request takes that long, set a target that fits it in booster.yaml.",
			perSecond(r.Baseline.Missed), strings.Join(r.Misses, " and ")))
	}
	if r.Best != r.Baseline {
		d.Sections = append(d.Sections, report.Section{Title: "Settings", Blocks: []report.Block{r.settings(), report.Notes(r.Best.Reasons)}})
	}
	d.Sections = append(append(d.Sections, report.Section{Title: "Trials", Blocks: []report.Block{r.table(), r.chart()}}), r.comparison()...)
	return d
}

func (r *Result) headline() report.Text {
	best := r.Best
	var serves string
	if r.Replicas > 0 {
		serves = fmt.Sprintf(" %s take %s.", perSecond(r.AskedRate), report.Plural(r.Replicas, "such replica"))
	}
	switch {
	case best.Rate == 0:
		return report.Text{Text: "No settings met the objectives at any rate that was tried.", Tone: report.Bad}
	case r.LatencyCut != nil:
		return report.Text{Tone: report.Good, Text: fmt.Sprintf("At %s, the tuned settings take %s s for a request, in place of %s: %s less.",
			perSecond(r.AskedRate), report.Number(best.requestSeconds()), report.Number(r.Baseline.requestSeconds()), report.Bounded(*r.LatencyCut, catalog.Ratio))}
	case best == r.Baseline && r.Stopped != "":
		return report.Text{Tone: report.Unsure, Text: "The search is unfinished. The starting point serves " + perSecond(best.Rate) + " within the objectives." + serves}
	case best == r.Baseline:
		return report.Text{Text: "Nothing was better than the starting point, which serves " + perSecond(best.Rate) + " within the objectives." + serves}
	case r.Gain == nil:
		return report.Text{Text: "The tuned settings serve " + perSecond(best.Rate) + " within the objectives, which the starting point met at no rate that was tried." + serves, Tone: report.Good}
	default:
		return report.Text{Tone: report.Good, Text: fmt.Sprintf("The tuned settings serve %s within the objectives, in place of %s. Their limit on each GPU is %s higher.%s",
			perSecond(best.Rate), report.Number(r.Baseline.Rate), report.Bounded(*r.Gain, catalog.Ratio), serves)}
	}
}

func (r *Result) settings() report.Facts {
	var entries []string
	for _, f := range asFlags(r.Best.Changes) {
		entries = append(entries, fmt.Sprintf("%q", strings.Join(engine.Flags{f}.Words(), "=")))
	}
	facts := report.Facts{
		{Label: "Command", Value: shellescape.QuoteCommand(r.Best.Args)},
		{Label: "Add to booster.yaml", Value: "engine: {args: [" + strings.Join(entries, ", ") + "]}"},
	}
	if r.Gain == nil {
		return facts
	}
	saved := func(gain float64) float64 { return 1 - 1/(1+gain) }
	cost := report.Bounded(figure.Between(saved(r.Gain.Lower), saved(r.Gain.Value), saved(r.Gain.Upper)), catalog.Ratio) + " less GPU time for a request"
	if r.HourlyPrice > 0 {
		perMillion := func(t *Trial) string { return report.Number(r.HourlyPrice * t.gpus() / 3600 / t.Rate * 1e6) }
		cost += "; " + perMillion(r.Best) + " for a million requests, in place of " + perMillion(r.Baseline)
	}
	return append(facts, report.Fact{Label: "Cost", Value: cost})
}

func (r *Result) table() report.Table {
	table := report.Table{Columns: []report.Column{{Title: "Trial"}, {Title: "Changes"}, {Title: "Forecast", Numeric: true}, {Title: "Measured"}}}
	for _, t := range r.Trials {
		row := report.Cells(t.Name, describe(t.Changes), "", "")
		if t.Forecast > 0 {
			row[2].Text = perSecond(t.Forecast)
		}
		if t.ForecastSeconds > 0 {
			row[2].Text = report.Number(t.ForecastSeconds) + " s a request"
		}
		switch {
		case t.Failure != "":
			row[3] = report.Text{Text: "failed: " + t.Failure, Tone: report.Bad}
		case t.Rate > 0 && len(t.RequestSeconds) > 0:
			row[3].Text = report.Number(t.requestSeconds()) + " s a request"
		case t.Met == 0:
			row[3].Text = "under " + perSecond(t.Missed)
		default:
			row[3].Text = report.Bounded(t.limit(), catalog.Count) + " requests/s"
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// limit returns the rates between which the objectives were last met.
func (t *Trial) limit() figure.Estimate {
	return figure.Between(t.Met, t.Met, cmp.Or(t.Missed, math.Inf(1)))
}

func (r *Result) chart() report.Plot {
	measured, expected := report.Series{Name: "Measured", Style: report.Dots}, report.Series{Name: "Forecast", Style: report.Dots}
	plot := report.Plot{
		Title: "Highest rate of each trial",
		X:     report.Axis{Title: "Trial", Unit: catalog.Count}, Y: report.Axis{Title: "Requests for each GPU", Unit: catalog.PerSecond},
	}
	for i, t := range r.Trials {
		got, foreseen := t.limit().Scaled(1/t.gpus()), t.Forecast/t.gpus()
		if len(r.Baseline.RequestSeconds) > 0 {
			plot.Title, plot.Y = "Time of a request in each trial", report.Axis{Title: "Mean time", Unit: catalog.Seconds}
			got, foreseen = figure.Exactly(t.requestSeconds()), t.ForecastSeconds
		}
		if t.Failure == "" {
			measured.Points = append(measured.Points, report.Point{X: float64(i + 1), Y: &got})
		}
		if foreseen > 0 {
			expected.Points = append(expected.Points, report.Point{X: float64(i + 1), Y: new(figure.Exactly(foreseen))})
		}
	}
	plot.Series = []report.Series{measured, expected}
	return plot
}
