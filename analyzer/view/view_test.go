package view

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

var epoch = time.Date(2026, 3, 1, 10, 3, 7, 0, time.UTC)

func minute(m float64) time.Time { return epoch.Add(time.Duration(m * float64(time.Minute))) }

// troubledFleet returns a day with every part that a report can have. Its values
// are noise, which is the most work to draw.
func troubledFleet(gpus int, names ...string) Report {
	const steps = 360
	random := rand.New(rand.NewPCG(1, 2))
	r := &analyzer.Result{Range: analyzer.Range{Start: epoch, End: minute(4 * steps), StepSeconds: 240, PeakWindowSeconds: 300},
		Score: new(50.0), Coverage: 1, Figures: map[string]figure.Estimate{}, Series: map[string][]*figure.Estimate{}, Cost: &analyzer.Cost{GPUHours: 24, Joules: new(7.2e5), Price: new(1.5)}}
	for i := range steps {
		r.Range.Times = append(r.Range.Times, minute(4*float64(i+1)))
		for _, f := range analyzer.TimeSeries() {
			v := random.Float64()
			r.Series[f.Name] = append(r.Series[f.Name], new(figure.Between(v/2, v, v)))
		}
	}
	for _, f := range figure.All() {
		r.Figures[f.Name] = figure.Exactly(0.5)
	}
	for _, o := range slo.Defaults() {
		r.Objectives = append(r.Objectives, analyzer.Outcome{Objective: o, Verdict: slo.Missed, Value: new(r.Figures[o.Figure.Name]), Achievement: new(figure.Exactly(50))})
	}
	r.Comparison = &analyzer.Comparison{Start: epoch.AddDate(0, 0, -1), End: epoch, EarlierSeconds: 86400, Score: r.Score, Coverage: 1, Figures: r.Figures, Cost: r.Cost}
	for i := range gpus {
		gpu := analyzer.GPU{Host: fmt.Sprint("node-", i/8), Index: fmt.Sprint(i % 8), Figures: map[string]figure.Estimate{}}
		for _, f := range analyzer.GPUFigures {
			gpu.Figures[f.Name] = figure.Exactly(random.Float64())
		}
		for range steps {
			gpu.Utilization = append(gpu.Utilization, new(float64(random.IntN(1e4))/1e4))
		}
		r.GPUs = append(r.GPUs, gpu)
	}
	for i, name := range names {
		m := analyzer.Model{Name: name, Scope: r.Scope, Headroom: &analyzer.Headroom{PeakLoad: 1000}}
		for replica := range gpus / 8 / len(names) {
			m.Replicas = append(m.Replicas, analyzer.Replica{Labels: model.LabelSet{"instance": model.LabelValue(fmt.Sprint(name, replica))}})
		}
		r.Models = append(r.Models, m)
		start := minute(60 * float64(i+1))
		r.Incidents = append(r.Incidents, analyzer.Incident{Model: name, Start: start, End: start.Add(20 * time.Minute), DownSeconds: float64(60 * (i + 1)), Findings: []string{"kv"}})
		r.Findings = append(r.Findings, diagnose.Finding{
			ID: "kv", Kind: diagnose.Fault, Model: name, Title: "The KV cache is full", Evidence: "It was.",
			Change: &diagnose.Change{Setting: "--kv-cache-dtype", Current: "auto", Proposed: "fp8"},
		})
	}
	return Report{Result: r}
}

func rendered(t *testing.T, r Report, format report.Format) string {
	t.Helper()
	var out strings.Builder
	if err := r.Write(&out, format); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestModelNamesStayText(t *testing.T) {
	r := troubledFleet(24, "<script>", "<!channel>", `a|b"c`)
	for format, c := range map[report.Format]struct{ want, never []string }{
		report.FormatText:     {[]string{"<script>: The KV", "<!channel>", `a|b"c`}, []string{"&lt;"}},
		report.FormatHTML:     {[]string{"&lt;script&gt;: The KV", "a|b&#34;c"}, []string{"<script>", "<!channel"}},
		report.FormatMarkdown: {[]string{`&lt;script\>: The KV`, `a\|b"c`}, []string{"<", "a|b"}},
		report.FormatSlack:    {[]string{"&lt;!channel&gt;: The KV", `a|b\"c`}, []string{"<", ">"}},
	} {
		text := rendered(t, r, format)
		for _, want := range c.want {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %s", format, want)
			}
		}
		for _, never := range c.never {
			if strings.Contains(text, never) {
				t.Errorf("%s has %s", format, never)
			}
		}
	}
}

func TestTextKeepsTheWorstAndCountsTheRest(t *testing.T) {
	r := troubledFleet(40, "a", "b", "c", "d", "e")
	text := rendered(t, r, report.FormatText)
	for _, want := range []string{
		"c: The KV cache is full", "Change (now auto) --kv-cache-dtype fp8\n", "2 more findings",
		"e: 2026-03-01 15:03 to 15:23: down for 5m. Cause: The KV cache is full.", "3 lesser incidents", "200 Wh and 1.5 in GPU time",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
	if page := rendered(t, r, report.FormatMarkdown); strings.Contains(text, "d: The KV") || !strings.Contains(page, "e: The KV") || strings.Contains(page, "more findings") {
		t.Error("the lesser findings are not in the long formats alone")
	}
}

func TestChangeIsWhatTheBoundsProve(t *testing.T) {
	exact, between := figure.Exactly, func(lower, upper float64) figure.Estimate { return figure.Between(lower, lower, upper) }
	for _, c := range []struct {
		now, then figure.Estimate
		unit      catalog.Unit
		want      report.Text
	}{
		{exact(3), exact(2), catalog.Seconds, report.Text{Text: "up 50%", Tone: report.Bad}},
		{exact(0), exact(2), catalog.Seconds, report.Text{Text: "down 100%", Tone: report.Good}},
		{exact(2), exact(0), catalog.Seconds, report.Text{Text: "up", Tone: report.Bad}},
		{exact(0), exact(0), catalog.Ratio, report.Text{Text: "unchanged", Tone: report.Muted}},
		{exact(0.4), exact(0.5), catalog.Ratio, report.Text{Text: "down 10 points", Tone: report.Good}},
		{figure.Between(1, 1.1, 2), figure.Between(1, 1.9, 2), catalog.Seconds, report.Text{Text: "none proven", Tone: report.Muted}},
		{between(2, 4), between(1, 2), catalog.Seconds, report.Text{Text: "up at most 300%", Tone: report.Bad}},
		{between(1, 2), between(4, 5), catalog.Seconds, report.Text{Text: "down 50% to 80%", Tone: report.Good}},
		{between(1, 2), between(0.0005, 0.001), catalog.Seconds, report.Text{Text: "1,000 to 4,000 times as much", Tone: report.Bad}},
		{between(60, math.Inf(1)), between(1, 2), catalog.Seconds, report.Text{Text: "above 30 times as much", Tone: report.Bad}},
		{between(6, math.Inf(1)), between(1, 2), catalog.Seconds, report.Text{Text: "up at least 200%", Tone: report.Bad}},
	} {
		if got := change(c.now, c.then, c.unit, slo.AtMost); got != c.want {
			t.Errorf("%v after %v: got %v, want %v", c.now, c.then, got, c.want)
		}
	}
}

func TestTotalsOfDifferentCoverageAreNotCompared(t *testing.T) {
	r := troubledFleet(8, "a")
	r.Comparison.Coverage = 0.5
	total, rate := r.appendCompared(nil, figure.Total(catalog.OutputTokens), "")[0], r.appendCompared(nil, figure.Rate(catalog.OutputTokens), "")[0]
	if total[3].Text != "coverage differs" || rate[3].Text != "unchanged" {
		t.Errorf("%v, %v", total, rate)
	}
}

func TestHeadroomClaimsNoMoreThanWasSeen(t *testing.T) {
	for want, h := range map[string]*analyzer.Headroom{
		"limit not reached: the service objectives held at the highest load judged, 900 tok/s":                                     {PeakLoad: 900},
		"limit not reached: no service objective was proven missed at the highest load judged, 900 tok/s (unproven there: itl_p9)": {PeakLoad: 900, Unproven: []string{"itl_p9"}},
		"the service objectives held up to 600 tok/s; the highest load judged, 900 tok/s, was 150% of that":                        {PeakLoad: 900, Reached: true, Limit: new(600.0)},
		"none: service objectives were mostly missed at every load up to the highest judged, 900 tok/s":                            {PeakLoad: 900, Reached: true},
	} {
		if got := headroomSentence(h); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
