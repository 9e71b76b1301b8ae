package workload

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpubooster/internal/openai"
)

func requests(s Session, reply string) (all []Request) {
	for r, ok := s.Next(""); ok; r, ok = s.Next(reply) {
		all = append(all, r)
	}
	return all
}

func next(source Source) Request {
	session, _ := source.Next()
	r, _ := session.Next("")
	return r
}

func TestVocabulary(t *testing.T) {
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(vocabulary)))
	if len(words) != 256 || slices.ContainsFunc(words, func(w string) bool { return len(w) != wordBytes-1 }) {
		t.Errorf("want 256 different words of one length, have %v", words)
	}
}

func TestShardsDealOutOneSequence(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		o := Options{
			InputTokens:  rapid.IntRange(1, 300).Draw(t, "input"),
			OutputTokens: rapid.IntRange(1, 50).Draw(t, "output"),
			SharedPrefix: rapid.Float64Range(0, 1).Draw(t, "shared"),
			Prefixes:     rapid.IntRange(0, 4).Draw(t, "prefixes"),
			Turns:        rapid.IntRange(0, 3).Draw(t, "turns"),
			Seed:         rapid.Uint64().Draw(t, "seed"),
		}
		start := func(shard, shards int) Source {
			o.Shard, o.Shards = shard, shards
			w, err := Open(o)
			if err != nil {
				t.Fatal(err)
			}
			return w.Start(Calibration{}, 3)
		}
		whole, shards := start(0, 1), []Source{start(0, 3), start(1, 3), start(2, 3)}
		for i := range 9 {
			a, _ := whole.Next()
			b, _ := shards[i%3].Next()
			want := requests(a, "")
			if diff := cmp.Diff(want, requests(b, "")); diff != "" || a.ID() != b.ID() {
				t.Fatalf("sessions %s and %s: %s", a.ID(), b.ID(), diff)
			}
			if len(want) != max(1, o.Turns) || a.NeedsReply() != (o.Turns > 1) {
				t.Fatalf("%d turns", len(want))
			}
			for _, r := range want {
				if words := len(strings.Fields(openai.Text(r.Messages))); words != r.InputTokens {
					t.Fatalf("%d words for %d tokens", words, r.InputTokens)
				}
			}
		}
	})
}

func TestPromptsDifferFromTheirFirstWords(t *testing.T) {
	seen := map[string]bool{}
	for seed := range uint64(10) {
		w := open(t, Options{InputTokens: keyWords, OutputTokens: 1, Seed: seed})
		for salt := range uint64(10) {
			source := w.Start(Calibration{}, salt)
			for range 1000 {
				seen[next(source).Messages[0].Content] = true
			}
		}
	}
	if len(seen) != 100_000 {
		t.Errorf("%d different prompts of 100,000", len(seen))
	}
}

func TestMemoryStaysFlat(t *testing.T) {
	source := open(t, Options{InputTokens: 16, OutputTokens: 1, SharedPrefix: 0.5, Prefixes: 1 << 30}).Start(Calibration{}, 0)
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	for range 1_000_000 {
		next(source)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	if after.HeapAlloc > before.HeapAlloc+100_000 {
		t.Errorf("the heap grew from %d to %d bytes", before.HeapAlloc, after.HeapAlloc)
	}
	runtime.KeepAlive(source)
}

func TestTraceShardsKeepConversationsWhole(t *testing.T) {
	path := write(t, "Timestamp,Session ID,Request tokens,Response tokens\n10,a,5,1\n11,b,6,2\n12,c,7,0\n13,b,8,4\n")
	w := open(t, Options{TraceFile: path, Shard: 1, Shards: 2})
	if w.Kind() != "trace" || w.Len() != 2 || w.Skipped() != 1 {
		t.Errorf("%s, %d sessions, %d skipped", w.Kind(), w.Len(), w.Skipped())
	}
	source := w.Start(Calibration{}, 0)
	for turn, at := range []time.Duration{time.Second, 3 * time.Second} {
		s, _ := source.Next()
		if r := requests(s, ""); s.ID() != "1" || s.At() != at || s.NeedsReply() || len(r) != 1 || r[0].Turn != turn {
			t.Errorf("session %s at %v: %+v", s.ID(), s.At(), r)
		}
	}
	if _, ok := source.Next(); ok {
		t.Error("the trace does not end")
	}
	if _, err := Open(Options{TraceFile: path, Shard: 2, Shards: 3}); err == nil || !strings.Contains(err.Error(), "fewer than 3 shards") {
		t.Errorf("an empty shard: %v", err)
	}
}

func TestBadOptions(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"not both":            func(o *Options) { o.PromptFile, o.TraceFile = "a", "b" },
		"no shard 2 of 2":     func(o *Options) { o.Shard, o.Shards = 2, 2 },
		"share from 0 to 1":   func(o *Options) { o.SharedPrefix = math.NaN() },
		"at least 1":          func(o *Options) { o.Turns = -1 },
		"its own prefixes":    func(o *Options) { o.SharedPrefix, o.PromptFile = 0.5, "a" },
		"its own turns":       func(o *Options) { o.Turns, o.TraceFile = 2, "a" },
		"input tokens are 0":  func(o *Options) { o.InputTokens = 0 },
		"output tokens are 0": func(o *Options) { o.OutputTokens = 0 },
		"shorter turns":       func(o *Options) { o.Turns = math.MaxInt },
		"absent.jsonl":        func(o *Options) { o.PromptFile = "absent.jsonl" },
		"a second turn":       func(o *Options) { o.Turns, o.PromptFile = 2, write(t, `{"prompt":"a"}`) },
	} {
		o := Options{InputTokens: 10, OutputTokens: 10}
		spoil(&o)
		if _, err := Open(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The tokenizer splits some words, as one trained on another language would.
func TestCalibratedPromptsHaveTheAskedLength(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		template, perMessage := rapid.IntRange(0, 150).Draw(t, "template"), rapid.IntRange(0, 8).Draw(t, "per message")
		split := rapid.SampledFrom([]string{"", "z", "ck", "ee", "w"}).Draw(t, "split")
		count := func(messages []openai.Message) int {
			text := openai.Text(messages)
			return template + perMessage*len(messages) + len(strings.Fields(text)) + strings.Count(text, split+" ")
		}
		calls := 0
		c, err := Calibrate(t.Context(), func(_ context.Context, messages []openai.Message) (int, error) {
			calls++
			return count(messages), nil
		})
		if err != nil || calls > 3 {
			t.Fatalf("%d calls: %v", calls, err)
		}
		w, err := Open(Options{InputTokens: rapid.IntRange(1000, 8000).Draw(t, "input"), OutputTokens: 100, Turns: 2})
		if err != nil {
			t.Fatal(err)
		}
		var asked, got int
		source := w.Start(c, 0)
		for range 10 {
			s, _ := source.Next()
			for _, r := range requests(s, "") {
				asked, got = asked+r.InputTokens, got+count(r.Messages)
			}
		}
		if math.Abs(float64(got)/float64(asked)-1) > 0.01 {
			t.Fatalf("%+v: asked for %d tokens, got %d", c, asked, got)
		}
	})
}

func TestCalibrateRefusesNonsense(t *testing.T) {
	for name, count := range map[string]func([]openai.Message) int{
		"constant":          func([]openai.Message) int { return 32 },
		"zero":              func([]openai.Message) int { return 0 },
		"messages":          func(m []openai.Message) int { return len(m) },
		"huge":              func(m []openai.Message) int { return 100 * len(openai.Text(m)) },
		"last message only": func(m []openai.Message) int { return len(strings.Fields(m[len(m)-1].Content)) },
	} {
		c, err := Calibrate(t.Context(), func(_ context.Context, m []openai.Message) (int, error) { return count(m), nil })
		if err == nil || c != (Calibration{}) {
			t.Errorf("%s: %+v, %v", name, c, err)
		}
	}
	down := errors.New("down")
	if _, err := Calibrate(t.Context(), func(context.Context, []openai.Message) (int, error) { return 0, down }); !errors.Is(err, down) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkPrompt(b *testing.B) {
	w, err := Open(Options{InputTokens: 512, OutputTokens: 256})
	if err != nil {
		b.Fatal(err)
	}
	source := w.Start(Calibration{}, 0)
	b.ReportAllocs()
	for b.Loop() {
		next(source)
	}
}
