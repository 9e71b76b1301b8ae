package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

const ms = time.Millisecond

// tinyConfig has blocks of 4 tokens, 8 blocks and a budget of 16 tokens.
func tinyConfig() Config {
	c := DefaultConfig()
	c.BlockSize, c.NumGPUBlocksOverride, c.MaxModelLen = 4, 8, 32
	c.MaxNumSeqs, c.MaxNumBatchedTokens = 4, 16
	return c
}

// offloadingFor returns the size of an external tier of so many blocks.
func offloadingFor(c Config, blocks int) float64 {
	return float64(blocks*c.BlockSize) * c.kvBytesPerToken() / gib
}

// bench is an engine whose steps take 10 ms and 1 ms a token.
type bench struct {
	*engine
	now time.Duration
}

func newBench(c Config) *bench {
	e := newEngine(c, time.Unix(0, 0))
	e.cost = costModel{fixed: 0.010, perComputed: 0.001}
	return &bench{engine: e}
}

// run adds requests at once and steps until all have finished.
func (b *bench) run(requests ...*request) {
	for _, r := range requests {
		b.add(r, b.now)
	}
	for !b.idle() {
		b.now = b.schedule(b.now, b.now)
		b.complete(b.now)
	}
}

// ask returns a request for blocks of 4 tokens, with a token for each letter.
func ask(letters string, output int) *request {
	var tokens []uint32
	for _, letter := range letters {
		tokens = append(tokens, uint32(letter))
	}
	spans, _ := hashPrompt(tokens, "", 4)
	return &request{promptTokens: len(tokens), outputTokens: output, spans: spans, reason: finishLength}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestChunkedPrefillSharesStepsWithDecoding(t *testing.T) {
	b := newBench(tinyConfig())
	short, long := ask("ab", 3), ask("cccccccccccccccccccc", 2)
	b.run(short, long)

	// Steps of 2+14, 1+6 and 1+1 tokens: 26, 17 and 12 ms.
	wantEqual(t, "first token of short", short.firstTokenAt, 26*ms)
	wantEqual(t, "first token of long", long.firstTokenAt, 43*ms)
	wantEqual(t, "end", b.now, 55*ms)
	wantEqual(t, "tokens in all steps", b.metrics.iterationTokens.sum, 22+5)
}

func TestMaxNumSeqsQueues(t *testing.T) {
	c := tinyConfig()
	c.MaxNumSeqs = 1
	first, second := ask("ab", 2), ask("cd", 1)
	newBench(c).run(first, second)
	wantEqual(t, "queue time", second.admittedAt-second.queuedAt, (12+11)*ms)
}

func TestPreemptionRecomputesTheYoungest(t *testing.T) {
	c := tinyConfig()
	c.EnablePrefixCaching = false
	b := newBench(c)
	old, young := ask("aaaaaaaa", 12), ask("bbbbbbbb", 12)
	b.run(old, young)

	// After a prefill of 26 ms and 8 steps of 12 ms, each has 17 tokens and needs
	// a fifth block. The older takes 3 more steps alone. The younger then
	// recomputes 16 tokens, and takes 3 steps more.
	wantEqual(t, "preemptions of old", old.preemptions, 0)
	wantEqual(t, "preemptions of young", young.preemptions, 1)
	wantEqual(t, "end of old", old.lastTokenAt, (26+8*12+3*11)*ms)
	wantEqual(t, "end of young", young.lastTokenAt-old.lastTokenAt, (26+3*11)*ms)
	wantEqual(t, "prompt tokens", b.metrics.computedTokens, 16)
	wantEqual(t, "queries with caching off", b.metrics.gpuQueries, 0)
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
			c := tinyConfig()
			c.KVOffloadingSize = offloadingFor(c, tc.externalBlocks)
			b := newBench(c)
			var last *request
			for _, p := range tc.prompts {
				last = ask(p, 1)
				b.run(last)
			}
			wantEqual(t, "hits", hits{last.gpuHitTokens, last.externalHitTokens}, tc.want)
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
func drawTraffic(t *rapid.T) (Config, []arrival) {
	c := tinyConfig()
	c.NumGPUBlocksOverride = rapid.IntRange(8, 24).Draw(t, "blocks")
	c.MaxNumBatchedTokens = rapid.IntRange(4, 40).Draw(t, "budget")
	c.EnablePrefixCaching = rapid.Bool().Draw(t, "caching")
	c.KVOffloadingSize = offloadingFor(c, rapid.IntRange(0, 12).Draw(t, "external"))
	return c, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) arrival {
		letters := rapid.StringMatching(`(aaaa|bbbb){0,3}[cd]{1,4}`).Draw(t, "letters")
		return arrival{
			After:   time.Duration(rapid.IntRange(0, 150).Draw(t, "after")) * ms,
			Letters: letters,
			Output:  rapid.IntRange(1, c.MaxModelLen-len(letters)).Draw(t, "output"),
		}
	}), 1, 30).Draw(t, "arrivals")
}

func TestEngineConservesBlocksAndTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, arrivals := drawTraffic(t)
		b := newBench(c)
		var all []*request
		aborted := map[*request]bool{}
		for len(all) < len(arrivals) || !b.idle() {
			if len(all) < len(arrivals) {
				all = append(all, ask(arrivals[len(all)].Letters, arrivals[len(all)].Output))
				b.add(all[len(all)-1], b.now)
			}
			b.now = b.schedule(b.now, b.now)
			checkLimits(t, b.engine)
			if i := rapid.IntRange(0, 200).Draw(t, "abort"); i > 0 && i < len(all) && !all[i].finished() {
				b.abort(all[i])
				aborted[all[i]] = true
			}
			b.complete(b.now)
		}

		generated := 0
		for _, r := range all {
			generated += r.generated
			if r.finished() == aborted[r] || r.cachedTokens() >= r.promptTokens {
				t.Fatalf("request %+v, aborted: %v", *r, aborted[r])
			}
		}
		if m := b.metrics; b.gpu.free != b.gpu.capacity || m.generatedTokens != generated || m.finished[finishLength] != len(all)-len(aborted) {
			t.Fatalf("%d of %d blocks free, %d of %d tokens counted, %v finished", b.gpu.free, b.gpu.capacity, m.generatedTokens, generated, m.finished)
		}
	})
}

// checkLimits recounts a scheduled step's tokens and blocks from its requests.
func checkLimits(t *rapid.T, e *engine) {
	tokens, held, idle := 0, 0, 0
	seen := map[*extent]bool{}
	for _, r := range e.running {
		if r.scheduled < 1 || r.computed+r.scheduled > r.lease.blocks*e.config.BlockSize {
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
	if n := len(e.running); n < 1 || n > e.config.MaxNumSeqs || tokens > e.config.MaxNumBatchedTokens {
		t.Fatalf("step has %d requests and %d tokens", n, tokens)
	}
	if p := e.gpu; held+p.free != p.capacity || idle+p.blank != p.free || p.blank < 0 {
		t.Fatalf("%d blocks held, %d idle, %d blank, %d free, of %d", held, idle, p.blank, p.free, p.capacity)
	}
}

func TestBulkStepsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, arrivals := drawTraffic(t)
		// A host that is woken every tick never has room for two steps.
		play := func(tick time.Duration) ([]*request, *metrics, Truth) {
			h := &host{ledger: newLedger(), engine: newBench(c).engine}
			wait := func(d time.Duration) {
				for end := h.now + d; h.now < end; {
					h.advance(min(h.now+tick, end))
				}
			}
			var requests []*request
			for _, a := range arrivals {
				wait(a.After)
				requests = append(requests, ask(a.Letters, a.Output))
				h.engine.add(requests[len(requests)-1], h.now)
			}
			wait(time.Minute)
			if slices.ContainsFunc(requests, func(r *request) bool { return !r.finished() }) {
				t.Fatal("a request never finished")
			}
			return requests, h.engine.metrics, h.ledger.truth()
		}
		singleRequests, singleMetrics, singleTruth := play(10 * ms)
		bulkRequests, bulkMetrics, bulkTruth := play(time.Hour)

		options := cmp.Options{
			cmp.AllowUnexported(request{}, span{}, lease{}, metrics{}, histogram{}, Distribution{}),
			cmpopts.IgnoreFields(request{}, "scheduled"),
			cmpopts.EquateApprox(1e-9, 0),
		}
		if diff := cmp.Diff(singleRequests, bulkRequests, options) +
			cmp.Diff(singleMetrics, bulkMetrics, options) +
			cmp.Diff(singleTruth, bulkTruth, options); diff != "" {
			t.Fatalf("-single +bulk:\n%s", diff)
		}
	})
}
