package cachesize

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpubooster/internal/report"
	"gpubooster/loadtest/trace"
)

const mooncake = "../../../shared/data/traces/conversation_trace.jsonl"

func analyze(t rapid.TB, tr *trace.Trace, o Options) *Result {
	t.Helper()
	r, err := Analyze("trace", tr, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// whole returns a Mooncake trace of prompts without a partial block.
func whole(prompts ...[]int64) *trace.Trace {
	t := &trace.Trace{Format: trace.Mooncake, BlockTokens: 512}
	for _, ids := range prompts {
		t.Requests = append(t.Requests, trace.Request{InputTokens: 512 * len(ids), Blocks: ids})
	}
	return t
}

func TestMooncakeTrace(t *testing.T) {
	if _, err := os.Stat(mooncake); err != nil {
		t.Skip(err)
	}
	tr, err := trace.Read(mooncake)
	if err != nil {
		t.Fatal(err)
	}
	want := []hits{{12847, 6575459}, {39258, 20087299}, {61046, 31238981}, {93978, 48093740}, {102290, 52347371}, {104924, 53695979}, {105710, 54098411}}
	// Its ids stand for whole prefixes, so both ways to number blocks agree.
	for _, tr.Format = range []trace.Format{trace.Mooncake, trace.Bailian} {
		r := analyze(t, tr, Options{Capacities: []int64{1000, 5859, 10000, 30000, 50000, 100000}})
		for i, p := range append(r.Points, r.Unlimited) {
			if (hits{p.HitBlocks, p.HitTokens}) != want[i] {
				t.Errorf("%s: got %+v, want %v", tr.Format, p, want[i])
			}
		}
		if s := r.Trace; s.Blocks != 288500 || s.DistinctBlocks != 182790 || s.InputTokens != 144793823 {
			t.Errorf("%+v", s)
		}
	}
}

// plainLRU plays a trace through a list of capacity entries, each of size tokens.
func plainLRU(t *trace.Trace, size, capacity int, wholeOnly bool) (h hits) {
	var cache []string // The newest comes first.
	for _, r := range t.Requests {
		var keys []string
		for start := 0; start < r.InputTokens && (!wholeOnly || start+size <= r.InputTokens); start += size {
			ids := r.Blocks[:(start+size)/t.BlockTokens]
			if t.Format == trace.Mooncake {
				ids = ids[len(ids)-1:]
			}
			keys = append(keys, fmt.Sprint(ids))
		}
		n := 0
		for n < len(keys) && slices.Contains(cache, keys[n]) {
			n++
		}
		h.blocks += int64(n)
		h.tokens += int64(min(n*size, r.InputTokens))
		for _, key := range slices.Backward(keys) {
			cache = slices.Insert(slices.DeleteFunc(cache, func(k string) bool { return k == key }), 0, key)
		}
		cache = cache[:min(len(cache), capacity)]
	}
	return h
}

func agreesWithPlainLRU(t *rapid.T) {
	tr := &trace.Trace{Format: rapid.SampledFrom([]trace.Format{trace.Mooncake, trace.Bailian}).Draw(t, "format"), BlockTokens: 16}
	ids := rapid.SliceOfN(rapid.Int64Range(-2, rapid.Int64Range(1, 30).Draw(t, "ids")), 1, 12)
	for range rapid.IntRange(1, 80).Draw(t, "requests") {
		blocks := ids.Draw(t, "blocks")
		tr.Requests = append(tr.Requests, trace.Request{InputTokens: 16*len(blocks) - rapid.IntRange(0, 15).Draw(t, "short"), Blocks: blocks})
	}
	r := analyze(t, tr, Options{Capacities: rapid.SliceOfN(rapid.Int64Range(0, 200), 3, 3).Draw(t, "capacities"), ChunkTokens: []int64{16, 48}})
	for _, p := range append(r.Points, r.Unlimited) {
		if want := plainLRU(tr, 16, int(p.CapacityBlocks), false); want != (hits{p.HitBlocks, p.HitTokens}) {
			t.Fatalf("got %+v, want %v", p, want)
		}
	}
	if best := plainLRU(tr, 16, 1000, false); best.tokens != r.Unlimited.HitTokens {
		t.Fatalf("unlimited: got %+v, want %v", r.Unlimited, best)
	}
	for _, s := range r.Shares {
		share := func(capacity int64) float64 {
			return float64(plainLRU(tr, 16, int(capacity), false).tokens) / float64(r.Unlimited.HitTokens)
		}
		if share(s.CapacityBlocks) < s.Share || share(s.CapacityBlocks-1) >= s.Share {
			t.Fatalf("%+v is not the least capacity", s)
		}
	}
	for _, c := range r.Chunks {
		if want := plainLRU(tr, int(c.Tokens), 1000, true); want.tokens != c.HitTokens {
			t.Fatalf("got %+v, want %v", c, want)
		}
		if r.Knee != nil && c.AtKnee != r.ratio(plainLRU(tr, int(c.Tokens), int(r.Knee.CapacityTokens/c.Tokens), true).tokens) {
			t.Fatalf("at the knee: %+v", c)
		}
	}
	for _, format := range []report.Format{report.FormatJSON, report.FormatHTML} {
		if err := report.Write(io.Discard, format, r); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAgreesWithPlainLRU(t *testing.T) { rapid.Check(t, agreesWithPlainLRU) }

func TestChunksRoundAPrefixDown(t *testing.T) {
	// Two prompts share 1,000 tokens.
	tr := &trace.Trace{Format: trace.Bailian, BlockTokens: 8}
	for own := range int64(2) {
		ids := make([]int64, 300)
		ids[125] = own
		tr.Requests = append(tr.Requests, trace.Request{InputTokens: 2400, Blocks: ids})
	}
	for i, c := range analyze(t, tr, Options{ChunkTokens: []int64{128, 256, 512, 1024}}).Chunks {
		if want := []int64{896, 768, 512, 0}[i]; c.HitTokens != want {
			t.Errorf("got %+v, want %d", c, want)
		}
	}
}

func TestKneeTargetAndBytes(t *testing.T) {
	// Two blocks take turns for 8 hits, and a far older one gives a ninth. There are 20 blocks in all.
	prompts := [][]int64{{9}, {10, 11, 12, 13, 14, 15, 16, 17}}
	for range 5 {
		prompts = append(prompts, []int64{1}, []int64{2})
	}
	tr := whole(append(prompts, []int64{9})...)
	r := analyze(t, tr, Options{BytesPerToken: 1000, Target: 0.45})
	if k := r.Knee; k.CapacityBlocks != 2 || *k.CapacityBytes != 1_024_000 || k.TokenHitRatio != 0.4 || r.Target.Point.CapacityBlocks != 11 {
		t.Errorf("knee %+v, target %+v", k, r.Target.Point)
	}
	if r := analyze(t, tr, Options{Target: 0.46}); r.Target.Point != nil || r.Knee.CapacityBytes != nil {
		t.Errorf("%+v", r)
	}
}

func TestNoReuseAndMissingIDs(t *testing.T) {
	tr := whole([]int64{1}, []int64{2, 1})
	tr.Requests = append(tr.Requests, trace.Request{InputTokens: 600})
	r := analyze(t, tr, Options{Target: 0.5})
	if _, err := json.Marshal(r); err != nil || r.Knee != nil || len(r.Warnings) != 1 || !strings.Contains(r.Document().Headline.Text, "no hits") {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestRefusals(t *testing.T) {
	for want, c := range map[string]struct {
		trace *trace.Trace
		Options
	}{
		"has no block ids":           {trace: &trace.Trace{Format: trace.Azure, Requests: []trace.Request{{InputTokens: 9}}}},
		"cannot show a chunk of 256": {whole([]int64{1}), Options{ChunkTokens: []int64{256}}},
		"a capacity must be from 0":  {whole([]int64{1}), Options{Capacities: []int64{MaxCapacity + 1}}},
	} {
		if _, err := Analyze("trace", c.trace, c.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARepeatedReplyIsAHit(t *testing.T) {
	for repeats, want := range map[bool]int64{false: 16, true: 48} {
		r, err := Analyze("t", &trace.Trace{Format: trace.Recorded, BlockTokens: 16, Requests: []trace.Request{
			{InputTokens: 20, OutputTokens: 30, Blocks: []int64{1, 2}},
			{InputTokens: 70, OutputTokens: 30, Blocks: []int64{1, 3, 4, 5, 6}, Turn: 1, RepeatsReply: repeats},
		}}, Options{})
		if err != nil || r.Unlimited.HitTokens != want {
			t.Errorf("%+v, %v; want %d", r, err, want)
		}
	}
}
