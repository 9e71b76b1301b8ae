package analyzer

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
)

// mostly is the share of the measured time for which a figure's series must
// exist. Below it a metric has vanished, and what it missed cannot pass.
const mostly = 0.9

// outcomesOf judges a deployment's objectives. It leaves out those that cannot apply to its kind of model.
func outcomesOf(w *measure.Window, objectives []slo.Objective) []Outcome {
	outcomes := []Outcome{}
	for _, o := range objectives {
		if applies(o.Figure, &w.Tally) {
			outcomes = append(outcomes, judge(w, o))
		}
	}
	return outcomes
}

// applies reports whether a figure means anything for a model that did such work. An embeddings
// model writes no token, and a reranker at most one, so neither has token gaps or a throughput.
func applies(f figure.Figure, t *tally.Tally) bool {
	writesNoText := figure.WritesNoText(t)
	switch f.Signal {
	case catalog.ITL, catalog.TPOT:
		return !writesNoText
	case catalog.OutputTokens:
		return !writesNoText || f == figure.Availability
	case catalog.TTFT:
		return !writesNoText || t.Histograms[catalog.TTFT].Count > 0
	default:
		return true
	}
}

// scoreOf returns the percentage of the scored outcomes that are met, or nil if there are none.
func scoreOf(outcomes []Outcome) *float64 {
	scored := slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Unasked })
	if len(scored) == 0 {
		return nil
	}
	return new(100 * float64(Count(scored, slo.Met)) / float64(len(scored)))
}

// Count returns how many of the outcomes have a verdict.
func Count(outcomes []Outcome, verdict slo.Verdict) (n int) {
	for _, o := range outcomes {
		if o.Verdict == verdict {
			n++
		}
	}
	return n
}

func judge(w *measure.Window, objective slo.Objective) Outcome {
	value, verdict, err := objective.Evaluate(&w.Counts)
	o := Outcome{Objective: objective, Verdict: verdict}
	if err != nil {
		o.Reason = string(w.Explain(err))
		wasIdle := w.Has(catalog.OutputTokens) && !hasTraffic(&w.Tally) && w.Group.Down.Duration() == 0
		o.Unasked = wasIdle && o.Figure.IsService() && o.Figure != figure.Availability
		return o
	}
	o.Value, o.Narrow = &value, verdict == slo.Met && o.Figure != figure.Availability && o.IsNarrow(value)
	if achievement, known := o.Objective.Achievement(value); known {
		o.Achievement = &achievement
	}
	if budget := o.Budget(); budget > 0 {
		o.BudgetUsed = new(o.Events(&w.Tally).Share().Scaled(1 / budget))
	}
	unanswered := w.Counters[catalog.TapUnanswered]
	switch share := timeWith(w, o.Figure) * trafficWith(w, o.Figure); {
	case w.M.Partial:
		o.Verdict, o.Narrow, o.Reason = slo.Undetermined, false, "the server's answers may lack data"
	case o.Verdict == slo.Undetermined:
		explainBounds(w, &o)
	case o.Verdict == slo.Missed && o.Figure.Signal == catalog.TTFT && o.HasBudget() && unanswered > 0:
		o.Reason = report.Plural(int(math.Round(unanswered)), "client") + " gave up before a first token, and those count as late"
	case share < mostly:
		o.Reason = fmt.Sprintf("its series cover only %s of the measured time and traffic", report.Quantity(share, catalog.Ratio))
		if o.Verdict == slo.Met {
			o.Verdict, o.Narrow = slo.Undetermined, false
		}
	case o.Figure.IsGPU() && !w.Group.GPUsJoined:
		// GPUs come and go with their nodes, so this alone proves no fault.
		all := float64(len(w.Group.GPUs)) * w.Group.Known(w.Span).Seconds()
		if read := w.Gauges[o.Figure.Signal].Seconds / all; read < mostly {
			o.Reason = "the GPUs were read for only " + report.Quantity(read, catalog.Ratio) + " of the time, on average"
		}
	}
	return o
}

func hasTraffic(t *tally.Tally) bool {
	counted := t.Counters[catalog.OutputTokens] + t.Counters[catalog.Requests] + figure.ErrorRatio.Events(t, 0).All + t.Histograms[catalog.TTFT].Count
	return counted > 0 || t.Gauges[catalog.RunningRequests].Max+t.Gauges[catalog.WaitingRequests].Max > 0
}

// timeWith returns the share of the scraped time in which f's series existed.
func timeWith(w *measure.Window, f figure.Figure) float64 {
	var with, all time.Duration
	for _, step := range w.Steps {
		if all += step.Scraped; hasSeries(step.Tally, f) {
			with += step.Scraped
		}
	}
	if all == 0 {
		return 1
	}
	return float64(with) / float64(all)
}

// hasSeries reports whether a step has f's series, or had no event that would have made them appear.
func hasSeries(t *tally.Tally, f figure.Figure) bool {
	switch {
	case f.Stat == figure.StatHitRatio:
		_, isCounted := figure.ReuseOf(t)
		return isCounted || t.Counters[catalog.PromptTokens] == 0
	case f == figure.ErrorRatio:
		return f.Events(t, 0).All > 0 || t.Counters[catalog.Requests] == 0 || t.Has(f.Signal)
	case f.Signal.Kind == catalog.Histogram:
		return t.Has(f.Signal) || t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens] == 0
	default:
		return t.Has(f.Signal) || f == figure.Availability
	}
}

// trafficWith returns the share of output tokens that came from replicas with the series of a service figure.
func trafficWith(w *measure.Window, f figure.Figure) float64 {
	var with, all float64
	for _, r := range w.Group.Replicas {
		tokens := r.Total.Counters[catalog.OutputTokens]
		countsErrors := f == figure.ErrorRatio && f.Events(&r.Total, 0).All > 0
		if all += tokens; r.Total.Has(f.Signal) || r.Role == deployment.Prefill || countsErrors {
			with += tokens
		}
	}
	if all == 0 || !f.IsService() || w.Group.Tap.Gives(f) || w.M.Recorded { // Recorded replicas are alike.
		return 1
	}
	return with / all
}

// explainBounds says why an objective's bounds lie on both sides of its target.
func explainBounds(w *measure.Window, o *Outcome) {
	reuse, isCounted := figure.ReuseOf(&w.Tally)
	switch {
	case o.Figure.Stat == figure.StatQuantile:
		explainBuckets(w, o)
	case o.Figure == figure.ErrorRatio && w.Has(catalog.HTTPRequests):
		o.Reason = "5xx replies and requests that failed in the engine may be the same requests or different ones"
	case o.Figure == figure.ErrorRatio:
		o.Reason = "without http_requests_total, requests that failed before they were scheduled are not counted"
	case !isCounted:
		o.Reason = fmt.Sprintf("this engine exports only its hit ratio since start (%s), which says nothing certain of a range", report.Quantity(o.Value.Value, catalog.Ratio))
	case reuse.Uncounted:
		o.Reason = "for some prompts no cache counter says where the tokens came from"
	case reuse.Overlaps:
		o.Reason = "the engine does not count external hits, and LMCache's own hits overlap those of the GPU cache"
	default:
		o.Reason = "the engine looked up more tokens than it was sent: it counts waiting requests again"
	}
}

func explainBuckets(w *measure.Window, o *Outcome) {
	const useTheTap = "send all traffic through the exporter's tap (--tap.listen-address)"
	if len(w.Group.Pools) > 1 && !w.Group.Tap.Gives(o.Figure) {
		o.Reason = "a request's time is that in the prefill pool plus that in the decode pool, and their histograms only bound the sum. To decide it, " + useTheTap
		return
	}
	o.Reason = "the histogram has no bucket edge at " + report.Quantity(o.Target, o.Figure.Unit)
	var exact []string
	for _, edge := range w.Histograms[o.Figure.Signal].Around(o.Target) {
		onEdge := o.Objective
		onEdge.Target = edge
		_, verdict, _ := onEdge.Evaluate(&w.Counts)
		e := Edge{Target: edge, Within: 1 - onEdge.Events(&w.Tally).Share().Value, Verdict: verdict}
		o.Edges = append(o.Edges, e)
		exact = append(exact, fmt.Sprintf("%s within %s (%s)", report.Quantity(e.Within, catalog.Ratio), report.Quantity(edge, o.Figure.Unit), e.Verdict))
	}
	if len(exact) > 0 {
		o.Reason += ". Exact at the nearest edges: " + strings.Join(exact, ", ")
	}
	if w.Group.Tap.Gives(o.Figure) {
		o.Reason += ". Restart the tap with this configuration file, and it adds that edge"
	} else {
		o.Reason += ". Put the target on an edge, add one with vLLM's --custom-histogram-buckets, or " + useTheTap
	}
}
