package dashboards

import (
	"cmp"
	"fmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// tapCoverage is the share of the range's traffic that taps must see. As in a
// report, it allows for 30 seconds between the scrapes of a tap and its engine.
var tapCoverage = fmt.Sprintf("scalar(clamp_min(vector(%s - 30 / $__range_s), %s))", number(catalog.TapCoverage), number(query.ShortTapCoverage))

// overRange reads each counter's rate in the dashboard's range, so that one
// source serves a whole graph and the verdict above it.
func overRange(selector string) string { return "rate(" + selector + "[" + wholeRange + "] @ end())" }

// atTap returns f as the tap measures it. Its Signal is nil if the tap cannot.
func atTap(f catalog.Figure) catalog.Figure {
	if f.Stat == catalog.ErrorRatio || f.Stat == catalog.AbandonedRatio {
		f.Signal = catalog.TapRequests
	} else {
		f.Signal = catalog.AtTap[f.Signal]
	}
	return f
}

// tapSpeaks is 1 if the taps may speak for a figure of every model in the view,
// and otherwise has no series.
func (v view) tapSpeaks(f catalog.Figure) string {
	if !v.Has(atTap(f).Signal) {
		return ""
	}
	seen, missed := v.Series(catalog.TapRequests, overRange), v.Untapped(overRange, tapCoverage)
	if timed := query.TimedBy(f.Signal); timed != nil {
		seen, missed = v.Count(timed, overRange), either(missed, v.Untimed(timed, overRange, tapCoverage))
	}
	return expr("(group(%s > 0) unless on () %s)", seen, missed)
}

// preferTap writes an expression for the taps' version of a figure where they
// may speak, and for the engines' where they may not.
func (v view) preferTap(f catalog.Figure, write func(catalog.Figure) string) string {
	var atEngine string
	if f.Stat != catalog.AbandonedRatio {
		atEngine = write(f)
	}
	speaks := v.tapSpeaks(f)
	if speaks == "" {
		return atEngine
	}
	fromTap := expr("((%s) and on () %s)", write(atTap(f)), speaks)
	if f.Stat == catalog.ErrorRatio && fromTap != "" && atEngine != "" {
		// A tap with requests always has a ratio. Repeating the condition would bring
		// the query to the 16 KiB that VictoriaMetrics allows.
		return expr("(%s or on () %s)", fromTap, atEngine)
	}
	return either(fromTap, expr("((%s) unless on () %s)", atEngine, speaks))
}

// ofOutcomes returns the share of the taps' requests that a signal counts.
func (v view) ofOutcomes(part *catalog.Signal, window string) string {
	read := query.Over("rate", window)
	return ratio(sum(v.Series(part, read)), sum(v.Series(catalog.TapRequests, read)))
}

// tapOutage has a series if at some minute no tap was up to count failures.
func (v view) tapOutage() string {
	up := expr("max(%s and on (job, instance) %s)", v.targets(catalog.Up), v.Series(catalog.TapServed, inRange))
	return expr("(%s == 0)", overTime("min", wholeRange, up))
}

// measured returns a latency or, if the engines lack it, the tap's.
func (v view) measured(latency *catalog.Signal) *catalog.Signal {
	if v.Has(latency) {
		return latency
	}
	return cmp.Or(catalog.AtTap[latency], latency)
}

// sources says where each objective that the tap can measure was measured.
func (v view) sources(objectives []slo.Objective) panel {
	var each []series
	for _, o := range objectives {
		each = append(each, states(o.Figure.Title, expr("%s or vector(0)", v.tapSpeaks(o.Figure)), state{"engine", neutral}, state{"tap", neutral}))
	}
	return stat("Measured at", catalog.Count, "The tap speaks if it saw the traffic of every chosen model over the range, and for TTFT and ITL if the replies were streamed. "+
		"Choosing an instance leaves the taps out.", each...)
}

func tapRow(f fleet) row {
	const about = " Only what passes through the tap; the instance variable does not apply."
	v := f.ofModels(chosenModels())
	return newRow("Tap",
		graph("Requests by outcome", catalog.PerSecond, "How requests ended for their clients."+about,
			line("{{outcome}}", sumBy(string(catalog.OutcomeLabel), v.Series(catalog.TapRequests, rate)))),
		graph(catalog.RequestAbandonedRatio.Title, catalog.Ratio, "Share of the requests whose client hung up, as at a timeout."+about,
			line("abandoned", v.ofOutcomes(catalog.TapAbandoned, recent))).against(v.target(catalog.RequestAbandonedRatio)),
	)
}
