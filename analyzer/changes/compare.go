package changes

import (
	"math"
	"slices"
	"time"

	"github.com/aclements/go-moremath/stats"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/timespan"
)

// Design says which replicas and times a comparison sets against each other.
type Design string

// The designs.
const (
	BeforeAfter  Design = "before_after"  // The old replicas before the rollout, and the new ones since.
	CanaryStable Design = "canary_stable" // The old and the new replicas while both served.
)

// A Comparison sets the new replicas of a rollout against the old. In a canary's, before means stable.
type Comparison struct {
	Design Design `json:"design"`
	// Missing says why there are no effects.
	Missing string `json:"missing,omitempty"`
	// Start and End enclose the time of the new replicas that was compared.
	Start      time.Time `json:"start,omitzero"`
	End        time.Time `json:"end,omitzero"`
	LoadBefore Load      `json:"load_before,omitzero"`
	LoadAfter  Load      `json:"load_after,omitzero"`
	Effects    []Effect  `json:"effects,omitempty"`
}

// Cause says what moved a figure.
type Cause string

// The causes.
const (
	TheChange    Cause = "change"       // It differs at equal load.
	TheTraffic   Cause = "traffic"      // It differs, but not at equal load.
	Unchanged    Cause = "none"         // It differs neither way.
	Undetermined Cause = "undetermined" // The data cannot tell.
)

// An Effect is what happened to one figure.
type Effect struct {
	Figure figure.Figure `json:"-"`
	Name   string        `json:"figure"`
	// Before and After are exact means at whatever load there was.
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Matched is nil if too few steps had equal load.
	Matched *Matched `json:"matched,omitempty"`
	Cause   Cause    `json:"cause"`
	// Reason says why the cause is undetermined.
	Reason string `json:"reason,omitempty"`
}

// IsWorse reports whether the change made the figure worse.
func (e Effect) IsWorse() bool { return e.Cause == TheChange && e.Matched.After > e.Matched.Before }

// Matched holds exact means over pairs of steps with equal load.
type Matched struct {
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Low and High are the 95% confidence interval of After less Before.
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
	Steps int     `json:"steps"`
	// IsLighter says that the new replicas had less load instead, and were worse nonetheless.
	IsLighter bool `json:"lighter_load,omitempty"`
}

// Figures are those that a comparison has, where the engines export them.
var Figures = []figure.Figure{figure.Mean(catalog.TTFT), figure.Mean(catalog.ITL), figure.ErrorRatio}

const (
	// Neighbouring steps are alike, so the interval comes from the spread of a few long batches.
	batches    = 6
	confidence = 0.95
	// leastRequests is the fewest on each side of a comparison.
	leastRequests = 50
	// A latency matters if it moves by latencyMargin of itself, and the error ratio by errorMargin.
	latencyMargin = 0.1
	errorMargin   = 0.001
	// loadSensitivity is how many times as fast as the load a latency may grow, as it does near
	// saturation. What the loads of matched steps differ by explains that much.
	loadSensitivity = 5
)

func (p *pool) compare(r rollout) []Comparison {
	if p.m.Recorded {
		return []Comparison{{Design: BeforeAfter, Missing: "this range was read from recording rules, which have no replica's latency; choose a shorter one"}}
	}
	old, fresh := p.samplesOf(r.old), p.samplesOf(r.fresh)
	before, _ := partition(old, func(s sample) bool { return s.To <= r.first.From })
	all := []Comparison{compareSamples(BeforeAfter, before, fresh)}
	if stable, canary := during(old, fresh), during(fresh, old); len(canary) >= batches {
		all = append(all, compareSamples(CanaryStable, stable, canary))
		all[0].deferTo(all[1])
	}
	return all
}

// deferTo withdraws the blame for a figure in which the canary did not differ from stable.
// The canary is the better evidence, since both its sides had the same hours.
func (c *Comparison) deferTo(canary Comparison) {
	for i, e := range c.Effects {
		isSame := slices.ContainsFunc(canary.Effects, func(o Effect) bool { return o.Figure == e.Figure && o.Cause == Unchanged })
		if e.Cause == TheChange && isSame {
			c.Effects[i].Cause, c.Effects[i].Reason = Undetermined, "the old replicas did the same meanwhile"
		}
	}
}

// during returns the samples of the steps that others has too.
func during(samples, others []sample) []sample {
	steps := map[timespan.Span]bool{}
	for _, s := range others {
		steps[s.Span] = true
	}
	shared, _ := partition(samples, func(s sample) bool { return steps[s.Span] })
	return shared
}

func compareSamples(design Design, before, after []sample) Comparison {
	c := Comparison{Design: design}
	switch {
	case len(after) == 0:
		c.Missing = "the new replicas served no request in a whole step after their warm-up"
		return c
	case len(before) == 0:
		c.Missing = "the old replicas served no request in a whole step before it"
		return c
	}
	sumBefore, sumAfter := total(before), total(after)
	c.Start, c.End = after[0].From.Time().UTC(), after[len(after)-1].To.Time().UTC()
	c.LoadBefore, c.LoadAfter = sumBefore.load(), sumAfter.load()
	equal, lighter := pairsOf(match(before, after, Load.isEqual)), pairsOf(match(before, after, Load.isNoHeavier))
	for _, f := range Figures {
		meanBefore, hasBefore := sumBefore.mean(f)
		meanAfter, hasAfter := sumAfter.mean(f)
		if hasBefore && hasAfter {
			e := Effect{Figure: f, Name: f.Name, Before: meanBefore, After: meanAfter}
			e.attribute(equal, lighter, !c.LoadAfter.isEqual(c.LoadBefore))
			c.Effects = append(c.Effects, e)
		}
	}
	if len(c.Effects) == 0 {
		c.Missing = "the replicas tell neither their latency nor their errors"
	}
	return c
}

func (s *sample) mean(f figure.Figure) (float64, bool) {
	value, err := f.OfTally(&s.Tally)
	return value.Value, err == nil
}

// pairs are matched samples, added up in all and in each batch.
type pairs struct {
	before, after           sample
	batchBefore, batchAfter []sample
	steps                   int
}

// pairsOf returns nil if there are too few.
func pairsOf(before, after []sample) *pairs {
	p := &pairs{before: total(before), after: total(after), steps: len(after)}
	if p.steps < batches || min(p.before.Counters[catalog.Requests], p.after.Counters[catalog.Requests]) < leastRequests {
		return nil
	}
	for i := range batches {
		from, to := i*p.steps/batches, (i+1)*p.steps/batches
		p.batchBefore, p.batchAfter = append(p.batchBefore, total(before[from:to])), append(p.batchAfter, total(after[from:to]))
	}
	return p
}

// means returns nil if there are no pairs, or if a batch lacks the figure.
func (p *pairs) means(f figure.Figure) *Matched {
	if p == nil {
		return nil
	}
	differences := make([]float64, batches)
	for i := range differences {
		before, hasBefore := p.batchBefore[i].mean(f)
		after, hasAfter := p.batchAfter[i].mean(f)
		if !hasBefore || !hasAfter {
			return nil
		}
		differences[i] = after - before
	}
	centre, _, high := stats.MeanCI(differences, confidence)
	m := &Matched{Steps: p.steps}
	m.Before, _ = p.before.mean(f)
	m.After, _ = p.after.mean(f)
	m.Low, m.High = m.After-m.Before-(high-centre), m.After-m.Before+(high-centre)
	return m
}

// provesChange reports whether a difference is certain, large enough to matter, and more than the loads explain.
func (p *pairs) provesChange(f figure.Figure, m *Matched) bool {
	least, greatest := p.after.load().over(p.before.load())
	margin := marginOf(f, m.Before)
	isWorse := m.Low > 0 && m.After-m.Before >= margin && m.After > m.Before*math.Exp(loadSensitivity*greatest)
	isBetter := m.High < 0 && m.Before-m.After >= margin && m.After < m.Before*math.Exp(loadSensitivity*least)
	return isWorse || isBetter
}

func marginOf(f figure.Figure, before float64) float64 {
	if f == figure.ErrorRatio {
		return errorMargin
	}
	return latencyMargin * before
}

// attribute sets the effect's cause.
func (e *Effect) attribute(equal, lighter *pairs, loadDiffers bool) {
	e.Cause = Undetermined
	if e.Matched = equal.means(e.Figure); e.Matched == nil {
		if m := lighter.means(e.Figure); m != nil && m.After > m.Before && lighter.provesChange(e.Figure, m) {
			m.IsLighter, e.Matched, e.Cause = true, m, TheChange
		} else {
			e.Reason = "too few steps had equal load"
		}
		return
	}
	isSameAtEqualLoad := max(-e.Matched.Low, e.Matched.High) < marginOf(e.Figure, e.Matched.Before)
	hasMoved := math.Abs(e.After-e.Before) >= marginOf(e.Figure, e.Before)
	switch {
	case equal.provesChange(e.Figure, e.Matched):
		e.Cause = TheChange
	case !isSameAtEqualLoad:
		e.Reason = "at equal load it is neither clearly different nor clearly the same"
	case !hasMoved:
		e.Cause = Unchanged
	case loadDiffers:
		e.Cause = TheTraffic
	default:
		e.Reason = "it differs only in steps that have no match of equal load"
	}
}
