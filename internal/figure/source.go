package figure

import (
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Sources says which of a deployment's figures come from its taps, and not from its engines.
type Sources struct {
	// TapShare is the part of the traffic that passed through the taps, up to 1.
	TapShare float64
	// SeesAll says that this is all of it, so that the taps know how every request ended.
	SeesAll bool
	// Latencies lists the engine's histograms that the taps' replace.
	Latencies []*catalog.Signal
}

// Gives reports whether a figure comes from the taps. s may be nil.
func (s *Sources) Gives(f Figure) bool {
	isOutcome := f == ErrorRatio || f == AbandonedRatio
	return s != nil && (s.SeesAll && isOutcome || slices.Contains(s.Latencies, f.Signal))
}

// TapLatencies are the engine's latencies that a tap measures too.
var TapLatencies = []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E}

// tapCoverage returns the share of a window's traffic that taps must see to stand for all of
// it. It is 99%, less an allowance for the 30 s between the scrapes of a tap and its engine.
func tapCoverage(window time.Duration) float64 {
	return 0.99 - min(float64(30*time.Second)/float64(window), 0.09)
}

// perRequest returns the latency that has one sample for each request with samples of another.
func perRequest(latency *catalog.Signal) *catalog.Signal {
	if latency == catalog.ITL {
		return catalog.TTFT
	}
	return latency
}

// ChooseSources decides on the sources for a deployment's steps. It returns nil if there is no tap.
func ChooseSources(steps []tally.Tally, length time.Duration) *Sources {
	if column(steps, catalog.TapRequests) == nil {
		return nil
	}
	sum, enough := tally.Sum(steps), tapCoverage(length)
	s := &Sources{TapShare: tapShare(&sum)}
	s.SeesAll = s.TapShare >= enough
	for _, latency := range TapLatencies {
		timed := sum.Histograms[catalog.AtTap[perRequest(latency)]].Count
		atEngines := sum.Histograms[perRequest(latency)].Count
		// An engine counts each choice of a reply as a request, and a reply that is not streamed has no TTFT at the tap.
		timesAll := timed+sum.Counters[catalog.TapExtraChoices] >= enough*atEngines
		if atEngines == 0 {
			timesAll = s.SeesAll && timed >= enough*sum.Counters[catalog.TapServed]
		}
		if timed > 0 && timesAll {
			s.Latencies = append(s.Latencies, latency)
		}
	}
	return s
}

// Apply puts the taps' counts into a deployment's steps, wherever they know more than the engines'. s may be nil.
func (s *Sources) Apply(steps []tally.Tally) {
	if s == nil {
		return
	}
	addTapFailures(steps, s.SeesAll)
	for _, latency := range s.Latencies {
		replaceLatency(steps, latency)
	}
}

// Inputs returns the signals that the events of a service figure are counted from. s may be nil.
func (s *Sources) Inputs(f Figure) (signals []*catalog.Signal) {
	switch {
	case f == ErrorRatio:
		signals = []*catalog.Signal{catalog.HTTPRequests, catalog.HTTPErrors, catalog.FinishErrors, catalog.Rejections, catalog.FailedRequests, catalog.Requests}
		if s != nil {
			signals = append(signals, catalog.TapRequests, catalog.TapErrors)
		}
	case f == AbandonedRatio && s != nil:
		signals = []*catalog.Signal{catalog.TapRequests, catalog.TapAbandoned}
	case f.IsLatency() && s.Gives(f):
		signals = []*catalog.Signal{catalog.AtTap[f.Signal]}
	case f.IsLatency():
		signals = []*catalog.Signal{f.Signal}
	}
	if f.Signal == catalog.TTFT && s != nil {
		signals = append(signals, catalog.TapUnanswered)
	}
	return signals
}

func tapShare(t *tally.Tally) float64 {
	n := t.Counters
	seen, all := n[catalog.TapTokens], n[catalog.OutputTokens]
	if t.Has(catalog.Requests) {
		// A replica without a tap may answer only with 5xx, and so finish no request.
		seen = n[catalog.TapServed] + n[catalog.TapExtraChoices] + min(n[catalog.TapErrors], n[failed])
		all = n[catalog.Requests] - n[catalog.FinishErrors] + n[failed]
	}
	if all <= 0 {
		return 1
	}
	return min(seen/all, 1)
}

func replaceLatency(steps []tally.Tally, latency *catalog.Signal) {
	for i := range steps {
		if h, ok := steps[i].Histograms[catalog.AtTap[latency]]; ok || steps[i].Has(latency) {
			steps[i].SetHistogram(latency, h)
		}
		delete(steps[i].Histograms, atPrefillPool[latency])
	}
}

// choiceWindow is long enough that a few requests do not change the source.
const choiceWindow = 15 * time.Minute

var (
	choiceRate     = promql.Over("rate", promql.Duration(choiceWindow))
	choiceCoverage = strconv.FormatFloat(tapCoverage(choiceWindow), 'f', 3, 64)
)

// fallsShort has a series for each deployment in which a count is well under another.
func fallsShort(part, whole string) string {
	return promql.Format("(%s < %s * %s)", part, choiceCoverage, whole)
}

// tapSeesAll has a series for each deployment whose taps see all of its traffic.
func tapSeesAll(w query.Writer) string {
	growth := func(s *catalog.Signal) string { return w.Once(w.Series(s, choiceRate)) }
	served := promql.Plus(w.ByDeployment(), growth(catalog.TapRequests), growth(catalog.TapExtraChoices))
	var withoutRequests string
	if !w.Has(catalog.Requests) || w.HasFrom(catalog.LlamaCpp, catalog.OutputTokens) {
		withoutRequests = promql.Unless(fallsShort(growth(catalog.TapTokens), growth(catalog.OutputTokens)), nil, growth(catalog.Requests))
	}
	short := promql.Or(fallsShort(served, growth(catalog.Requests)), withoutRequests)
	return w.Record("deployment:booster_tap_sees_all:info", "The deployments whose traffic passes through taps.",
		promql.Unless(promql.Format("(%s > 0)", growth(catalog.TapRequests)), nil, short))
}

// TapGives has a series for each deployment whose taps stand for a latency.
func TapGives(w query.Writer, latency *catalog.Signal) string {
	latency = perRequest(latency)
	if !w.Has(catalog.AtTap[latency]) {
		return ""
	}
	timed, atEngines := w.PerDeployment(w.Count(catalog.AtTap[latency], choiceRate)), w.Once(w.Count(latency, choiceRate))
	withChoices := promql.Plus(w.ByDeployment(), timed, w.PerDeployment(w.Series(catalog.TapExtraChoices, choiceRate)))
	gives := promql.Format("(%s >= %s * (%s > 0))", withChoices, choiceCoverage, atEngines)
	if atEngines == "" || w.HasFrom(catalog.LlamaCpp, catalog.OutputTokens) {
		untimed := fallsShort(timed, w.PerDeployment(w.Series(catalog.TapServed, choiceRate)))
		gives = promql.Or(gives, promql.Unless(tapSeesAll(w), nil, promql.Or(atEngines, untimed)))
	}
	return w.Record("deployment:booster_tap_gives_"+latency.Name+":info", "The deployments whose taps time all requests that the engines do.", gives)
}

// preferTap writes an expression for the taps' histogram where they stand for a latency,
// and for the engines' where they do not.
func preferTap(w query.Writer, latency *catalog.Signal, write func(histogram *catalog.Signal) string) string {
	var atTap string
	if w.Has(catalog.AtTap[latency]) {
		atTap = promql.And(write(catalog.AtTap[latency]), w.ByDeployment(), TapGives(w, latency))
	}
	return promql.First(w.ByDeployment(), atTap, write(latency))
}
