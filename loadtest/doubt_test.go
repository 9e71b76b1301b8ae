package loadtest

import (
	"math"
	"testing"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

func TestDoubts(t *testing.T) {
	const ms = time.Millisecond
	type reply struct {
		wait, gap, behind                time.Duration
		chunks, bunch, tokens, reasoning int
		chunkBytes                       int
		want                             result.Doubt
	}
	for name, c := range map[string]reply{
		"sound":                 {wait: 50 * ms, gap: 20 * ms, chunks: 100, tokens: 100, chunkBytes: 5},
		"a very fast engine":    {wait: 5 * ms, gap: ms / 4, chunks: 100, tokens: 100, chunkBytes: 5},
		"digits":                {wait: 50 * ms, gap: 20 * ms, chunks: 100, tokens: 100, chunkBytes: 1},
		"speculation":           {wait: 5000 * ms, gap: 20 * ms, chunks: 25, tokens: 100, chunkBytes: 16},
		"speculation in events": {wait: 50 * ms, gap: 20 * ms, chunks: 100, bunch: 3, tokens: 100, chunkBytes: 5},
		"read late":             {wait: 2000 * ms, behind: 1900 * ms, chunks: 100, tokens: 100, chunkBytes: 5},
		"held":                  {wait: 2000 * ms, chunks: 100, tokens: 100, chunkBytes: 5, want: result.Buffered},
		"held and replayed":     {wait: 2000 * ms, gap: ms / 2, chunks: 100, tokens: 100, chunkBytes: 5, want: result.Buffered},
		"in bunches":            {wait: 400 * ms, gap: 400 * ms, chunks: 100, bunch: 20, tokens: 100, chunkBytes: 5, want: result.Buffered},
		"not streamed":          {wait: 2000 * ms, chunks: 1, tokens: 100, chunkBytes: 500, want: result.Buffered},
		"hidden and counted":    {wait: 1500 * ms, gap: 20 * ms, chunks: 25, tokens: 100, reasoning: 75, chunkBytes: 5, want: result.HiddenReasoning},
		"hidden":                {wait: 1500 * ms, gap: 20 * ms, chunks: 25, tokens: 100, chunkBytes: 5, want: result.Unstreamed},
		"half hidden":           {wait: 1000 * ms, gap: 20 * ms, chunks: 50, tokens: 100, chunkBytes: 5, want: result.Unstreamed},
		"undercounted":          {wait: 50 * ms, gap: 20 * ms, chunks: 100, tokens: 25, chunkBytes: 5, want: result.Undercounted},
		"past the limit":        {wait: 50 * ms, gap: 20 * ms, chunks: 300, tokens: 300, chunkBytes: 5, want: result.Overlong},
	} {
		e := client.Exchange{Sent: time.Unix(1, 0), Behind: c.behind}
		e.Usage, e.Chunks, e.TextBytes = &openai.Usage{Completion: c.tokens, Reasoning: c.reasoning}, c.chunks, c.chunks*c.chunkBytes
		e.First = e.Sent.Add(c.wait)
		e.FirstAnswer, e.Last = e.First, e.First
		for i := 1; i < c.chunks; i++ {
			var gap time.Duration
			if i%max(c.bunch, 1) == 0 {
				gap = c.gap
			}
			e.Gaps, e.Last = append(e.Gaps, gap), e.Last.Add(gap)
		}
		if got := doubt(&e, 100); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if tpot, _ := e.TPOT(); c.want == result.HiddenReasoning && tpot != c.gap {
			t.Errorf("%s: TPOT is %v", name, tpot)
		}
	}
}

func TestARampHasTheRateOfEachMoment(t *testing.T) {
	for _, l := range []Level{{Rate: 10, RampTo: 110}, {Rate: 110, RampTo: 10}} {
		l.Arrivals, l.Duration = Constant, 100*time.Second
		var perSecond [100]float64
		pace := newPacer(l, 1, 0, 1)
		for at := pace(nil); at < l.Duration; at = pace(nil) {
			perSecond[at/time.Second]++
		}
		for second, got := range perSecond {
			if want := l.Rate + (l.RampTo-l.Rate)*(float64(second)+0.5)/100; math.Abs(got-want) > 1 {
				t.Errorf("%s: %g sessions in second %d, want %g", l, got, second, want)
			}
		}
	}
}
