package changes

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

const (
	// warmUp is left out after each start, while caches are cold.
	warmUp = 5 * time.Minute
	// loadTolerance is the ratio up to which two loads are equal.
	loadTolerance = 1.1
)

// A sample is what the warm replicas of one variant did in one step.
type sample struct {
	timespan.Span
	tally.Tally
	engineSeconds float64
}

// samplesOf returns one for each step in which an era's replicas served requests.
func (p *pool) samplesOf(e era) (samples []sample) {
	warm := make([]timespan.Spans, len(e.runs))
	for i, r := range e.runs {
		warm[i] = p.warmTime(r)
	}
	for step := range p.m.Grid.Len() {
		s := sample{Span: p.m.Grid.At(step)}
		for i, r := range e.runs {
			if warm[i].Inside(s.Span).Duration() == s.Duration() {
				s.Add(r.replica.Steps.Sum(step))
				s.engineSeconds += float64(max(r.replica.Engines, 1)) * s.Duration().Seconds()
			}
		}
		if s.Counters[catalog.Requests] > 0 {
			samples = append(samples, s)
		}
	}
	return samples
}

func (p *pool) warmTime(r *run) timespan.Spans {
	scraped := r.replica.Scraped.Inside(r.Span)
	starts := slices.Clone(r.replica.Restarts)
	if len(scraped) > 0 && scraped[0].From > p.inner.From {
		starts = append(starts, scraped[0].From)
	}
	var cold []timespan.Span
	for _, at := range starts {
		// The step that ends at a restart has the first counts of the new process.
		cold = append(cold, timespan.Span{From: at - model.Time(1), To: at.Add(warmUp)})
	}
	return scraped.Minus(timespan.Join(cold, 0))
}

func total(samples []sample) (sum sample) {
	for _, s := range samples {
		sum.Add(s.Tally)
		sum.engineSeconds += s.engineSeconds
	}
	return sum
}

// A Load is the work of one engine.
type Load struct {
	Requests     float64 `json:"requests_per_second"`
	PromptTokens float64 `json:"prompt_tokens_per_second"`
	OutputTokens float64 `json:"output_tokens_per_second"`
}

// load counts the requests that failed too, or failures would pass for less traffic.
func (s *sample) load() Load {
	served := s.Counters[catalog.Requests]
	asked := max(served, figure.ErrorRatio.Events(&s.Tally, 0).All) / s.engineSeconds
	return Load{asked, asked * s.Counters[catalog.PromptTokens] / served, asked * s.Counters[catalog.OutputTokens] / served}
}

// over returns the logarithms of the least and of the greatest ratio of l's rates to o's.
func (l Load) over(o Load) (least, greatest float64) {
	logRatio := func(a, b float64) float64 {
		if a == b {
			return 0 // Both may be 0, as the output of an embeddings model is.
		}
		return math.Log(a / b)
	}
	requests, prompts, outputs := logRatio(l.Requests, o.Requests), logRatio(l.PromptTokens, o.PromptTokens), logRatio(l.OutputTokens, o.OutputTokens)
	return min(requests, prompts, outputs), max(requests, prompts, outputs)
}

// isEqual reports whether requests, prompt tokens and output tokens all came at about o's rates.
func (l Load) isEqual(o Load) bool {
	least, greatest := l.over(o)
	return max(-least, greatest) <= math.Log(loadTolerance)
}

// isNoHeavier reports whether l has requests of about o's size, and no more of them.
func (l Load) isNoHeavier(o Load) bool {
	least, greatest := l.over(o)
	return greatest <= math.Log(loadTolerance) && greatest-least <= 2*math.Log(loadTolerance)
}

// match pairs samples whose loads pass a test, the most alike first, and each sample at most
// once. The two results run parallel, in the order of after.
func match(before, after []sample, test func(after, before Load) bool) (matchedBefore, matchedAfter []sample) {
	type pair struct {
		before, after int
		distance      float64
	}
	loads := make([]Load, len(before))
	for i := range before {
		loads[i] = before[i].load()
	}
	var pairs []pair
	for j := range after {
		load := after[j].load()
		for i := range before {
			if test(load, loads[i]) {
				least, greatest := load.over(loads[i])
				pairs = append(pairs, pair{i, j, max(-least, greatest)})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(a.distance, b.distance) })
	isTaken, partners := make([]bool, len(before)), make([]*sample, len(after))
	for _, p := range pairs {
		if !isTaken[p.before] && partners[p.after] == nil {
			isTaken[p.before], partners[p.after] = true, &before[p.before]
		}
	}
	for j, partner := range partners {
		if partner != nil {
			matchedBefore, matchedAfter = append(matchedBefore, *partner), append(matchedAfter, after[j])
		}
	}
	return matchedBefore, matchedAfter
}
