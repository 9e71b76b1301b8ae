package perfmodel

import (
	"hash/crc64"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

// tinySettings has blocks of 4 tokens, 8 blocks and a budget of 16 tokens.
func tinySettings() Settings {
	return Settings{BlockSize: 4, KVBlocks: 8, MaxSequences: 4, MaxBatchedTokens: 16, PrefixCaching: true}
}

// roundCosts make a step take 10 ms and 1 ms a token.
var roundCosts = Costs{Step: 0.010, Token: 0.001}

// A bench is an engine with roundCosts, and its clock.
type bench struct {
	*Engine
	now time.Duration
}

func newBench(s Settings) *bench { return &bench{Engine: NewEngine(s, roundCosts)} }

// run adds requests at once and steps until all have finished.
func (b *bench) run(requests ...*Request) {
	for _, r := range requests {
		b.Add(r)
	}
	for b.Held() > 0 {
		b.now = b.Schedule(b.now, b.now)
		b.Complete(b.now)
	}
}

// ask returns a request for blocks of 4 tokens, with a token for each letter.
func ask(letters string, output int) *Request {
	r := &Request{PromptTokens: len(letters), OutputTokens: output}
	for block := range len(letters) / 4 {
		key := crc64.Checksum([]byte(letters[:4*block+4]), crc64.MakeTable(crc64.ECMA))
		r.Spans = append(r.Spans, Span{Key: key, From: block, To: block + 1})
	}
	return r
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestChunkedPrefillSharesStepsWithDecoding(t *testing.T) {
	b := newBench(tinySettings())
	short, long := ask("ab", 3), ask("cccccccccccccccccccc", 2)
	b.run(short, long)

	// Steps of 2+14, 1+6 and 1+1 tokens: 26, 17 and 12 ms.
	wantEqual(t, "first token of short", short.FirstTokenAt, 26*ms)
	wantEqual(t, "first token of long", long.FirstTokenAt, 43*ms)
	wantEqual(t, "end", b.now, 55*ms)
}

func TestMaxSequencesQueues(t *testing.T) {
	c := tinySettings()
	c.MaxSequences = 1
	first, second := ask("ab", 2), ask("cd", 1)
	newBench(c).run(first, second)
	wantEqual(t, "queue time", second.AdmittedAt-second.QueuedAt, (12+11)*ms)
}

func TestPreemptionRecomputesTheYoungest(t *testing.T) {
	c := tinySettings()
	c.PrefixCaching = false
	b := newBench(c)
	old, young := ask("aaaaaaaa", 12), ask("bbbbbbbb", 12)
	b.run(old, young)

	// After a prefill of 26 ms and 8 steps of 12 ms, each has 17 tokens and needs
	// a fifth block. The older takes 3 more steps alone. The younger then
	// recomputes 16 tokens, and takes 3 steps more.
	wantEqual(t, "preemptions of old", old.Preemptions, 0)
	wantEqual(t, "preemptions of young", young.Preemptions, 1)
	wantEqual(t, "end of old", old.LastTokenAt, (26+8*12+3*11)*ms)
	wantEqual(t, "end of young", young.LastTokenAt-old.LastTokenAt, (26+3*11)*ms)
}

func TestAPreemptedRequestFindsItsOwnBlocks(t *testing.T) {
	// As above, but the older request evicts only the last of the younger's four blocks.
	for isSimplified, recomputed := range map[bool]time.Duration{false: (17 - 12) * ms, true: (17 - 8) * ms} {
		c := tinySettings()
		c.IsSimplified = isSimplified
		old, young := ask("aaaaaaaa", 12), ask("bbbbbbbb", 12)
		newBench(c).run(old, young)
		wantEqual(t, "end of young", young.LastTokenAt-old.LastTokenAt, (10+2*11)*ms+recomputed)
	}
}

func TestTheThresholdSparesALoneRequest(t *testing.T) {
	c := tinySettings()
	c.LongPrefillThreshold = 4
	alone, first, second := ask("aaaaaaaa", 1), ask("aaaaaaaa", 1), ask("bbbbbbbb", 1)
	newBench(c).run(alone)
	newBench(c).run(first, second)
	wantEqual(t, "first token alone", alone.FirstTokenAt, 18*ms)
	wantEqual(t, "first token in company", first.FirstTokenAt, 2*18*ms)
}

func TestCacheHits(t *testing.T) {
	type hits struct{ gpu, external int }
	// The filler takes 7 of the 8 blocks, so one block of history survives it.
	const filler = "zzzzzzzzzzzzzzzzzzzzzzzzzzzz"
	for name, tc := range map[string]struct {
		externalBlocks int
		prompts        []string
		want           hits // Of the last prompt.
	}{
		"whole blocks only":             {0, []string{"aaaabbbbcc", "aaaabbbbcc"}, hits{8, 0}},
		"last token is computed":        {0, []string{"aaaabbbb", "aaaabbbb"}, hits{4, 0}},
		"only from the start":           {0, []string{"aaaabbbbc", "xxxxbbbbc"}, hits{0, 0}},
		"tail is evicted first":         {0, []string{"aaaabbbbccccd", filler, "aaaabbbbccccd"}, hits{4, 0}},
		"use renews a block":            {0, []string{"aaaax", "bbbbx", "aaaax", filler, "aaaax"}, hits{4, 0}},
		"least recently used goes":      {0, []string{"aaaax", "bbbbx", "aaaax", filler, "bbbbx"}, hits{0, 0}},
		"external tier gives the rest":  {10, []string{"aaaabbbbccccd", filler, "aaaabbbbccccd"}, hits{4, 8}},
		"external tier evicts its tail": {9, []string{"aaaabbbbccccd", filler, "aaaabbbbccccd"}, hits{4, 4}},
	} {
		t.Run(name, func(t *testing.T) {
			c := tinySettings()
			c.TierBlocks, c.IsSimplified = tc.externalBlocks, true
			b := newBench(c)
			var last *Request
			for _, p := range tc.prompts {
				last = ask(p, 1)
				b.run(last)
			}
			wantEqual(t, "hits", hits{last.GPUHits, last.TierHits}, tc.want)
		})
	}
}

// An arrival is a request that can be made anew for each of two engines.
type arrival struct {
	After   time.Duration
	Letters string
	Output  int
}

// drawTraffic returns a cramped engine and requests that often share prefixes.
func drawTraffic(t *rapid.T) (Settings, []arrival) {
	c := tinySettings()
	c.KVBlocks = rapid.IntRange(8, 24).Draw(t, "blocks")
	c.MaxBatchedTokens = rapid.IntRange(4, 40).Draw(t, "budget")
	c.PrefixCaching = rapid.Bool().Draw(t, "caching")
	c.TierBlocks = rapid.IntRange(0, 12).Draw(t, "external")
	c.LongPrefillThreshold = rapid.IntRange(0, 8).Draw(t, "threshold")
	c.DraftTokens, c.Acceptance = max(rapid.IntRange(-6, 3).Draw(t, "drafts"), 0), 0.6
	c.IsSimplified = rapid.Bool().Draw(t, "simplified")
	return c, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) arrival {
		letters := rapid.StringMatching(`(aaaa|bbbb){0,3}[cd]{1,4}`).Draw(t, "letters")
		return arrival{
			After:   time.Duration(rapid.IntRange(0, 150).Draw(t, "after")) * ms,
			Letters: letters,
			Output:  rapid.IntRange(1, 32-len(letters)).Draw(t, "output"),
		}
	}), 1, 30).Draw(t, "arrivals")
}

func TestEngineConservesBlocks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, arrivals := drawTraffic(t)
		b := newBench(c)
		var all []*Request
		aborted := map[*Request]bool{}
		for len(all) < len(arrivals) || b.Held() > 0 {
			if len(all) < len(arrivals) {
				all = append(all, ask(arrivals[len(all)].Letters, arrivals[len(all)].Output))
				b.Add(all[len(all)-1])
			}
			b.now = b.Schedule(b.now, b.now)
			checkLimits(t, b.Engine)
			if i := rapid.IntRange(0, 200).Draw(t, "abort"); i > 0 && i < len(all) && !all[i].IsFinished() {
				b.Abort(all[i])
				aborted[all[i]] = true
			}
			b.Complete(b.now)
		}

		for _, r := range all {
			if r.IsFinished() == aborted[r] || r.CachedTokens() >= r.PromptTokens {
				t.Fatalf("request %+v, aborted: %v", *r, aborted[r])
			}
		}
		if b.gpu.free != b.gpu.capacity {
			t.Fatalf("%d of %d blocks free", b.gpu.free, b.gpu.capacity)
		}
	})
}

// checkLimits recounts a scheduled step's tokens and blocks from its requests.
func checkLimits(t *rapid.T, e *Engine) {
	tokens, held, idle := 0, 0, 0
	seen := map[*extent]bool{}
	for _, r := range e.running {
		if r.scheduled < 1 || r.computed+r.scheduled > r.lease.blocks*e.settings.BlockSize {
			t.Fatalf("request is starved or lacks blocks: %+v", *r)
		}
		tokens += r.scheduled
		held += r.lease.blocks
		for _, x := range r.lease.shared {
			if seen[x] {
				held -= x.blocks
			}
			seen[x] = true
		}
	}
	for x := e.gpu.idle.next; x != &e.gpu.idle; x = x.next {
		idle += x.blocks
	}
	if n := len(e.running); n < 1 || n > e.settings.MaxSequences || tokens > e.settings.MaxBatchedTokens {
		t.Fatalf("step has %d requests and %d tokens", n, tokens)
	}
	if p := e.gpu; held+p.free != p.capacity || idle+p.blank != p.free || p.blank < 0 {
		t.Fatalf("%d blocks held, %d idle, %d blank, %d free, of %d", held, idle, p.blank, p.free, p.capacity)
	}
}
