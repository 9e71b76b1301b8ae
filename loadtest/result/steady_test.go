package result_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

// steadyRun stores a run whose steady part lasts from second 2 to second 6. It has a request of 9 s
// that starts before that part, four of 0.1 to 0.4 s inside it, and one of 5 s after it.
func steadyRun(t *testing.T) *result.Run {
	run := &result.Run{Tool: result.Tool, Shard: &result.Shard{Count: 1}}
	folder, err := result.Create(t.TempDir(), "run", run)
	if err != nil {
		t.Fatal(err)
	}
	var fold result.Fold
	fold.SetSteady(time.Unix(1e9+2, 0), time.Unix(1e9+6, 0))
	for _, r := range []*result.Record{success(0, 9), success(2, 0.1), success(3, 0.2), success(4, 0.3), success(5, 0.4), success(7, 5)} {
		if fold.Add(r, nil); folder.Write(r) != nil {
			t.Fatal("cannot write")
		}
	}
	if fold.Into(run); folder.Close() != nil {
		t.Fatal("cannot close")
	}
	stored, err := result.Load(run.Path)
	if err != nil {
		t.Fatal(err)
	}
	merged, err := result.MergeShards([]*result.Run{stored})
	if err != nil {
		t.Fatal(err)
	}
	return merged[0]
}

const steadyRequestRate = (4 + 4.0/9) / 4

func TestTheSteadyPartIsJudgedAndTheWholeIsCounted(t *testing.T) {
	r := steadyRun(t)
	if r.Requests.OK != 6 || r.Steady.Requests != 4 || math.Abs(*r.TTFT.Mean-0.25) > 1e-9 || math.Abs(*r.OutputRate-5*steadyRequestRate) > 1e-6 {
		t.Errorf("%+v, %+v, TTFT %g, %g tok/s", r.Requests, r.Steady, *r.TTFT.Mean, *r.OutputRate)
	}
}

func TestGoodputFollowsThePresentObjectives(t *testing.T) {
	within := func(seconds float64) []slo.Objective {
		return []slo.Objective{{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: slo.AtMost, Target: seconds}}
	}
	r := steadyRun(t)
	for limit, share := range map[float64]float64{0.15: 0.25, 0.35: 0.75, 10: 1} {
		if r.RecountGoodput(within(limit)); math.Abs(*r.Goodput-share*steadyRequestRate) > 1e-6 {
			t.Errorf("within %g s: %g", limit, *r.Goodput)
		}
	}
	printed := &result.Run{Tool: result.Tool, Goodput: new(1.0), RequestRate: new(1.0), GoodputLimits: result.LimitsOf(within(1))}
	if printed.RecountGoodput(within(1)); printed.Goodput == nil {
		t.Error("the same objectives lost the goodput")
	}
	if printed.RecountGoodput(within(2)); printed.Goodput != nil || len(printed.Warnings) != 1 {
		t.Errorf("%+v", printed)
	}
}

func TestDifferentWorkloadsShareNoFront(t *testing.T) {
	var runs []*result.Run
	for i, share := range []float64{0, 0, 0.9} {
		r := &result.Run{TotalRate: new(float64(i + 1)), Scenario: result.Scenario{Content: result.Content{SharedPrefix: share}}}
		r.TPOT = &result.Latency{Percentiles: map[float64]float64{50: 0.02}}
		runs = append(runs, r)
	}
	if judged := result.NewReport(runs, defaults).Runs; !*judged[1].OnFront || judged[2].OnFront != nil {
		t.Errorf("%+v", judged)
	}
}

func TestRunsAreNamedByWhatTellsThemApart(t *testing.T) {
	own := func(name, path, version string) *result.Run {
		return &result.Run{Name: name, Tool: result.Tool, Path: path, Settings: map[string]string{"version": version}}
	}
	for _, c := range []struct {
		runs []*result.Run
		want []string
	}{
		{[]*result.Run{own("c1", "/x/old/1", ""), own("c4", "/x/old/2", ""), own("c4", "/x/new/3", "")}, []string{"old c1", "old c4", "new c4"}},
		{[]*result.Run{own("c4", "r/1", "1"), own("c4", "r/2", "2")}, []string{"version=1 c4", "version=2 c4"}},
		{[]*result.Run{own("c1", "a/1", "1"), own("c4", "b/2", "2")}, []string{"c1", "c4"}},
	} {
		result.Distinguish(c.runs)
		if !slices.EqualFunc(c.runs, c.want, func(r *result.Run, name string) bool { return r.Name == name }) {
			t.Errorf("%q is the first of %q", c.runs[0].Name, c.want)
		}
	}
}
