package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"gpubooster/internal/openai"
	"gpubooster/internal/sim"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t *testing.T, o Options) *Workload {
	t.Helper()
	w, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// A server answers chat requests in-process, or through a proxy.
type server struct {
	t *testing.T
	http.Handler
}

func simulated(t *testing.T) server {
	c := sim.DefaultServerConfig()
	c.TensorParallelSize, c.MaxModelLen, c.NumGPUBlocksOverride = 8, 1<<17, 1<<18
	s, err := sim.NewServer(c)
	if err != nil {
		t.Fatal(err)
	}
	return server{t, s}
}

// ask returns the reply, and the prompt's length by the server's count.
func (s server) ask(messages []openai.Message, outputTokens int) (string, int) {
	s.t.Helper()
	body, _ := json.Marshal(map[string]any{"messages": messages, "max_tokens": outputTokens, "ignore_eos": true})
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, openai.Chat.Path(), bytes.NewReader(body)))
	var reply struct {
		Choices []struct{ Message openai.Message }
		Usage   struct {
			PromptTokens int `json:"prompt_tokens"`
		}
	}
	if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil || len(reply.Choices) != 1 {
		s.t.Fatalf("%v: %s", err, w.Body)
	}
	return reply.Choices[0].Message.Content, reply.Usage.PromptTokens
}

func (s server) calibrate() Calibration {
	s.t.Helper()
	c, err := Calibrate(s.t.Context(), func(_ context.Context, messages []openai.Message) (int, error) {
		_, n := s.ask(messages, 1)
		return n, nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return c
}

// cache returns the tokens that the prefix cache was asked for, and had.
func (s server) cache() (queries, hits float64) {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(model.UTF8Validation)
	page, err := parser.TextToMetricFamilies(w.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	value := func(name string) float64 { return page[name].GetMetric()[0].GetCounter().GetValue() }
	return value("vllm:prefix_cache_queries_total"), value("vllm:prefix_cache_hits_total")
}

// play sends sessions, checks that each prompt has the asked length by the
// server's count, and returns the hit ratio by its counters and by the block ids.
func (s server) play(w *Workload, c Calibration, salt uint64, sessions int) (measured, planned float64) {
	s.t.Helper()
	queries, hits := s.cache()
	seen, source := map[int64]bool{}, w.Start(c, salt)
	var reused, total int
	for range sessions {
		session, _ := source.Next()
		var reply string
		for r, ok := session.Next(""); ok; r, ok = session.Next(reply) {
			var n int
			if reply, n = s.ask(r.Messages, r.OutputTokens); r.InputTokens > 0 && n != r.InputTokens {
				s.t.Fatalf("turn %d has %d tokens, not %d", r.Turn, n, r.InputTokens)
			}
			if e := c.Estimate(r.Messages); r.Turn == 0 && r.InputTokens > 0 && e != n {
				s.t.Fatalf("a prompt of %d tokens is estimated at %d", n, e)
			}
			leading := 0
			for leading < len(r.Blocks) && seen[r.Blocks[leading]] {
				leading++
			}
			reused, total = reused+min(leading*w.BlockTokens(), n), total+n
			for _, id := range r.Blocks {
				seen[id] = true
			}
		}
	}
	queriesAfter, hitsAfter := s.cache()
	return (hitsAfter - hits) / (queriesAfter - queries), float64(reused) / float64(total)
}

func distinctPrompts(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "{\"prompt\": \"%d %s\"}\n", i, strings.Repeat("and so on ", 30))
	}
	return b.String()
}

// A sweep with one seed must not read faster at its later levels, or on its other
// shards, because their prompts are already cached.
func TestLevelsAndShardsNeverHitTheCache(t *testing.T) {
	azure := "TIMESTAMP,ContextTokens,GeneratedTokens\n" + strings.Repeat("2023-11-16 18:15:46,300,2\n", 60)
	for _, o := range []Options{{}, {PromptFile: write(t, distinctPrompts(7))}, {TraceFile: write(t, azure)}} {
		synctest.Test(t, func(t *testing.T) {
			s := simulated(t)
			c := s.calibrate()
			o.InputTokens, o.OutputTokens, o.Shards = 1000, 2, 3
			for salt := range uint64(3) {
				for o.Shard = range o.Shards {
					if hit, _ := s.play(open(t, o), c, salt, 20); hit != 0 {
						t.Errorf("%+v, salt %d: hit ratio %v", o, salt, hit)
					}
				}
			}
			if hit, _ := s.play(open(t, o), c, 0, 20); hit < 0.85 {
				t.Errorf("%+v, a salt used again: hit ratio %v", o, hit)
			}
		})
	}
}

func TestPlannedReuseIsWhatTheCacheSees(t *testing.T) {
	base := Options{InputTokens: 512, OutputTokens: 32}
	for _, c := range []struct {
		shared          float64
		prefixes, turns int
		want            float64
	}{
		{0.5, 1, 1, 0.5 * 39 / 40},
		{0.75, 4, 1, 0.75 * 36 / 40},
		{0, 1, 3, (512.0 + 1056) / (512 + 1056 + 1600)},
		{0.5, 1, 2, (256.0*39/40 + 512) / (512 + 800)},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, o := simulated(t), base
			o.SharedPrefix, o.Prefixes, o.Turns = c.shared, c.prefixes, c.turns
			w, calibration := open(t, o), s.calibrate()
			for salt := range uint64(2) {
				if measured, planned := s.play(w, calibration, salt, 40); math.Abs(measured-c.want) > 1e-9 || math.Abs(planned-c.want) > 1e-9 {
					t.Errorf("%+v: measured %v, planned %v", c, measured, planned)
				}
			}
		})
	}
}

func TestShardsShareThePrefix(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := simulated(t)
		c := s.calibrate()
		for shard, want := range []float64{0, 0.25, 0.25} {
			w := open(t, Options{InputTokens: 512, OutputTokens: 1, SharedPrefix: 0.25, Shard: shard, Shards: 3})
			if got, _ := s.play(w, c, 9, 1); got != want {
				t.Errorf("shard %d: hit ratio %v, want %v", shard, got, want)
			}
		}
	})
}

func TestTracesKeepTheirReuse(t *testing.T) {
	small := write(t, `{"timestamp": 0, "input_length": 1500, "output_length": 2, "hash_ids": [1, 2, 3]}
{"timestamp": 5, "input_length": 1600, "output_length": 2, "hash_ids": [1, 2, 4, 5]}
{"timestamp": 9, "input_length": 700, "output_length": 0, "hash_ids": [6, 2]}`)
	for name, path := range map[string]string{"small": small, "Mooncake": "../../../shared/data/traces/conversation_trace.jsonl"} {
		t.Run(name, func(t *testing.T) {
			w, err := Open(Options{TraceFile: path})
			if errors.Is(err, fs.ErrNotExist) {
				t.Skip(err)
			} else if err != nil {
				t.Fatal(err)
			}
			for i := range w.trace.Requests {
				w.trace.Requests[i].OutputTokens %= 4 // Replies only cost time here.
			}
			synctest.Test(t, func(t *testing.T) {
				s := simulated(t)
				c := s.calibrate()
				for salt := range uint64(2) {
					measured, planned := s.play(w, c, salt, min(w.Len(), 200))
					if planned == 0 || math.Abs(measured-planned) > 1e-4 {
						t.Errorf("measured %v, planned %v", measured, planned)
					}
					t.Logf("measured %.5f, planned %.5f", measured, planned)
				}
			})
		})
	}
}
