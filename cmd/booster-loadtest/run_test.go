package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/prometheus/common/promslog"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/sim"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func simulator(t *testing.T) *sim.Server {
	config := sim.DefaultServerConfig()
	config.TensorParallelSize = 8 // For short steps.
	handler, err := sim.NewServer(config)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

// load runs the command in this process and returns the runs that it printed.
func load(ctx context.Context, t *testing.T, args string) ([]*result.Run, error) {
	t.Helper()
	var g grammar
	if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse(append([]string{"run", "--format=json", "--out-dir", t.TempDir()}, strings.Fields(args)...)); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	err := g.Run.Run(ctx, &g, cli.Streams{Out: &out, Err: io.Discard}, promslog.NewNopLogger())
	var printed struct{ Runs []*result.Run }
	if out.Len() > 0 && json.Unmarshal(out.Bytes(), &printed) != nil {
		t.Fatalf("printed %s", &out)
	}
	return printed.Runs, err
}

func mustLoad(t *testing.T, args string) []*result.Run {
	t.Helper()
	runs, err := load(t.Context(), t, args)
	if err != nil {
		t.Fatal(err)
	}
	return runs
}

func TestLevelsAgreeWithTheServerAndNeverHitItsCache(t *testing.T) {
	t.Parallel()
	args := "--url " + serve(t, simulator(t)) + " --concurrency 2,5 --requests 6,10 --warmup 2 --output-tokens 8"
	for _, api := range []string{"chat", "chat", "completions"} {
		for i, r := range mustLoad(t, args+" --api "+api) {
			n := []int{6, 10}[i]
			if r.Requests.OK != n || *r.OutputTokens != int64(8*n) || *r.Server.OutputTokens != float64(8*n) || !r.Simulated || r.Scenario.Model != "sim-32b" {
				t.Errorf("%s: %+v, server %+v", api, r, r.Server)
			}
			if each := float64(*r.InputTokens) / float64(n); math.Abs(each-512) > 5 || r.Server.CacheHitRatio.Value != 0 || len(r.Warnings) > 0 {
				t.Errorf("%s: prompts of %g tokens, hit ratio %v, %q", api, each, r.Server.CacheHitRatio, r.Warnings)
			}
		}
	}
	mustLoad(t, args+" --reuse-prompts")
	if again := mustLoad(t, args+" --reuse-prompts")[0]; again.Server.CacheHitRatio.Value < 0.9 {
		t.Errorf("reused prompts hit %v", again.Server.CacheHitRatio)
	}
}

func TestFlagsHaveThePackagesDefaults(t *testing.T) {
	var g grammar
	if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse([]string{"run", "--url=a:1"}); err != nil {
		t.Fatal(err)
	}
	got, err := g.Run.options(config.Default(), nil)
	got.Endpoints, got.Metrics, got.Header, got.TLS, got.Objectives, got.Progress, got.APIKey = nil, nil, nil, nil, nil, nil, ""
	got.Diagnose = nil
	want := loadtest.Defaults()
	// The defaults have a least length of 0, which stands for the longest.
	want.Workload.LeastInputTokens, want.Workload.LeastOutputTokens = want.Workload.InputTokens, want.Workload.OutputTokens
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestDefaultLadder(t *testing.T) {
	flags := loadFlags{}
	levels, err := flags.levels(false)
	var got []string
	for _, l := range levels {
		got = append(got, fmt.Sprint(l, "x", sized(l, false, false).Requests))
	}
	if err != nil || !slices.Equal(got, []string{"c1x20", "c4x50", "c8x100", "c16x200"}) {
		t.Error(got, err)
	}
}

func TestStickyRoutingReusesMoreThanRoundRobin(t *testing.T) {
	t.Parallel()
	args := fmt.Sprintf("--url %s,%s,%s --concurrency 1 --requests 12 --turns 3 --output-tokens 4 --routing ", serve(t, simulator(t)), serve(t, simulator(t)), serve(t, simulator(t)))
	if sticky, turns := mustLoad(t, args+"sticky")[0].Server.CacheHitRatio, mustLoad(t, args+"round-robin")[0].Server.CacheHitRatio; sticky.Value < 0.4 || turns.Value > 0 {
		t.Errorf("hit ratios %v and %v", sticky, turns)
	}
}

const finished = `data: {"choices":[{"delta":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":7,"completion_tokens":1}}` + "\n\ndata: [DONE]\n\n"

// mock is a server of no known kind. It answers the tester's one-token probes itself.
func mock(t *testing.T, generate func(w http.ResponseWriter, r *http.Request, body string)) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch w.Header().Set("Content-Type", "text/event-stream"); {
		case r.URL.Path == "/v1/models":
			fmt.Fprint(w, `{"data":[{"id":"m"}]}`)
		case r.URL.Path != "/v1/chat/completions":
			http.NotFound(w, r)
		case bytes.Contains(body, []byte("ignore_eos")):
			w.WriteHeader(http.StatusBadRequest)
		case bytes.Contains(body, []byte(`"max_tokens":1,`)):
			fmt.Fprint(w, finished)
		default:
			generate(w, r, string(body))
		}
	}))
}

func TestFailuresAreCountedAndQuoteNoPromptOrKey(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	var prompt atomic.Value
	url := mock(t, func(w http.ResponseWriter, r *http.Request, body string) {
		if calls.Add(1)%2 == 1 {
			fmt.Fprint(w, finished)
			return
		}
		_, content, _ := strings.Cut(body, `"content":"`)
		prompt.Store(content[:40])
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"error":{"message":"%s cannot do %s"}}`, r.Header.Get("Authorization"), content[:200])
	})
	r := mustLoad(t, "--url "+url+" --requests 6 --api-key hunter22")[0]
	if calls.Load() != 6 || r.Requests.OK != 3 || *r.Requests.Failed != 3 || r.Requests.Short != 3 || r.Server != nil || len(r.Warnings) != 2 {
		t.Errorf("%d calls gave %+v", calls.Load(), r)
	}
	for _, name := range []string{result.SummaryFile, result.RecordsFile} {
		text, err := os.ReadFile(filepath.Join(r.Path, name))
		if stored := string(text); err != nil || !strings.Contains(stored, "cannot do") || strings.Contains(stored, "hunter22") || strings.Contains(stored, prompt.Load().(string)) {
			t.Errorf("%s (%v):\n%s", name, err, text)
		}
	}
}

func TestTheServersCountIsUsedAndDriftIsNamed(t *testing.T) {
	t.Parallel()
	url := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) { fmt.Fprint(w, finished) })
	r := mustLoad(t, "--url "+url+" --requests 2 --input-tokens 1000 --seed 42")[0]
	if said := strings.Join(r.Caveats(), " "); *r.InputTokens != 14 || r.Scenario.Seed != 42 || !strings.Contains(said, "14 prompt tokens where 2,000 were asked for") {
		t.Errorf("%d prompt tokens with the seed %d: %s", *r.InputTokens, r.Scenario.Seed, said)
	}
}

func TestReasoningWithoutUsageIsAnEstimateWithNoAnswer(t *testing.T) {
	t.Parallel()
	url := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		fmt.Fprint(w, strings.Repeat(`data: {"choices":[{"delta":{"reasoning":"hm"}}]}`+"\n\n", 3), `data: {"choices":[{"delta":{},"finish_reason":"length"}]}`+"\n\ndata: [DONE]\n\n")
	})
	r := mustLoad(t, "--url "+url+" --requests 2")[0]
	if *r.OutputTokens != 6 || r.TTFT == nil || r.FirstAnswer != nil || !strings.Contains(strings.Join(r.Caveats(), " "), "2 requests are estimates") {
		t.Errorf("%+v: %q", r, r.Caveats())
	}
}

func TestACapDelaysAnOpenLoop(t *testing.T) {
	t.Parallel()
	url := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		time.Sleep(50 * time.Millisecond) // The server's work.
		fmt.Fprint(w, finished)
	})
	r := mustLoad(t, "--url "+url+" --rate 100 --arrivals constant --concurrency 1 --requests 8")[0]
	if waited := *r.E2E.Mean - *r.E2EFromSend.Mean; waited < 0.13 || math.Abs(waited-*r.DispatchDelay.Mean) > 1e-6 || *r.SendRate > 20 {
		t.Errorf("waited %g s, delay %g s, %g a second", waited, *r.DispatchDelay.Mean, *r.SendRate)
	}
}

func TestAHungServerLeavesABacklogAndFails(t *testing.T) {
	t.Parallel()
	url := mock(t, func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() })
	// Requests are due at 0, 0.2, ... 1.4 s, and the first takes the only stream.
	runs, err := load(t.Context(), t, "--url "+url+" --rate 5 --arrivals constant --concurrency 1 --duration 1.5s")
	if err == nil || len(runs) != 1 {
		t.Fatal(runs, err)
	}
	if r := runs[0]; r.Requests.Cut != 1 || r.Requests.Unsent != 7 || r.StalledSeconds == 0 {
		t.Errorf("%+v, stalled for %g s", r.Requests, r.StalledSeconds)
	}
}

func TestAHungServerIsGivenUpAfterOneTimeout(t *testing.T) {
	t.Parallel()
	for args, levels := range map[string]int{"": 1, "--concurrency 3,4": 1, "--search --concurrency 1": 1, "--rate 100 --concurrency 2": 1, "--warmup 50": 0} {
		var calls atomic.Int64
		url := mock(t, func(_ http.ResponseWriter, r *http.Request, _ string) {
			calls.Add(1)
			<-r.Context().Done()
		})
		runs, err := load(t.Context(), t, "--url "+url+" --idle-timeout 100ms "+args)
		if err == nil || !strings.Contains(err.Error(), "stopped answering") || calls.Load() > 6 || len(runs) != levels || levels > 0 && !runs[0].Interrupted {
			t.Errorf("%q: %d requests in %d levels: %v", args, calls.Load(), len(runs), err)
		}
	}
}

func TestFieldsThatAServerRefusesAreLeftOut(t *testing.T) {
	t.Parallel()
	for _, refused := range [][]string{{"ignore_eos"}, {"stream_options"}, {"ignore_eos", "stream_options"}} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			switch w.Header().Set("Content-Type", "text/event-stream"); {
			case r.Method == http.MethodGet:
				http.NotFound(w, r)
			case slices.ContainsFunc(refused, func(field string) bool { return bytes.Contains(body, []byte(field)) }):
				w.WriteHeader(http.StatusUnprocessableEntity)
			default:
				fmt.Fprint(w, finished)
			}
		}))
		r := mustLoad(t, "--url "+url+" --model m --requests 2")[0]
		for _, field := range []string{"ignore_eos", "stream_options"} {
			if r.Requests.OK != 2 || strings.Contains(fmt.Sprint(r.Warnings), field) != slices.Contains(refused, field) {
				t.Errorf("refusing %s: %+v, %q", refused, r.Requests, r.Warnings)
			}
		}
	}
}

func TestAFailingServerIsNotFlooded(t *testing.T) {
	t.Parallel()
	url := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) { w.WriteHeader(http.StatusServiceUnavailable) })
	runs, err := load(t.Context(), t, "--url "+url+" --concurrency 1 --duration 1s")
	if err == nil || len(runs) != 1 {
		t.Fatal(runs, err)
	}
	if failed := *runs[0].Requests.Failed; failed > 12 {
		t.Errorf("%d requests in a second", failed)
	}
}

func TestInterruptReportsWhatRan(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	var calls atomic.Int64
	url := mock(t, func(w http.ResponseWriter, r *http.Request, _ string) {
		if calls.Add(1) <= 2 {
			fmt.Fprint(w, finished)
			return
		}
		interrupt()
		<-r.Context().Done()
	})
	runs, err := load(ctx, t, "--url "+url+" --concurrency 1,2")
	if err != nil || len(runs) != 1 || !runs[0].Interrupted || runs[0].Requests.OK != 2 || runs[0].Requests.Cut != 1 || *runs[0].Requests.Failed != 0 {
		t.Fatal(runs, err)
	}
}

func TestGPUFiguresComeFromTheModelsOwnGPUs(t *testing.T) {
	t.Parallel()
	var polls atomic.Int64
	read := make(chan struct{})
	exporter := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := polls.Add(1)
		for uuid, busy := range map[string]float64{"GPU-a": 0.8, "GPU-b": 0.1} {
			fmt.Fprintf(w, "booster_gpu_utilization_ratio{uuid=%q} %g\nbooster_gpu_energy_joules_total{uuid=%[1]q} %[3]d\nbooster_gpu_reading_timestamp_seconds{uuid=%[1]q} %[4]d\n", uuid, busy, 300*n, n)
		}
		if fmt.Fprintln(w, `booster_gpu_engine_info{uuid="GPU-a",model_name="m"} 1`); n == 4 {
			close(read)
		}
	}))
	url := mock(t, func(w http.ResponseWriter, _ *http.Request, _ string) {
		<-read
		fmt.Fprint(w, finished)
	})
	r := mustLoad(t, "--url "+url+" --requests 1 --exporter-url "+exporter)[0]
	if math.Abs(*r.Server.GPUUtilization-0.8) > 1e-9 || math.Abs(*r.Server.JoulesPerToken/(*r.DurationSeconds)-300) > 1e-6 {
		t.Errorf("%g busy, %g J in %g s", *r.Server.GPUUtilization, *r.Server.JoulesPerToken, *r.DurationSeconds)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	url := "--url " + serve(t, simulator(t))
	for args, want := range map[string]string{
		url + " --model other":                      `it serves "sim-32b"`,
		url + " --input-tokens 40000":               "takes 32768 tokens",
		url + " --concurrency 1,2 --requests 1,2,3": "one for every level",
		url + " --concurrency 0":                    "above 0",
		url + " --concurrency 60000":                "--shard",
		url + " --concurrency 200000 --shard 0/2 --start-at 2020-01-01T00:00:00Z": "more shards",

		url + " --shard 2/2":                          "count from 0",
		url + " --shard 0/2":                          "--start-at",
		url + " --extra-body [1]":                     "JSON object",
		"--url " + serve(t, http.NotFoundHandler()):   "--model",
		"--url " + mock(t, nil) + " --header bad/x:1": "--header number 1",
	} {
		if runs, err := load(t.Context(), t, args); runs != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
