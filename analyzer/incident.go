package analyzer

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// An Incident is a stretch in which a deployment was down or stalled, or clearly
// broke a service objective.
type Incident struct {
	deployment.ID
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Ongoing says that it had not ended when the range did.
	Ongoing bool `json:"ongoing,omitempty"`
	// StepSeconds is how exact its ends are.
	StepSeconds    float64 `json:"step_seconds"`
	DownSeconds    float64 `json:"down_seconds,omitempty"`
	StalledSeconds float64 `json:"stalled_seconds,omitempty"`
	// Requests is how many the engines counted meanwhile. Those that found no
	// engine, or whose clients gave up, are not among them.
	Requests *float64 `json:"requests,omitempty"`
	Broken   []Broken `json:"objectives"`
	// Findings holds the ids of what explains it, worst first.
	Findings []string `json:"findings"`
	// Replicas names those to blame, where it is not all of them.
	Replicas []string `json:"replicas,omitempty"`
}

// Broken is what an incident did to one objective.
type Broken struct {
	slo.Objective `json:"-"`
	Name          string           `json:"name"`
	Value         *figure.Estimate `json:"value,omitempty"`
	// BadEvents certainly broke the limit: requests, token gaps for ITL, or seconds for availability.
	BadEvents float64 `json:"bad_events,omitempty"`
	// BudgetSpent is their share of the whole range's budget.
	BudgetSpent *float64 `json:"budget_spent_ratio,omitempty"`
}

const (
	// Trouble with a pause of up to this long is one incident.
	longestLull = 5 * time.Minute
	// scrapeLag is how long a scrape that times out takes to be stored.
	scrapeLag = 15 * time.Second

	closeUpMargin = 10 * time.Minute
	mostCloseUps  = 8
)

// An episode is an incident in the making.
type episode struct {
	// whole is the model's whole range, and window the steps that cover the episode.
	whole, window *measure.Window
	objectives    []slo.Objective
	span          timespan.Span
	step          time.Duration
	stalled       time.Duration
	// sum has the watched signals of the steps in which it was found.
	sum tally.Tally
	// requests counts those of the steps that lie within it.
	requests float64
	// findings holds the ids of what explains it.
	findings []string
}

// requestsWithin leaves out the steps at the ends of an outage, which hold requests from before and after it.
func requestsWithin(span timespan.Span, grid timespan.Grid, steps []tally.Tally) float64 {
	var sum tally.Tally
	for i := grid.Index(span.From + 1); i <= grid.Index(span.To); i++ {
		if step := grid.At(i); step.Clip(span) == step {
			sum.Add(steps[i])
		}
	}
	return max(figure.ErrorRatio.Events(&sum, 0).All, sum.Counters[catalog.Requests], sum.Histograms[catalog.TTFT].Count)
}

// findEpisodes looks for trouble at the finest step that the measurement has.
func findEpisodes(m *measure.Measurement, g *measure.Group, objectives []slo.Objective) (found []*episode) {
	if m.Partial {
		return nil
	}
	grid, steps := m.Finest(g)
	var broken []timespan.Span
	for i := range steps {
		step := grid.At(i)
		if slices.ContainsFunc(objectives, func(o slo.Objective) bool { return breachOf(&steps[i], o).clear }) {
			broken = append(broken, step)
		}
	}
	stalls := g.Stalled()
	outages := stalls.Plus(g.Down)
	var whole *measure.Window
	for _, span := range timespan.Join(slices.Concat(broken, outages), longestLull) {
		e := &episode{objectives: objectives, span: span, step: grid.Step, stalled: stalls.Inside(span).Duration()}
		for i := grid.Index(span.From + 1); i <= grid.Index(span.To); i++ {
			e.sum.Add(steps[i])
		}
		if outages.Inside(span).Duration() == 0 && !e.isSignificant() {
			continue
		}
		if whole == nil {
			whole = m.Whole(g)
		}
		e.whole, e.window, e.requests = whole, m.Covering(g, span), requestsWithin(span, grid, steps)
		found = append(found, e)
	}
	return found
}

// isSignificant reports whether an objective broke by more than a few stray events.
func (e *episode) isSignificant() bool {
	return slices.ContainsFunc(e.objectives, func(o slo.Objective) bool {
		b := breachOf(&e.sum, o)
		return b.verdict == slo.Missed && (b.bad >= enoughEvents || o.Figure.Stat == figure.StatMean && b.clear)
	})
}

// harm orders episodes: the largest share of a budget that one spent, or of the
// range that it was out of service, over the default budget for errors.
func (e *episode) harm() float64 {
	out := e.whole.Group.Unavailable(e.span)
	worst := float64(out) / float64(e.whole.Span.Duration()) * 1000
	for _, b := range e.broken() {
		worst = max(worst, *cmp.Or(b.BudgetSpent, new(0.0)))
	}
	return worst
}

// worthACloseUp returns the worst episodes of those that finer steps would show better.
func worthACloseUp(episodes []*episode) []*episode {
	coarse := slices.DeleteFunc(slices.Clone(episodes), func(e *episode) bool {
		return e.whole.M.Grid.Step <= time.Minute || e.span.Duration() > e.whole.Span.Duration()/4
	})
	slices.SortStableFunc(coarse, func(a, b *episode) int { return cmp.Compare(b.harm(), a.harm()) })
	return coarse[:min(len(coarse), mostCloseUps)]
}

// refine takes the episode's ends and its window from a close-up.
func (e *episode) refine(m *measure.Measurement) {
	i := slices.IndexFunc(m.Deployments, func(g *measure.Group) bool { return g.Is(e.whole.Group.ID) })
	if i < 0 {
		return
	}
	seen := e.span
	if e.whole.M.Recorded {
		seen = seen.Widen(closeUpMargin) // A recorded window ends some minutes after what it holds.
	}
	parts := slices.DeleteFunc(findEpisodes(m, m.Deployments[i], e.objectives), func(part *episode) bool { return part.span.Clip(seen).Duration() == 0 })
	if len(parts) > 0 {
		e.span, e.step, e.stalled = timespan.Span{From: parts[0].span.From, To: parts[len(parts)-1].span.To}, m.Grid.Step, 0
		for _, part := range parts {
			e.stalled += part.stalled
		}
	}
	e.window = m.Covering(m.Deployments[i], e.span)
	e.sum, e.requests = e.window.Tally, requestsWithin(e.span, m.Grid, m.Deployments[i].Steps)
}

// isFramed reports whether the window holds little else than the episode.
func (e *episode) isFramed() bool { return e.window.Span.Duration() <= e.span.Duration()*3/2+2*e.step }

func (e *episode) broken() (all []Broken) {
	for _, o := range e.objectives {
		if out := e.whole.Group.Unavailable(e.span).Seconds(); o.Figure == figure.Availability && out > 0 && o.Budget() > 0 {
			value, budget := figure.Exactly(max(1-out/e.span.Duration().Seconds(), 0)), o.Budget()*o.Events(&e.whole.Tally).All
			all = append(all, Broken{o, o.Name(), &value, math.Round(out), new(out / budget)})
		}
		b := breachOf(&e.sum, o)
		if b.verdict != slo.Missed {
			continue
		}
		broken := Broken{Objective: o, Name: o.Name(), BadEvents: math.Round(b.bad)}
		if value, absent := e.window.Figure(o.Figure); absent == "" && e.isFramed() {
			broken.Value = &value
		}
		if budget := o.Budget() * breachOf(&e.whole.Tally, o).all; budget > 0 {
			broken.BudgetSpent = new(b.bad / budget)
		}
		all = append(all, broken)
	}
	return all
}

func (e *episode) incident() Incident {
	in := Incident{
		ID: e.whole.Group.ID, Start: e.span.From.Time().UTC(), End: e.span.To.Time().UTC(), StepSeconds: e.step.Seconds(),
		DownSeconds: e.whole.Group.Down.Inside(e.span).Duration().Seconds(), StalledSeconds: e.stalled.Seconds(),
		Broken: append([]Broken{}, e.broken()...), Findings: []string{}, Ongoing: e.whole.Span.To.Sub(e.span.To) < scrapeLag,
	}
	// Only a tap counts the requests that find no engine.
	isAllDown := in.DownSeconds >= mostly*e.span.Duration().Seconds() && e.whole.Group.Tap == nil
	if e.requests > 0 && !isAllDown {
		in.Requests = new(math.Round(e.requests))
	}
	return in
}
