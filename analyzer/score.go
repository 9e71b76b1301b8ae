package analyzer

import (
	"fmt"
	"strings"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// A window is a stretch of history to judge.
type window struct{ *measure.Window }

// score returns the percentage of outcomes that are met, or nil if there are none.
func score(outcomes []Outcome) *float64 {
	if len(outcomes) == 0 {
		return nil
	}
	return new(100 * float64(count(outcomes, slo.Met)) / float64(len(outcomes)))
}

func count(outcomes []Outcome, verdict slo.Verdict) (n int) {
	for _, o := range outcomes {
		if o.Verdict == verdict {
			n++
		}
	}
	return n
}

func (w window) judge(objective slo.Objective) Outcome {
	o := Outcome{Objective: objective, Verdict: slo.NoData}
	value, absent := w.Figure(o.Figure)
	if absent != "" {
		o.Reason = string(absent)
		return o
	}
	o.Value, o.Verdict, o.Narrow = &value, o.Judge(value), o.IsNarrow(value)
	if achievement, known := o.Objective.Achievement(value); known {
		o.Achievement = &achievement
	}
	if budget := o.Budget(); budget > 0 {
		bad := value
		if o.Figure.Stat == catalog.Quantile {
			bad = w.Sum.Histograms[o.Figure.Signal].Above(o.Target)
		}
		o.BudgetUsed = new(bad.Scaled(1 / budget))
	}
	switch share := w.shareWith(o.Figure) * w.trafficWith(o.Figure); {
	case w.M.Partial:
		o.Verdict, o.Narrow, o.Reason = slo.Undetermined, false, "the server's answers may lack data"
	case o.Verdict == slo.Undetermined:
		w.explainBounds(&o)
	case share < mostly:
		o.Reason = fmt.Sprintf("its series cover only %s of the measured time and traffic", report.Quantity(share, catalog.Ratio))
		if o.Verdict == slo.Met {
			o.Verdict, o.Narrow = slo.Undetermined, false
		}
	case o.Figure.IsGPU():
		// GPUs come and go with their nodes, so this alone proves no fault.
		all := float64(len(w.Group.GPUs)) * w.Group.Known(w.Span).Seconds()
		if read := w.Sum.Gauges[o.Figure.Signal].Seconds / all; read < mostly {
			o.Reason = "the GPUs were read for only " + report.Quantity(read, catalog.Ratio) + " of the time, on average"
		}
	}
	return o
}

// mostly is the share of the measured time for which a figure's series must
// exist. Below it a metric has vanished, and what it missed cannot pass.
const mostly = 0.9

// shareWith returns the share of the scraped time in which f's series existed.
func (w window) shareWith(f catalog.Figure) float64 {
	var with, all time.Duration
	for i := w.First; i < w.End; i++ {
		t, scraped := &w.Group.Tiles[i], w.Group.Scraped.Inside(w.M.Grid.Tile(i)).Duration()
		present := t.Has(f.Signal)
		switch f.Stat {
		case catalog.HitRatio, catalog.GPUHitRatio, catalog.ExternalHitRatio:
			_, present = t.Reuse()
			present = present || t.Counters[catalog.PromptTokens] == 0
		case catalog.ErrorRatio:
			present = t.Errors.Attempts > 0 || t.Counters[catalog.Requests] == 0 || present
		default:
			// Some engines create a histogram at its first sample.
			present = present || f.Signal.Kind == catalog.Histogram && t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens] == 0
		}
		if all += scraped; present {
			with += scraped
		}
	}
	if all == 0 {
		return 1
	}
	return float64(with) / float64(all)
}

// trafficWith returns the share of output tokens that came from replicas with
// the series of a service figure.
func (w window) trafficWith(f catalog.Figure) float64 {
	var with, all float64
	for _, r := range w.Group.Replicas {
		tokens := r.Total.Counters[catalog.OutputTokens]
		if all += tokens; r.Total.Has(f.Signal) || f.Stat == catalog.ErrorRatio && r.Total.Errors.Attempts > 0 {
			with += tokens
		}
	}
	if all == 0 || !f.IsService() || w.Group.FromTap(f) || w.M.Recorded { // Recorded replicas are alike.
		return 1
	}
	return with / all
}

// explainBounds says why an objective's bounds lie on both sides of its target.
func (w window) explainBounds(o *Outcome) {
	switch o.Figure.Stat {
	case catalog.Quantile:
		h := w.Sum.Histograms[o.Figure.Signal]
		o.Reason = "the histogram has no bucket edge at " + report.Quantity(o.Target, o.Figure.Unit)
		var exact []string
		for _, edge := range h.Around(o.Target) {
			onEdge := o.Objective
			onEdge.Target = edge
			e := Edge{Target: edge, Within: 1 - h.Above(edge).Value, Verdict: onEdge.Judge(*o.Value)}
			o.Edges = append(o.Edges, e)
			exact = append(exact, fmt.Sprintf("%s within %s (%s)", report.Quantity(e.Within, catalog.Ratio), report.Quantity(edge, o.Figure.Unit), e.Verdict))
		}
		if len(exact) > 0 {
			o.Reason += ". Exact at the nearest edges: " + strings.Join(exact, ", ")
		}
		if w.Group.FromTap(o.Figure) {
			o.Reason += ". Restart the tap with this configuration file, and it adds that edge"
		} else {
			o.Reason += ". Put the target on an edge, add one with vLLM's --custom-histogram-buckets, or send all traffic through the exporter's tap (--tap.listen-address)"
		}
	case catalog.ErrorRatio:
		switch counted, _ := w.Sum.Errors.Ratio(); {
		case o.Judge(counted) == slo.Met:
			o.Reason = fmt.Sprintf("no replica served for %s, and requests that failed then were not counted", report.Duration(w.Group.Down.Inside(w.Span).Duration()))
		case w.Sum.Has(catalog.HTTPRequests):
			o.Reason = "5xx replies and requests finished by an error may be the same requests or different ones"
		default:
			o.Reason = "without http_requests_total, requests that failed before they were scheduled are not counted"
		}
	default:
		switch reuse, counted := w.Sum.Reuse(); {
		case !counted:
			o.Reason = fmt.Sprintf("this engine exports only its hit ratio since start (%s), which says nothing certain of a range", report.Quantity(o.Value.Value, catalog.Ratio))
		case reuse.Uncounted:
			o.Reason = "for some prompts no cache counter says where the tokens came from"
		case reuse.Overlaps:
			o.Reason = "the engine does not count external hits, and LMCache's own hits overlap those of the GPU cache"
		default:
			o.Reason = "the engine looked up more tokens than it was sent: it counts waiting requests again"
		}
	}
}
