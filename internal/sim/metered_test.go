package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"gpubooster/internal/perfmodel"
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
	*meteredEngine
	now time.Duration
}

func newBench(c Config) *bench {
	e := newEngine(c, time.Unix(0, 0))
	e.scheduler.Costs = perfmodel.Costs{Step: 0.010, Token: 0.001}
	return &bench{meteredEngine: e}
}

// run adds requests at once and steps until all have finished.
func (b *bench) run(requests ...*perfmodel.Request) {
	for _, r := range requests {
		b.add(r, b.now)
	}
	for !b.isIdle() {
		b.now = b.schedule(b.now, b.now)
		b.complete(b.now)
	}
}

// ask returns a request for blocks of 4 tokens, with a token for each letter.
func ask(letters string, output int) *perfmodel.Request {
	var tokens []uint32
	for _, letter := range letters {
		tokens = append(tokens, uint32(letter))
	}
	spans, _ := hashPrompt(tokens, "", 4)
	return &perfmodel.Request{PromptTokens: len(tokens), OutputTokens: output, Spans: spans, IsCutShort: true}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestMetricsCountEachTokenOnce(t *testing.T) {
	c := tinyConfig()
	c.EnablePrefixCaching, c.MaxNumBatchedTokens = false, 10
	b := newBench(c)
	// The second prompt is chunked, and later preempted and computed again.
	b.run(ask("aaaaaaaa", 12), ask("bbbbbbbb", 12))
	wantEqual(t, "preemptions", b.metrics.preemptions, 1)
	wantEqual(t, "prompt tokens", b.metrics.computedTokens, 16)
	wantEqual(t, "tokens in all steps", b.metrics.iterationTokens.sum, 16+24)
	wantEqual(t, "queries with caching off", b.metrics.gpuQueries, 0)
}

func TestAnAbortedRequestKeepsItsTokensAndNeverFinishes(t *testing.T) {
	b, aborted := newBench(tinyConfig()), ask("aaaa", 5)
	b.add(aborted, 0)
	b.complete(b.schedule(0, 0))
	b.abort(aborted)
	wantEqual(t, "KV cache in use", b.metrics.kvUsage, 0)
	b.run(ask("bbbb", 3))
	wantEqual(t, "tokens", b.metrics.generatedTokens, 1+3)
	wantEqual(t, "finished", b.metrics.finished[finishLength], 1)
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

func TestBulkStepsChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, arrivals := drawTraffic(t)
		// A host that is woken every tick never has room for two steps.
		play := func(tick time.Duration) ([]*perfmodel.Request, *metrics, Truth) {
			h := &host{ledger: newLedger(), engine: newBench(c).meteredEngine}
			wait := func(d time.Duration) {
				for end := h.now + d; h.now < end; {
					h.advance(min(h.now+tick, end))
				}
			}
			var requests []*perfmodel.Request
			for _, a := range arrivals {
				wait(a.After)
				requests = append(requests, ask(a.Letters, a.Output))
				h.engine.add(requests[len(requests)-1], h.now)
			}
			wait(time.Minute)
			if slices.ContainsFunc(requests, func(r *perfmodel.Request) bool { return !r.IsFinished() }) {
				t.Fatal("a request never finished")
			}
			return requests, h.engine.metrics, h.ledger.truth()
		}
		singleRequests, singleMetrics, singleTruth := play(10 * ms)
		bulkRequests, bulkMetrics, bulkTruth := play(time.Hour)

		options := cmp.Options{
			cmp.AllowUnexported(metrics{}, histogram{}, Distribution{}),
			cmpopts.IgnoreUnexported(perfmodel.Request{}),
			cmpopts.EquateApprox(1e-9, 0),
		}
		if diff := cmp.Diff(singleRequests, bulkRequests, options) +
			cmp.Diff(singleMetrics, bulkMetrics, options) +
			cmp.Diff(singleTruth, bulkTruth, options); diff != "" {
			t.Fatalf("-single +bulk:\n%s", diff)
		}
	})
}
