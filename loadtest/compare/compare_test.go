package compare_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

// measure stores a load test of vLLM's scheduler on a virtual clock: 16 streams, or with a rate
// random arrivals. The seed draws the lengths. slowdown multiplies every cost.
func measure(t *testing.T, seed uint64, rate, slowdown float64) *result.Run {
	t.Helper()
	const count, streams, rampUp = 160, 16, 6 * time.Second
	rng, origin := rand.New(rand.NewPCG(seed, 17)), time.Unix(1.8e9, 0)
	load, arrival := perfmodel.Load{Requests: make([]perfmodel.Request, count)}, time.Duration(0)
	if rate == 0 {
		load.Streams = streams
	}
	for i := range load.Requests {
		load.Requests[i] = perfmodel.Request{PromptTokens: 256 + rng.IntN(513), OutputTokens: 128 + rng.IntN(257), ArrivedAt: arrival}
		if rate == 0 {
			arrival += rampUp / streams
		} else {
			arrival += time.Duration(rng.ExpFloat64() / rate * float64(time.Second))
		}
	}
	perfmodel.Run(perfmodel.Fleet{
		MaxSequences: 256, MaxBatchedTokens: 2048, BlockSize: 16, KVBlocks: 4096,
		Costs: perfmodel.Costs{Step: 0.018, Token: 1.3e-4, Context: 1e-7}.Scaled(slowdown), Engines: 1,
	}, load)

	run := &result.Run{Tool: result.Tool, Scenario: result.Scenario{Concurrency: load.Streams, Rate: rate}}
	folder, err := result.Create(t.TempDir(), "run", run)
	if err != nil {
		t.Fatal(err)
	}
	var fold result.Fold
	if rate == 0 {
		fold.SetSteady(origin.Add(rampUp), origin.Add(load.Requests[count-1].ArrivedAt))
	}
	for _, r := range load.Requests {
		record := &result.Record{
			Dispatch: result.Unix(origin.Add(r.ArrivedAt)), Finish: result.Unix(origin.Add(r.LastTokenAt)),
			InputLength: r.PromptTokens, ActualOutputTokens: r.OutputTokens,
			TPOT: new((r.LastTokenAt - r.FirstTokenAt).Seconds() / float64(r.OutputTokens-1)), Latency: new((r.LastTokenAt - r.ArrivedAt).Seconds()),
		}
		fold.Add(record, nil)
		if err := folder.Write(record); err != nil {
			t.Fatal(err)
		}
	}
	fold.Into(run)
	if err := folder.Close(); err != nil {
		t.Fatal(err)
	}
	return run
}

func difference(t *testing.T, a, b []*result.Run, f figure.Figure) compare.Difference {
	t.Helper()
	res, err := compare.Runs(a, b)
	if err != nil {
		t.Fatal(err)
	}
	d, _ := res.Of(f)
	return d
}

func one(r *result.Run) []*result.Run { return []*result.Run{r} }

func TestAHundredComparisons(t *testing.T) {
	t.Parallel()
	itself, slower := map[compare.Verdict]int{}, map[compare.Verdict]int{}
	for seed := range uint64(100) {
		a := one(measure(t, 3*seed, 0, 1))
		itself[difference(t, a, one(measure(t, 3*seed+1, 0, 1)), figure.Throughput).Verdict]++
		slower[difference(t, a, one(measure(t, 3*seed+2, 0, 1/0.9)), figure.Throughput).Verdict]++
	}
	t.Logf("against itself %v; with a loss of 10%% %v", itself, slower)
	if itself[compare.Better]+itself[compare.Worse] > 5 || slower[compare.Worse] < 95 {
		t.Fail()
	}
}

// At random arrivals, requests that overlap are slow together.
func TestDependentRequestsGiveFewFalseVerdicts(t *testing.T) {
	t.Parallel()
	verdicts := map[compare.Verdict]int{}
	for seed := range uint64(100) {
		verdicts[difference(t, one(measure(t, 2*seed, 2, 1)), one(measure(t, 2*seed+1, 2, 1)), figure.Mean(catalog.TPOT)).Verdict]++
	}
	t.Log(verdicts)
	if verdicts[compare.Better]+verdicts[compare.Worse] > 5 {
		t.Fail()
	}
}

func at(throughputs ...float64) (runs []*result.Run) {
	for _, v := range throughputs {
		runs = append(runs, &result.Run{Name: "run", OutputRate: &v})
	}
	return runs
}

func TestVerdictsOfRepeats(t *testing.T) {
	for want, b := range map[compare.Verdict][]*result.Run{
		compare.Same: at(1004, 1005, 1006), compare.Better: at(1099, 1100, 1101), compare.Worse: at(899, 900, 901), compare.Undetermined: at(700, 900, 1100),
	} {
		if d := difference(t, at(999, 1000, 1001), b, figure.Throughput); d.Verdict != want {
			t.Errorf("%s from %g to %g, want %s", d.Verdict, *d.Low, *d.High, want)
		}
	}
	// Student's table has 4.604 for 99% at four degrees of freedom.
	if d := difference(t, at(999, 1000, 1001), at(899, 900, 901), figure.Throughput); math.Abs(*d.High-(-100+4.604*math.Sqrt(2.0/3))) > 1e-3 {
		t.Errorf("from %g to %g", *d.Low, *d.High)
	}
}

func TestSingleFilesGiveSettingsAndNoVerdict(t *testing.T) {
	a, b := at(1000), at(500)
	a[0].Settings, b[0].Settings = map[string]string{"version": "1", "block_size": "16"}, map[string]string{"version": "2", "block_size": "16"}
	res, err := compare.Runs(a, b)
	if err != nil {
		t.Fatal(err)
	}
	if d := res.Differences[0]; d.Verdict != compare.Undetermined || d.Low != nil || !strings.Contains(d.Reason, "records") {
		t.Errorf("%+v", d)
	}
	if len(res.Settings) != 1 || res.Settings[0] != (compare.Setting{Name: "version", A: "1", B: "2"}) {
		t.Errorf("%+v", res.Settings)
	}
	if _, err := compare.Runs(a, a); err == nil {
		t.Error("a run was compared with itself")
	}
}

func TestAllThatShapesTheLoadIsOfTheScenario(t *testing.T) {
	own := func(s result.Scenario) *result.Run {
		return &result.Run{Tool: result.Tool, Invocation: time.Unix(1, 0), Scenario: s}
	}
	for _, s := range []result.Scenario{
		{Arrivals: "constant"}, {API: "completions"},
		{Plan: result.Plan{Requests: 9}}, {Plan: result.Plan{DurationSeconds: 9}}, {Plan: result.Plan{BurstSize: 2}}, {Plan: result.Plan{TraceSpeed: 2}},
		{Content: result.Content{SharedPrefix: 0.5}}, {Content: result.Content{Turns: 2}}, {Content: result.Content{FileDigest: "ab"}},
	} {
		if compare.IsSameScenario(own(result.Scenario{}), own(s)) || !compare.IsSameScenario(own(s), own(s)) {
			t.Errorf("%+v", s)
		}
	}
}
