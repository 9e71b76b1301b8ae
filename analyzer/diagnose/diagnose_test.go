package diagnose_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
)

const budgetFlag = "--max-num-batched-tokens"

// proposal returns the number that a finding proposes for a setting.
func proposal(t *testing.T, f diagnose.Finding, setting string) float64 {
	t.Helper()
	if f.Change == nil || f.Change.Setting != setting {
		t.Fatalf("want a change of %s, got %v", setting, f.Change)
	}
	value, err := strconv.ParseFloat(f.Change.Proposed, 64)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func TestACacheWithNoRoomForTheNextPromptIsNotCalm(t *testing.T) {
	t.Parallel()
	// Each request takes a quarter of the cache or more, so 80% is as full as 99%.
	full := func(running, kvUsage float64) *minute {
		return holding(running, 6, kvUsage).serving(100, 9000, 50).count(catalog.CachedTokens, 0.3*100*9000).starting(100, 3, 0.5)
	}
	expectFirst(t, faultsOf(t, slices.Concat(full(4, 0.99).times(6), full(3, 0.8).times(4))), "kv_evicts_prefixes")

	calm := func(hits float64) []*minute {
		return holding(1, 0, 0.25).serving(30, 9000, 50).count(catalog.CachedTokens, hits*30*9000).starting(30, 0, 0.09).times(4)
	}
	// A cache that is too small for the prefixes has few hits while it is calm too.
	expectFirst(t, faultsOf(t, slices.Concat(full(4, 0.99).times(6), calm(0.3))), "kv_evicts_prefixes")
	// As many tokens hit as before, so the prompts that were added are new ones.
	expectFirst(t, faultsOf(t, slices.Concat(full(4, 0.99).times(6), calm(0.9))), "kv_tokens_costly")
}

func TestSheddingRanksBeforeLatencyWithNoCause(t *testing.T) {
	t.Parallel()
	shedding := holding(7, 0, 0.02).serving(120, 300, 100).starting(120, 0, 0.3).
		count(catalog.HTTPRequests, 200).count(catalog.HTTPErrors, 80).count(catalog.Rejections, 80)
	faults := faultsOf(t, shedding.times(10), "--max-num-queued-reqs=8")
	// Of the demand, 7 requests at once were three fifths.
	if limit := proposal(t, expectFirst(t, faults, "load_shedding"), "--max-num-queued-reqs"); limit < 7/0.6 {
		t.Errorf("a limit of %v does not admit the demand", limit)
	}
	if len(faults) != 2 || faults[1].ID != "unexplained_latency" {
		t.Errorf("want only the late first tokens besides, got %+v", faults[1:])
	}
}

// fullSteps returns a minute in which prompts of 3,000 tokens wait for steps of 200 tokens that last so long.
// A prompt takes 15 steps and a reply 60, so one request computes its prompt while four decode.
func fullSteps(step float64, isTimed bool) *minute {
	requests := 60 / step * 200 / 3060
	m := holding(5, 6, 0.03).serving(requests, 3000, 60)
	if isTimed {
		m.starting(requests, 6*60/requests, 15*step).timing(catalog.ITL, 60*requests, step)
	}
	return m
}

func TestAPlateauBehindFullStepsIsTheTokenBudget(t *testing.T) {
	t.Parallel()
	const step = 0.015
	for name, faults := range map[string][]diagnose.Finding{
		"latencies and no flags": faultsOf(t, fullSteps(step, true).times(10)),
		"flags and no latencies": faultsOf(t, fullSteps(step, false).times(10), budgetFlag+"=200"),
	} {
		budget := proposal(t, expectFirst(t, faults, "prefill_budget_small"), budgetFlag)
		if longest := step * budget / 200; budget < 400 || longest > 0.05 {
			t.Errorf("%s: a step of %v tokens may take %v s", name, budget, longest)
		}
	}
}

func TestFullStepsAtTheTargetNeedMoreReplicas(t *testing.T) {
	t.Parallel()
	expectFirst(t, faultsOf(t, fullSteps(0.045, true).times(10)), "out_of_capacity")
	expectFirst(t, faultsOf(t, fullSteps(0.045, false).times(10), budgetFlag+"=200"), "out_of_capacity")
}

func TestAPlateauWithRoomInItsStepsIsACap(t *testing.T) {
	t.Parallel()
	capped := func() *minute { return holding(5, 6, 0.03).serving(100, 3000, 200) }
	expectFirst(t, faultsOf(t, capped().times(10), budgetFlag+"=1024"), "sequence_cap")
	expectFirst(t, faultsOf(t, capped().starting(100, 3.6, 0.09).timing(catalog.ITL, 20_000, 0.015).times(10)), "sequence_cap")
}

// interrupted returns a minute of 20 requests that decode in steps of the given time, and of 240 prompts that each add to one step.
func interrupted(decoding, perToken, prompt float64) *minute {
	const prompts = 240
	steps := (60 - prompts*prompt*perToken) / decoding
	gap, withPrompt := 60/steps, decoding+prompt*perToken
	// A prompt shares its step with those that came during the step before.
	prefill := withPrompt + prompts/60*gap*prompt*perToken
	return holding(20, 0, 0.3).serving(prompts, prompt, 20*steps/prompts).starting(prompts, 0, prefill).
		timing(catalog.ITL, 20*(steps-prompts), decoding).timing(catalog.ITL, 20*prompts, withPrompt)
}

func TestTheBudgetFollowsFromTheCostOfAToken(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ decoding, perToken, prompt float64 }{{0.03, 100e-6, 350}, {0.02, 200e-6, 300}, {0.015, 20e-6, 3500}} {
		faults := faultsOf(t, interrupted(c.decoding, c.perToken, c.prompt).times(10))
		budget := proposal(t, expectFirst(t, faults, "prefill_crowds_decode"), budgetFlag)
		if step := c.decoding + (budget-20)*c.perToken; step > 0.05 || step < 0.04 {
			t.Errorf("%+v: a step of %v tokens takes %v s, and the target is 0.05", c, budget, step)
		}
	}
}

func TestTheBudgetIsNotProposedBelowTheSequenceCap(t *testing.T) {
	t.Parallel()
	minutes := interrupted(0.03, 100e-6, 350).times(10)
	first := expectFirst(t, faultsOf(t, minutes, "--max-num-seqs=256"), "prefill_crowds_decode")
	if budget := proposal(t, first, budgetFlag); budget != 256 || !strings.Contains(first.Advice, "lower both") {
		t.Errorf("got %v: %s", budget, first.Advice)
	}
	first = expectFirst(t, faultsOf(t, minutes, "--max-num-seqs=256", budgetFlag+"=256"), "prefill_crowds_decode")
	if slots := proposal(t, first, "--max-num-seqs"); slots >= 256 || slots < 20 {
		t.Errorf("got %v", slots)
	}
}

func TestAGrowingQueueIsNotTakenForTheFrontend(t *testing.T) {
	t.Parallel()
	// First tokens come after 10 s in the queue. The requests that end now began when it was 2 s.
	late := func(waiting float64) []*minute {
		return holding(50, waiting, 0.3).serving(60, 2000, 3000).
			timing(catalog.TTFT, 60, 10.2).timing(catalog.QueueTime, 60, 2).timing(catalog.PrefillTime, 60, 0.2).times(10)
	}
	growing := expectFirst(t, faultsOf(t, late(11)), "sequence_cap")
	if !strings.Contains(growing.Evidence, "10 s in the queue") {
		t.Errorf("with 11 waiting: %s", growing.Evidence)
	}
	// With 2 waiting the queue's record is right, and 8 s are lost elsewhere.
	if steady := faultsOf(t, late(2))[0]; !strings.Contains(steady.Evidence, "8 s for the rest") {
		t.Errorf("with 2 waiting: %s", steady.Evidence)
	}
}
