package tune

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// leastEffect is the least gain that the model can tell. Its error is larger, so any such gain is worth a real trial.
const leastEffect = 1.015

// fit returns the model of all trials, and of one that is under way, or nil if the data supports none.
func (s *search) fit(more ...*Trial) *forecast.Model {
	const ratesPerTrial = 2
	var observations []forecast.Observation
	trials := slices.Concat(s.trials, more)
	for _, t := range trials {
		if slices.ContainsFunc(t.Changes, s.Space.isBeyondModel) {
			continue // Its costs may be other ones.
		}
		// The times of a rate that was too high depend on how long it ran, so closed loops and the last rates tell more.
		var rates []forecast.Observation
		for _, o := range t.Observations {
			if o.Traffic.Streams > 0 {
				observations = append(observations, o)
			} else if o.Traffic.Rate <= cmp.Or(t.Met, t.Missed) {
				o.Traffic = s.withStatedReuse(o.Traffic)
				rates = append(rates, o)
			}
		}
		observations = append(observations, rates[max(len(rates)-ratesPerTrial, 0):]...)
	}
	model, err := forecast.FitToSearch(observations, trials[0].Hardware)
	if err != nil {
		s.Logger.Warn("There is no model to search", "err", err)
	}
	return model
}

// withStatedReuse puts the workload's own reuse in place of that which was seen. Hits show
// none while the prefix cache is off, and never tell from which tier they came.
func (s *search) withStatedReuse(t forecast.Traffic) forecast.Traffic {
	if s.Reuse > 0 {
		t.Reuse, t.WorkingSet = s.Reuse, float64(s.Prefixes)*s.Reuse*t.Prompt.Mean
	}
	return t
}

// traffic returns the workload as it was measured.
func (s *search) traffic(t *Trial) forecast.Traffic {
	longest := slices.MaxFunc(t.Observations, func(a, b forecast.Observation) int { return a.Traffic.Requests - b.Traffic.Requests })
	seen := s.withStatedReuse(longest.Traffic)
	seen.Streams, seen.Requests, seen.RampUp = 0, 0, 0
	return seen
}

// A candidate is settings with the rate that the model gives them. In a search for the lowest
// latency, that is the rate of one stream: the inverse of the time of a request.
type candidate struct {
	changes    []engine.Change
	rate, gpus float64
}

// An explorer searches the model.
type explorer struct {
	*search
	model   *forecast.Model
	traffic forecast.Traffic
	// targets are the objectives as the model must meet them.
	targets []slo.Objective
}

// correctedTargets allows for the model's error in token gaps at the limit of the latest trial. A percentile of
// gaps is nearly the length of a full step, so an error of a few percent decides whether it is ever met.
func (e explorer) correctedTargets() []slo.Objective {
	const mostError = 1.5
	targets := slices.Clone(e.Objectives)
	for _, t := range slices.Backward(e.trials) {
		atLimit, isKnown := t.atLimit()
		if !isKnown || slices.ContainsFunc(t.Changes, e.Space.isBeyondModel) {
			continue
		}
		for j, o := range targets {
			if seen := atLimit.Seen[o.Figure]; o.Figure.Signal == catalog.ITL && seen > o.Target {
				expected, _ := e.model.LikelyValue(o.Figure, atLimit.Server, atLimit.Traffic, nil)
				targets[j].Target /= min(max(seen/expected, 1), mostError)
			}
		}
		break
	}
	return targets
}

// propose returns the most promising settings, or nil if none promises a gain.
func (s *search) propose() *Trial {
	start := s.trials[0]
	if !start.IsVLLM {
		return nil
	}
	seen := start
	if i := slices.IndexFunc(s.trials, func(t *Trial) bool { return t.Server.PrefixCaching && len(t.Observations) > 0 }); i >= 0 {
		seen = s.trials[i]
	}
	e := explorer{search: s, model: s.fit(), traffic: s.traffic(seen)}
	if e.model == nil {
		return nil
	}
	e.targets = e.correctedTargets()
	held := e.rated(s.best().Changes)
	found := e.prune(e.climb(held))
	wasTried := slices.ContainsFunc(s.trials, func(t *Trial) bool { return slices.Equal(t.Changes, found.changes) })
	if wasTried || !e.beats(found, held, leastEffect) {
		return nil
	}
	t := &Trial{Changes: found.changes, Forecast: found.rate}
	if s.WantsLatency {
		t.Forecast, t.ForecastSeconds = 0, 1/found.rate
	}
	for _, c := range found.changes {
		less := e.rated(without(found.changes, c.Setting))
		t.Reasons = append(t.Reasons, fmt.Sprintf("%s: %s. The forecast was %s, and without this change %s.",
			describe([]engine.Change{c}), e.purpose(c), e.inWords(found), e.inWords(less)))
	}
	return t
}

// shorterSteps returns the best settings with the next token budget under the smallest that was tried, or nil unless token
// gaps held that trial back. The model knows a step's cost least well at the knee near such a budget.
func (s *search) shorterSteps() *Trial {
	best, smallest := s.best(), s.trials[0]
	for _, t := range s.trials {
		if t.Failure == "" && t.Server.MaxBatchedTokens < smallest.Server.MaxBatchedTokens {
			smallest = t
		}
	}
	place := slices.Index(budgets, smallest.Server.MaxBatchedTokens)
	atLimit, _ := smallest.atLimit()
	missesGaps := slices.ContainsFunc(s.Objectives, func(o slo.Objective) bool { return o.Figure.Signal == catalog.ITL && atLimit.Seen[o.Figure] > o.Target })
	if wasChosen := smallest != s.trials[0]; !missesGaps || !wasChosen || place < 1 {
		return nil
	}
	smaller := knobOf(budgetFlag, budgets[place-1])[0]
	t := &Trial{Changes: with(best.Changes, smaller)}
	if wasTried := slices.ContainsFunc(s.trials, func(o *Trial) bool { return slices.Equal(o.Changes, t.Changes) }); wasTried {
		return nil
	}
	t.Reasons = slices.DeleteFunc(slices.Clone(best.Reasons), func(reason string) bool { return strings.HasPrefix(reason, budgetFlag) })
	t.Reasons = append(t.Reasons, describe([]engine.Change{smaller})+": token gaps were the limit with a larger budget.")
	return t
}

// atLimit returns the run at the lowest rate that missed the objectives.
func (t *Trial) atLimit() (_ forecast.Observation, isKnown bool) {
	i := slices.IndexFunc(t.Observations, func(o forecast.Observation) bool { return t.Missed > 0 && o.Traffic.Rate == t.Missed })
	if i < 0 {
		return forecast.Observation{}, false
	}
	return t.Observations[i], true
}

func (e explorer) inWords(c candidate) string {
	switch {
	case c.rate == 0:
		return "that the objectives are missed"
	case e.WantsLatency:
		return report.Number(1/c.rate) + " s for a request"
	default:
		return perSecond(c.rate/c.gpus) + " on each GPU"
	}
}

// purpose says in what way a change helps.
func (e explorer) purpose(c engine.Change) string {
	start := e.trials[0].Server
	value, _ := strconv.Atoi(c.Proposed)
	switch c.Setting {
	case "--max-num-seqs":
		if value > start.MaxSequences {
			return "more requests run at once, so fewer wait"
		}
		return "fewer requests run at once, so steps stay short"
	case budgetFlag:
		if value > start.MaxBatchedTokens {
			return "a prompt takes fewer steps"
		}
		return "a prompt holds up the other requests' tokens for less long"
	case "--long-prefill-token-threshold":
		return "short prompts need not wait for long ones"
	case cachingOn.Setting, "--" + engine.OffloadingSizeFlag:
		return "repeated beginnings are not computed again"
	case "--tensor-parallel-size":
		return "the GPUs are split into replicas of a better size"
	case "--gpu-memory-utilization", "--kv-cache-dtype":
		return "more tokens fit in the KV cache"
	default:
		return "it was better in a trial"
	}
}

// serverWith returns the server after some changes, unless it is known to fail or to lose.
func (e explorer) serverWith(changes []engine.Change) (_ forecast.Server, isPossible bool) {
	start := e.trials[0]
	server := start.Server
	for _, c := range changes {
		changed, err := server.With(c, start.Hardware)
		if err != nil && !e.Space.isBeyondModel(c) {
			return server, false
		}
		server = changed
	}
	// vLLM refuses a budget of fewer tokens than sequences, where both are given.
	asked, _ := engine.ReadSettings(asFlags(changes))
	if asked.MaxSequences > server.MaxBatchedTokens || slices.Contains(e.Space.Pinned, "--max-num-seqs") && server.MaxSequences < start.Server.MaxSequences {
		return server, false
	}
	rulesOut := func(t *Trial) bool {
		hasLost := t != e.best() && len(changes) > 0 && slices.Equal(t.Changes, changes)
		return hasLost || t.Failure != "" && slices.Contains(changes, e.suspect(t))
	}
	return server, !slices.ContainsFunc(e.trials, rulesOut)
}

// suspect returns the change that most likely made a trial fail: of those that no working trial had, one that takes memory.
func (e explorer) suspect(failed *Trial) engine.Change {
	isProven := func(c engine.Change) bool {
		return slices.ContainsFunc(e.trials, func(t *Trial) bool { return t.Failure == "" && slices.Contains(t.Changes, c) })
	}
	unproven := slices.DeleteFunc(slices.Clone(failed.Changes), isProven)
	for _, setting := range []string{"--" + engine.OffloadingSizeFlag, "--tensor-parallel-size", "--kv-cache-dtype", "--gpu-memory-utilization"} {
		if i := slices.IndexFunc(unproven, func(c engine.Change) bool { return c.Setting == setting }); i >= 0 {
			return unproven[i]
		}
	}
	return cmp.Or(unproven...)
}

func (e explorer) rated(changes []engine.Change) candidate {
	server, isPossible := e.serverWith(changes)
	c := candidate{changes: changes, gpus: gpusOf(server)}
	needsAdmission := e.Space.Admits != nil && len(changes) > 0
	if !isPossible || needsAdmission && !e.Space.Admits(changes) {
		return c
	}
	if !e.WantsLatency {
		c.rate = e.model.LikelyCapacity(server, e.traffic, e.targets)
		return c
	}
	t := e.traffic
	t.Rate = e.Rate
	if seconds, meets := e.model.LikelyValue(requestTime, server, t, e.targets); meets {
		c.rate = 1 / seconds
	}
	return c
}

func (e explorer) beats(a, b candidate, by float64) bool {
	if e.WantsLatency {
		return a.rate > b.rate*by
	}
	return e.worth(a.rate, a.gpus) > e.worth(b.rate*by, b.gpus)
}

// better returns the settings if they beat the best so far. One run of the model rules out most.
func (e explorer) better(best candidate, changes []engine.Change) candidate {
	server, isPossible := e.serverWith(changes)
	if !isPossible {
		return best
	}
	t := e.traffic
	t.Rate = best.rate * leastEffect
	if mustTakeMore := !e.WantsLatency && gpusOf(server) == best.gpus && t.Rate > 0; mustTakeMore && !e.model.LikelyMeets(server, t, e.targets) {
		return best
	}
	if c := e.rated(changes); e.beats(c, best, leastEffect) {
		return c
	}
	return best
}

// climb changes resources and scheduling in turn, until neither gains.
func (e explorer) climb(best candidate) candidate {
	const mostRounds = 3
	for range mostRounds {
		before := best
		for _, k := range e.Space.resources(e.trials[0].Description, e.traffic) {
			for _, c := range k {
				best = e.better(best, with(best.changes, c))
			}
		}
		for _, changes := range combinations(best.changes, e.Space.scheduling(e.traffic)) {
			best = e.better(best, changes)
		}
		if slices.Equal(before.changes, best.changes) {
			break
		}
	}
	return best
}

// prune takes back each change that makes no difference.
func (e explorer) prune(best candidate) candidate {
	whole := best
	for _, c := range whole.changes {
		if e.Space.isBeyondModel(c) {
			continue
		}
		if less := e.rated(without(best.changes, c.Setting)); !e.beats(whole, less, leastEffect) {
			best = less
		}
	}
	return best
}
