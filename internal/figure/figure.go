// Package figure defines each figure once. A figure's file has its value from counts,
// which reports use, beside its PromQL, which rules and dashboards use.
package figure

import (
	"errors"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Stat says how a figure is computed.
type Stat int

// The statistics. Those from StatTotalRate on combine several signals, and their Figure
// names the signal that they need first.
const (
	StatTotal    Stat = iota // A counter's growth.
	StatRate                 // A counter's growth per measured second.
	StatMean                 // The mean of a gauge over time, or of a histogram's samples.
	StatMax                  // The highest reading of a gauge on any one engine.
	StatQuantile             // A histogram's quantile.
	StatTotalRate
	StatPeakRate
	StatLowRate
	StatHitRatio
	StatLMCacheHitRatio
	StatErrorRatio
	StatAbandonedRatio
	StatAvailability
	StatGPUMemory
)

// A Figure is one number that a report can show and an objective can judge.
type Figure struct {
	// Name ends with the unit, as in "ttft_p95_seconds".
	Name     string
	Title    string
	Unit     catalog.Unit
	Signal   *catalog.Signal
	Stat     Stat
	Quantile float64
}

// Counts are what a figure is computed from: what some replicas did in some time.
type Counts struct {
	tally.Tally
	// Steps cut that time up, and only rates and the means of amounts need them. FineSteps
	// are those in which peak and low rates are taken.
	Steps, FineSteps []Step
}

// A Step is a short stretch of time with what was counted in it.
type Step struct {
	*tally.Tally
	Length time.Duration
	// Scraped is how long any replica was read, and Down how long none served. Known is how
	// long every replica's counters are known, and so is the time to divide their growth by.
	Scraped, Down, Known time.Duration
}

// A Query is a figure as PromQL, with a series for each deployment.
type Query struct {
	// Value is the best guess. It is empty for a figure that has only bounds.
	Value string
	// Lower and Upper are what the data proves.
	Lower, Upper string
}

func exactQuery(value string) Query { return Query{value, value, value} }

// A Window is the time that a query covers.
type Window struct {
	// Length may be a dashboard's variable.
	Length string
	// IsWhole says that the query sums up a whole range, and is not one point of a graph.
	IsWhole bool
}

// RecordedWindow is the window of the rates that rules record.
var RecordedWindow = Window{Length: promql.Duration(EventsWindow)}

// RecordName returns the name of a series that rules record of f for each deployment.
func (f Figure) RecordName(suffix string) string {
	return "deployment:booster_" + strings.ReplaceAll(f.ShortName(), ".", "_") + suffix
}

func (win Window) rate() promql.Reading { return promql.Over("rate", win.Length) }

// mean averages over a whole range what a graph shows as it is.
func (win Window) mean(expr string) string {
	if !win.IsWhole {
		return expr
	}
	return promql.OverTime("avg", win.Length, expr)
}

// A definition holds the two forms of a statistic.
type definition struct {
	value func(Figure, *Counts) (Estimate, error)
	query func(Figure, query.Writer, Window) Query
}

func (f Figure) definition() definition {
	switch f.Stat {
	case StatTotal:
		return definition{totalOf, totalQuery}
	case StatRate, StatTotalRate:
		return definition{rateOf, rateQuery}
	case StatPeakRate, StatLowRate:
		return definition{extremeRateOf, extremeRateQuery}
	case StatMax:
		return definition{maxOf, maxQuery}
	case StatQuantile:
		return definition{percentileOf, percentileQuery}
	case StatHitRatio:
		return definition{hitRatioOf, hitRatioQuery}
	case StatLMCacheHitRatio:
		return definition{lmcacheHitRatioOf, lmcacheHitRatioQuery}
	case StatErrorRatio, StatAbandonedRatio:
		return definition{shareOf, shareQuery}
	case StatAvailability:
		return definition{availabilityOf, availabilityQuery}
	case StatGPUMemory:
		return definition{gpuMemoryOf, gpuMemoryQuery}
	default:
		return definition{meanOf, meanQuery}
	}
}

// Of computes f. The error says why it has no value.
func (f Figure) Of(c *Counts) (Estimate, error) { return f.definition().value(f, c) }

// OfTally computes a figure that does not depend on the passing of time.
func (f Figure) OfTally(t *tally.Tally) (Estimate, error) { return f.Of(&Counts{Tally: *t}) }

// Query writes f as PromQL. Its expressions are empty if the inventory lacks what f needs.
func (f Figure) Query(w query.Writer, win Window) Query { return f.definition().query(f, w, win) }

// NotExportedError says that there is no series of a signal.
type NotExportedError struct{ Signal *catalog.Signal }

func (e NotExportedError) Error() string { return "no series gives " + e.Signal.Title }

// The other reasons that a figure has no value.
var (
	ErrNoRequests = errors.New("no requests in this range")
	ErrTooShort   = errors.New("too little of the range was measured")
)

var latencies = []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E, catalog.QueueTime, catalog.PrefillTime}

// IsLatency reports whether f is a statistic of a time that requests take.
func (f Figure) IsLatency() bool { return slices.Contains(latencies, f.Signal) }

// IsService reports whether f describes what a client gets: an answer, and in what time.
// The other figures fall whenever demand is low.
func (f Figure) IsService() bool {
	return f.IsLatency() || f == ErrorRatio || f == AbandonedRatio || f == Availability
}

// IsGPU reports whether f comes from a GPU exporter.
func (f Figure) IsGPU() bool { return f.Signal.IsGPU() }

// derived returns a counter that this package keeps in a tally, beside those of the catalog.
func derived(name string) *catalog.Signal { return &catalog.Signal{Name: name, Kind: catalog.Counter} }

// Derive adds to the tally of one replica what must be worked out before replicas are added up.
func Derive(t *tally.Tally) {
	deriveHits(t)
	deriveFailures(t)
}
