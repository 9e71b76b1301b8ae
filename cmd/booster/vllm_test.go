//go:build vllm && peers && linux

package main

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/internal/peertest"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

// The programs that "make test-vllm" installs. In each, only the GPU worker is a stand-in.
const currentVLLM, oldVLLM = "vllm/stand-in/vllm", "vllm-0.10/bin/vllm"

func TestVLLMUnderUp(t *testing.T) {
	t.Setenv("STAND_IN_SPEED", "4")
	for name, c := range map[string]struct {
		program string
		args    []string
	}{"vllm-0.36": {currentVLLM, []string{"--benchmark"}}, "vllm-0.10": {oldVLLM, nil}} {
		t.Run(name, func(t *testing.T) {
			tap := peertest.FreeAddress(t).String()
			s := startReal(t, c.program, append(c.args, "--tap.listen-address", tap, "--tap.metrics-address", peertest.FreeAddress(t).String(),
				"--stall-timeout=8s", "--max-restarts=2")...)
			if len(c.args) > 0 {
				s.said(`(?s)\nc1 +20 +0 .*\nc4 +50 +0 .*\nc8 +100 +0 .*\nc16 +200 +0 `)
			}
			embeddedtest.Await(t, s.prometheus, `booster_tap_requests_total{model_name="tiny"}`)
			tester := s.tester(tap, nil)
			var run *result.Run
			report := s.measure(name, func() peertest.Counts {
				run = s.load(tester, 4, 100)
				return countsOf(run)
			})
			if got, want := report.Figures["ttft_p50_seconds"], run.TTFT.Percentiles[50]; got.Lower > 1.2*want || got.Upper < 0.8*want {
				t.Errorf("the report has a median TTFT of %v, and the clients %g", got, want)
			}
			s.checkRulesAndPanels("Cache hit ratio", "Measured at the tap")
			if c.program == oldVLLM { // It is here for its dialect.
				s.stop()
				return
			}

			cores := []int{s.latestCore()}
			for _, fault := range []struct {
				signal syscall.Signal
				log    string
			}{{syscall.SIGKILL, `cause=crash`}, {syscall.SIGSTOP, `cause=hang`}} {
				if err := syscall.Kill(s.latestCore(), fault.signal); err != nil {
					t.Fatal(err)
				}
				s.said(`(?s)` + fault.log + `.*msg=Ready`)
				if run := s.load(tester, 4, 8); run.Requests.OK != 8 {
					t.Errorf("after %s: %+v", fault.signal, run.Requests)
				}
				cores = append(cores, s.latestCore())
			}
			s.stop()
			for _, core := range cores {
				if syscall.Kill(core, 0) == nil {
					t.Errorf("process %d is left", core)
				}
			}
		})
	}
}

func (s *realStack) latestCore() int {
	pid, err := strconv.Atoi(s.said(`(?s).*EngineCore\w* pid=(\d+)`))
	if err != nil {
		s.t.Fatal(err)
	}
	return pid
}

// One server has all of these features, since a start takes longer than a load.
func TestVLLMWithDataParallelismAdaptersOffloadingAndShedding(t *testing.T) {
	adapter := standInAdapter(t)
	s := startReal(t, currentVLLM, "--", "-dp=2", "--enable-lora", "--max-loras=1", "--lora-modules", "a="+adapter, "b="+adapter,
		"--kv-offloading-size=4", "--num-gpu-blocks-override=128", "--max-model-len=4096", "--max-num-seqs=4", "--max-num-queued-reqs=12")
	s.said(`leaves the model's answers unchanged`)

	base, a, b := s.tester(s.engine, nil), s.tester(s.engine, asking("a")), s.tester(s.engine, asking("b"))
	s.measure("vllm-0.36-data-parallel", func() peertest.Counts {
		var ofA *result.Run
		var adapters sync.WaitGroup
		adapters.Go(func() { ofA = s.load(a, 2, 8) })
		ofB := s.load(b, 2, 8)
		adapters.Wait()
		counts := countsOf(ofA, ofB, s.load(base, 8, 40), s.load(base, 40, 120))
		if counts.Failed == 0 {
			t.Error("no request was shed")
		}
		return counts
	})
	s.checkRulesAndPanels()
	s.stop()
}

func asking(model string) func(*loadtest.Options) {
	return func(opts *loadtest.Options) { opts.Model = model }
}

func TestVLLMWithAnEmbeddingsModel(t *testing.T) {
	s := startReal(t, currentVLLM, "--stall-timeout=8s", "--max-restarts=1", "--", "--runner=pooling", "--convert=embed", "--max-model-len=4096")
	endpoint, err := enginepage.ParseEndpoint(s.engine)
	if err != nil {
		t.Fatal(err)
	}
	s.measure("vllm-0.36-embeddings", func() (c peertest.Counts) {
		for i := range 50 {
			usage, err := openai.NewServer(endpoint, "", nil, nil).Embed(t.Context(), "tiny", fmt.Sprint(i, strings.Repeat(" word", i)))
			if err != nil {
				t.Fatal(err)
			}
			c.Requests, c.PromptTokens = c.Requests+1, c.PromptTokens+int64(usage.Prompt)
		}
		return c
	})
	s.checkRulesAndPanels()

	// The launcher's probe asks for an embedding, so it can tell idle from hung.
	embeddedtest.Await(t, s.prometheus, `booster_launcher_probes_total{result="ok"} > 0`)
	if err := syscall.Kill(s.latestCore(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	s.said(`cause=hang`)
	s.stop()
}
