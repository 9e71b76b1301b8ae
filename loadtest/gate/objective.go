package gate

import (
	"fmt"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

// A Check is one run's verdict on one objective.
type Check struct {
	Run        string           `json:"run"`
	Name       string           `json:"name"`
	Comparison slo.Comparison   `json:"comparison"`
	Target     float64          `json:"target"`
	Figure     *figure.Estimate `json:"figure,omitempty"`
	Verdict    slo.Verdict      `json:"verdict"`
	Reason     string           `json:"reason,omitempty"`

	objective slo.Objective
}

func (c Check) verdict() Verdict {
	switch c.Verdict {
	case slo.Met:
		return Passed
	case slo.Missed:
		return Failed
	default:
		return NotJudged
	}
}

// isGated reports whether o counts. A default throughput or GPU target says
// nothing about a benchmark whose load and hardware it knows nothing of.
func isGated(o slo.Objective) bool { return o.Configured || o.Figure.IsService() }

func check(r *result.Run, o slo.Objective) Check {
	c := Check{Run: r.Source(), Name: o.Name(), Comparison: o.Comparison, Target: o.Target, Verdict: r.Judge(o), objective: o}
	value, known := r.Figure(o.Figure)
	if known {
		c.Figure = &value
	}
	count, isFew := r.HasFewSamples(o.Figure)
	switch {
	case c.Verdict == slo.Met && isFew:
		c.Verdict = slo.Undetermined
		c.Reason = fmt.Sprintf("It rests on %s, and needs %d. Send more requests.", report.Plural(count, "sample"), result.SamplesNeeded(o.Figure))
	case c.Verdict == slo.Met, known && c.Verdict == slo.Missed && o.Judge(value) == slo.Missed:
	case c.Verdict == slo.Missed:
		c.Reason = "Requests that had not finished by the end had already waited too long."
	case known && o.Judge(value) == slo.Met:
		c.Reason = "The server may have stalled at the end of the run. Look at its log, and run again."
	default:
		c.Reason = fmt.Sprintf("%s, or pass --skip-objective %s.", remedy(r, o), o.Name())
	}
	return c
}

// remedy says why r cannot settle o, and how to get a run that can.
func remedy(r *result.Run, o slo.Objective) string {
	switch f := o.Figure; {
	case !result.Measurable(o):
		return "A client cannot measure it. Gate with a --config that leaves it out"
	case f.IsService() && r.Requests.OK == 0 && r.Requests.Failed != nil:
		return "No request succeeded. Run again"
	case f == figure.ErrorRatio:
		return "The file does not count failed requests. Gate on the tool's raw result"
	case f.IsService() && f.Stat == figure.StatQuantile:
		return fmt.Sprintf("The file has no %s. Have the tool record it (for vllm bench serve: --percentile-metrics ttft,tpot,itl,e2el --metric-percentiles %g), "+
			"put the objective on a statistic that the file has", f.Title, f.Percent())
	case f.IsGPU() && r.Tool == result.Tool:
		return "The run does not give it. GPU figures need --exporter-url. Run again"
	default:
		return "The run does not give it. Gate with a --config that leaves it out"
	}
}
