//go:build vllm

package perfmodel

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"
)

// A question is a request that arrives After some steps, and whose prompt may begin with a numbered prefix.
type question struct{ After, Prefix, PrefixTokens, PromptTokens, OutputTokens int }

// A fate is the steps, counted from 1, that gave a request its first and last tokens.
type fate struct{ FirstToken, Finish, Preemptions int }

type schedulingCase struct {
	name     string
	Settings Settings
	Requests []question
}

// schedulingCases are loads near or past what each setting can serve.
func schedulingCases() (cases []schedulingCase) {
	for i, c := range []struct {
		name                                           string
		sequences, budget, threshold, blocks, prefixes int
		isUncached                                     bool
	}{
		{name: "chunked prefill", sequences: 64, budget: 128, blocks: 4000},
		{name: "long-prefill threshold", sequences: 64, budget: 256, threshold: 48, blocks: 4000},
		{name: "sequence cap", sequences: 6, budget: 2048, blocks: 4000},
		{name: "shared prefixes", sequences: 64, budget: 128, blocks: 4000, prefixes: 5},
		{name: "small cache, no prefix caching", sequences: 64, budget: 128, blocks: 150, isUncached: true},
		{name: "small cache", sequences: 64, budget: 128, blocks: 150},
		{name: "small cache, threshold", sequences: 64, budget: 256, threshold: 48, blocks: 150},
		{name: "small cache, shared prefixes", sequences: 64, budget: 128, blocks: 150, prefixes: 8},
		{name: "small cache, threshold, shared prefixes", sequences: 64, budget: 256, threshold: 48, blocks: 150, prefixes: 8},
	} {
		rng, questions, step := rand.New(rand.NewPCG(1, uint64(i))), make([]question, 200), 0
		for j := range questions {
			step += 1 + int(6*rng.ExpFloat64())
			q := question{After: step, PromptTokens: 1 + rng.IntN(500), OutputTokens: 1 + rng.IntN(120)}
			if c.prefixes > 0 {
				q.Prefix, q.PrefixTokens = rng.IntN(c.prefixes), 200
			}
			q.PromptTokens += q.PrefixTokens
			questions[j] = q
		}
		cases = append(cases, schedulingCase{c.name, Settings{
			MaxSequences: c.sequences, MaxBatchedTokens: c.budget, LongPrefillThreshold: c.threshold,
			BlockSize: 16, KVBlocks: c.blocks, PrefixCaching: !c.isUncached,
		}, questions})
	}
	return cases
}

// fates runs the case with steps of a millisecond. A prefix has one span, or one for each block.
func (c schedulingCase) fates(isPrefixWhole bool) (fates []fate) {
	requests := make([]Request, len(c.Requests))
	for i, q := range c.Requests {
		r := Request{ArrivedAt: time.Duration(q.After) * ms, PromptTokens: q.PromptTokens, OutputTokens: q.OutputTokens}
		blocks, spanBlocks := q.PrefixTokens/c.Settings.BlockSize, 1
		if isPrefixWhole {
			spanBlocks = blocks
		}
		for from := 0; from < blocks; from += spanBlocks {
			r.Spans = append(r.Spans, Span{Key: uint64(q.Prefix<<16 + from), From: from, To: from + spanBlocks})
		}
		requests[i] = r
	}
	Run(Fleet{Settings: c.Settings, Costs: Costs{Step: ms.Seconds()}, Engines: 1}, Load{Requests: requests})
	for _, r := range requests {
		fates = append(fates, fate{int(r.FirstTokenAt / ms), int(r.LastTokenAt / ms), r.Preemptions})
	}
	return fates
}

// A summary has the mean steps from arrival, and counts the requests whose fate is just as in vLLM.
type summary struct {
	ToFirstToken, ToFinish float64
	Preemptions, Same      int
}

func (c schedulingCase) summarize(fates, inVLLM []fate) (s summary) {
	for i, f := range fates {
		s.ToFirstToken += float64(f.FirstToken - c.Requests[i].After)
		s.ToFinish += float64(f.Finish - c.Requests[i].After)
		if s.Preemptions += f.Preemptions; f == inVLLM[i] {
			s.Same++
		}
	}
	s.ToFirstToken, s.ToFinish = s.ToFirstToken/float64(len(fates)), s.ToFinish/float64(len(fates))
	return s
}

// askVLLM needs the installation that "make test-vllm" makes.
func askVLLM(t *testing.T, cases []schedulingCase) (fates [][]fate) {
	input, err := json.Marshal(cases)
	if err != nil {
		t.Fatal(err)
	}
	const installation = "../../.cache/vllm/"
	cmd := exec.CommandContext(t.Context(), installation+"env/bin/python", "-B", "../peertest/vllm/schedule_requests.py", installation+"stand-in/vllm")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	output, err := cmd.Output()
	if err != nil || json.Unmarshal(output, &fates) != nil || len(fates) != len(cases) {
		t.Fatalf("%v: %s", err, output)
	}
	return fates
}

func TestVLLMSchedulesTheSameSteps(t *testing.T) {
	cases := schedulingCases()
	for i, want := range askVLLM(t, cases) {
		c := cases[i]
		t.Run(c.name, func(t *testing.T) {
			got := c.fates(false)
			t.Logf("vLLM           %+v", c.summarize(want, want))
			t.Logf("the model      %+v", c.summarize(got, want))
			t.Logf("whole prefixes %+v", c.summarize(c.fates(true), want))
			c.Settings.IsSimplified = true
			t.Logf("simplified     %+v", c.summarize(c.fates(false), want))
			for j := range got {
				if got[j] != want[j] {
					t.Fatalf("request %d, %+v, is the first to differ: got %+v, want %+v", j, c.Requests[j], got[j], want[j])
				}
			}
		})
	}
}
