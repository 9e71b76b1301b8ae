package diagnose

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

const (
	// enoughRequests is the least from which a share is taken.
	enoughRequests = 100
	// enoughBadEvents is more than a few strays.
	enoughBadEvents = 10
	// A cause is blamed if it held while at least this share of the harm was done.
	blameShare = 0.3
	// An effect ranks at this share of its cause.
	effectShare = 0.9
	// Objectives without a budget of their own get these, as shares of the time.
	meanBudget, downBudget = 0.05, 0.001
	// A finding that pauses for up to this long has one period.
	longestPause = 5 * time.Minute
)

var noTarget = math.Inf(1)

// A trouble is a set of ways in which service can be poor.
type trouble int

const (
	slowStart trouble = 1 << iota
	slowTokens
	failures
	slowness = slowStart | slowTokens
)

// A scene is a case being diagnosed.
type scene struct {
	Case
	settings
	// all has every step, and slow those that missed a latency objective which the case misses.
	all, slow *stretch
	// missed holds the service objectives that the case misses.
	missed []slo.Objective
	waits  waits
	// standing holds the steps of a lasting queue whose harm no latency shows. It is nil without one.
	standing *stretch
	leads    []*lead
}

// A lead is a finding with what ranking needs to know of it.
type lead struct {
	Finding
	held timespan.Spans
	// explains says that it accounts for the latency, so that no tuning is due.
	explains bool
	// troubles are those that it is blamed for.
	troubles trouble
}

func newScene(c Case) *scene {
	s := &scene{Case: c, settings: settingsOf(c)}
	s.all = &stretch{Tally: s.Tally, spans: timespan.Spans{s.Span}}
	for i := s.First; i < s.End; i++ {
		s.all.steps = append(s.all.steps, i)
	}
	for _, o := range c.Objectives {
		if bad, _ := badEvents(&s.Tally, o); o.Figure.IsService() && o.Comparison == slo.AtMost && bad >= enoughBadEvents {
			s.missed = append(s.missed, o)
		}
	}
	s.waits = s.findWaits()
	s.standing = s.standingQueue()
	s.slow = s.troubled(slowness)
	return s
}

// troubled returns the steps that miss any of the case's missed objectives on some troubles.
func (s *scene) troubled(of trouble) *stretch {
	return s.where(func(t *tally.Tally) bool {
		hasStandingQueue := s.standing != nil && of&slowStart != 0 && queueOf(t).Max > 0
		return hasStandingQueue || slices.ContainsFunc(s.missed, func(o slo.Objective) bool {
			bad, _ := badEvents(t, o)
			return bad > 0 && s.troubleOf(o)&of != 0
		})
	})
}

// badEvents returns how many of all events certainly broke a service objective,
// or none unless t misses it. All the events of a missed mean are bad.
func badEvents(t *tally.Tally, o slo.Objective) (bad, all float64) {
	events := o.Events(t)
	if bad, all = events.Bad.Lower, events.All; o.Figure.Stat == figure.StatMean {
		if all = t.Histograms[o.Figure.Signal].Count; meanOf(t, o.Figure.Signal) > o.Target {
			bad = all
		}
	}
	if bad <= o.Budget()*all {
		return 0, all
	}
	return bad, all
}

func (s *scene) troubleOf(o slo.Objective) trouble {
	switch signal := o.Figure.Signal; {
	case o.Figure == figure.ErrorRatio:
		return failures
	case signal == catalog.ITL, signal == catalog.TPOT, signal == catalog.E2E && s.all.mean(catalog.TTFT) < s.all.mean(catalog.E2E)/2:
		return slowTokens
	default:
		return slowStart
	}
}

// harm returns how many budgets of the whole range some troubles spent in a stretch.
func (s *scene) harm(st *stretch, of trouble) (budgets float64) {
	if s.standing != nil && of&slowStart != 0 {
		budgets = s.queuedTime(st).Seconds() / s.Whole.Span.Duration().Seconds() / meanBudget
	}
	for _, o := range s.missed {
		if s.troubleOf(o)&of == 0 {
			continue
		}
		var spent float64
		for _, i := range st.steps {
			bad, _ := badEvents(&s.Group.Steps[i], o)
			spent += bad
		}
		if _, all := badEvents(&s.Whole.Tally, o); all > 0 {
			budgets += spent / all / cmp.Or(o.Budget(), meanBudget)
		}
	}
	return budgets
}

// outageHarm is like harm, for a time without service.
func (s *scene) outageHarm(d time.Duration) float64 {
	return float64(d) / float64(s.Whole.Span.Duration()) / downBudget
}

// suffers reports whether the case misses an objective by any of the troubles.
func (s *scene) suffers(of trouble) bool {
	hasStandingQueue := s.standing != nil && of&slowStart != 0
	return hasStandingQueue || slices.ContainsFunc(s.missed, func(o slo.Objective) bool { return s.troubleOf(o)&of != 0 })
}

// queueDelays reports whether waiting for a turn made first tokens late, or had them shed.
func (s *scene) queueDelays() bool {
	return s.standing != nil || s.suffers(slowStart) && (s.slow.isQueueing() || s.delaysFirstTokens(s.waits))
}

// delaysFirstTokens reports whether some waits took half of the late first tokens' time.
func (s *scene) delaysFirstTokens(ws waits) bool {
	if s.Histograms[catalog.TTFT].Count == 0 {
		return ws.seconds() >= s.Span.Duration().Seconds() // One request or more waited, on average.
	}
	meanwhile := ws.where(func(w wait) bool { return slices.Contains(s.slow.steps, w.step) })
	return s.suffers(slowStart) && meanwhile.seconds() >= s.slow.Histograms[catalog.TTFT].Sum/2
}

// writesNoText reports whether the model gives embeddings or scores, for which no KV cache is kept.
func (s *scene) writesNoText() bool { return figure.WritesNoText(&s.Whole.Tally) }

// worse returns whichever of slowStart and slowTokens did more harm, or 0.
func (s *scene) worse() trouble {
	switch start, tokens := s.harm(s.all, slowStart), s.harm(s.all, slowTokens); {
	case tokens > start:
		return slowTokens
	case start > 0:
		return slowStart
	default:
		return 0
	}
}

// target returns the tightest latency limit on any of the signals, or +Inf.
func (s *scene) target(signals ...*catalog.Signal) float64 {
	limit := noTarget
	for _, o := range s.Objectives {
		if slices.Contains(signals, o.Figure.Signal) && o.Comparison == slo.AtMost {
			limit = min(limit, o.Target)
		}
	}
	return limit
}

// newLead returns f as held in a stretch, of the kind that f names.
func newLead(f Finding, held *stretch) *lead { return &lead{Finding: f, held: held.spans} }

// blame returns f as the fault behind some troubles if it held while they did
// their harm, and otherwise as a note.
func (s *scene) blame(f Finding, held *stretch, of trouble) *lead {
	l := newLead(f, held)
	l.Kind, l.troubles = Note, of
	if harm := s.harm(held, of); harm > 0 && harm >= blameShare*s.harm(s.all, of) {
		l.Kind, l.explains, l.Harm = Fault, true, s.harm(held, slowness|failures)
		l.Evidence += " " + s.describeMisses(held, slowness|failures)
	}
	return l
}

// blameWaits returns f as the fault behind some waits.
func (s *scene) blameWaits(f Finding, waited waits) *lead {
	f.Replicas = namesOf(replicasOf(waited))
	held := s.stepsOf(waited)
	l := s.blame(f, held, slowStart)
	if s.Histograms[catalog.TTFT].Count == 0 && l.Kind != Fault {
		l.Kind, l.explains, l.Harm = Fault, true, held.spans.Duration().Seconds()/s.Whole.Span.Duration().Seconds()/meanBudget
	}
	return l
}

// describeMisses gives the figures of the troubles' objectives that a stretch missed.
func (s *scene) describeMisses(st *stretch, of trouble) string {
	var parts []string
	if s.standing != nil && of&slowStart != 0 {
		parts = append(parts, "A queue stood for about "+report.Duration(s.queuedTime(st))+".")
	}
	for _, o := range s.missed {
		if bad, _ := badEvents(&st.Tally, o); bad == 0 || s.troubleOf(o)&of == 0 {
			continue
		}
		value, _ := o.Figure.OfTally(&st.Tally)
		parts = append(parts, describeObjective(o, value))
	}
	return strings.Join(parts, " ")
}

// add completes a lead and ranks it behind any cause that was found before it.
func (s *scene) add(l *lead) {
	s.nameReplicas(l)
	l.Deployment, l.InIncident, l.When, l.Evidence = s.Group.ID, s.IsIncident, periodsOf(l.held), strings.TrimSpace(l.Evidence)
	if l.Change != nil && l.Change.IsFlag() && !s.isVLLM {
		l.Change = nil
	}
	for _, cause := range s.leads {
		isHarmful, isLargeEnough := cause.Kind == Fault && cause.Harm > 0, cause.explains || cause.Harm >= l.Harm/2
		if isHarmful && isLargeEnough && covers(cause.held, l.held) {
			l.Harm = min(l.Harm, effectShare*cause.Harm)
		}
	}
	s.leads = append(s.leads, l)
}

// covers reports whether a holds for at least half of b.
func covers(a, b timespan.Spans) bool { return b.Minus(a).Duration() <= b.Duration()/2 }

func periodsOf(spans timespan.Spans) []Period {
	periods := []Period{}
	for _, span := range timespan.Join(spans, longestPause) {
		periods = append(periods, Period{span.From.Time().UTC(), span.To.Time().UTC()})
	}
	return periods
}
