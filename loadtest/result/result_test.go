package result_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

func success(at, ttft float64) *result.Record {
	return &result.Record{Dispatch: 1e9 + at, Finish: 1e9 + at + ttft, TTFT: &ttft, Latency: &ttft, InputLength: 10, ActualOutputTokens: 5, RequestedOutputTokens: 5}
}

// exact is NumPy's default percentile.
func exact(values []float64, p float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(p / 100 * float64(len(sorted)-1))
	return sorted[int(whole)]*(1-part) + sorted[min(int(whole)+1, len(sorted)-1)]*part
}

// Shards of any sizes, stored and loaded, finished or killed, give the
// percentiles of all of their requests to 0.1%.
func TestShardsMergeToTheWhole(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		shards := rapid.SliceOfN(rapid.SliceOfN(rapid.Float64Range(1e-4, 3000), 1, 60), 1, 3).Draw(t, "TTFTs")
		var runs []*result.Run
		for i, values := range shards {
			run := &result.Run{Name: "c8", Shard: &result.Shard{Index: i, Count: len(shards), StartAt: time.Unix(1e9, 0)}}
			folder, err := result.Create(parent, rapid.StringMatching("[a-z]{8}").Draw(t, "name"), run)
			if err != nil {
				t.Fatal(err)
			}
			var fold result.Fold
			for _, v := range values {
				if fold.Add(success(0, v), nil); folder.Write(success(0, v)) != nil {
					t.Fatal("cannot write")
				}
			}
			killed := rapid.Bool().Draw(t, "killed")
			if !killed {
				if fold.Into(run); folder.Close() != nil {
					t.Fatal("cannot close")
				}
			}
			loaded, err := result.Load(run.Path)
			if err != nil || loaded.Interrupted != killed {
				t.Fatal(loaded, err)
			}
			runs = append(runs, loaded)
		}
		merged, err := result.MergeShards(runs)
		if err != nil || len(merged) != 1 {
			t.Fatal(merged, err)
		}
		all := slices.Concat(shards...)
		if got, want := *merged[0].OutputRate, 5*float64(len(all))/slices.Max(all); merged[0].Requests.OK != len(all) || math.Abs(got/want-1) > 0.02 {
			t.Errorf("%d requests at %g tok/s, want %d at %g", merged[0].Requests.OK, got, len(all), want)
		}
		for _, p := range []float64{50, 90, 95, 99, 99.9} {
			if got, _ := merged[0].TTFT.Percentile(p); math.Abs(got.Value/exact(all, p)-1) > 0.001 {
				t.Errorf("p%g = %g, want %g", p, got.Value, exact(all, p))
			}
		}
		if _, err := result.MergeShards(append(runs, runs[0])); err == nil {
			t.Error("a shard was counted twice")
		}
	})
}

func TestOpenLoopIsJudgedFromThePlannedTime(t *testing.T) {
	// Eight requests at 10 a second, one at a time, of half a second each.
	var fold result.Fold
	for i := range 8 {
		r := success(0.5*float64(i), 0.5)
		r.DispatchDelay = new(0.4 * float64(i))
		fold.Add(r, nil)
	}
	run := &result.Run{Scenario: result.Scenario{Rate: 10}}
	fold.Into(run)
	if math.Abs(*run.E2E.Mean-1.9) > 1e-9 || *run.E2EFromSend.Mean != 0.5 || *run.SendRate != 2 || len(run.Caveats()) != 1 {
		t.Errorf("%g s as planned, %g s from the send, %g a second, %q", *run.E2E.Mean, *run.E2EFromSend.Mean, *run.SendRate, run.Caveats())
	}
	if got := run.Judge(slo.Objective{Figure: figure.Mean(catalog.E2E), Comparison: slo.AtMost, Target: 1}); got != slo.Missed {
		t.Errorf("a limit of 1 s is %s", got)
	}
}

func TestFailuresAndCutRequests(t *testing.T) {
	failed, cut := success(0, 0.001), success(0, 2)
	failed.Cause, failed.Error, cut.Cause, cut.Error = "timeout", new("slow"), result.Cut, new("cut")
	var fold result.Fold
	for _, r := range []*result.Record{success(0, 1), failed, cut} {
		fold.Add(r, []time.Duration{time.Duration(*r.TTFT * 1e9)})
	}
	var run result.Run
	fold.Into(&run)
	ratio, _ := run.Figure(figure.ErrorRatio)
	if *run.TTFT.Mean != 1 || *run.ITL.Mean != 1 || *run.OutputTokens != 10 || run.Requests.Cut != 1 || ratio.Value != 0.5 || run.Failures["timeout"].Count != 1 {
		t.Errorf("%+v", run)
	}
}

func TestUnfinishedRequestsCanTakeAPassAway(t *testing.T) {
	objective := slo.Objective{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: slo.AtMost, Target: 0.2}
	cut := func(open, silence float64, ttft *float64) *result.Record {
		return &result.Record{Dispatch: 1e9, Finish: 1e9 + open, TTFT: ttft, Silence: &silence, Cause: result.Cut, Error: new("cut")}
	}
	for name, c := range map[string]struct {
		cut, unsent int
		record      *result.Record
		want        slo.Verdict
	}{
		"just sent":            {cut: 20, record: cut(0.05, 0.05, nil), want: slo.Met},
		"streaming":            {cut: 20, record: cut(30, 0.01, new(0.1)), want: slo.Met},
		"a few a little late":  {cut: 2, record: cut(0.5, 0.5, nil), want: slo.Met},
		"many a little late":   {cut: 20, record: cut(0.5, 0.5, nil), want: slo.Missed},
		"backlog":              {unsent: 20, want: slo.Missed},
		"stalled before reply": {cut: 1, record: cut(30, 30, nil), want: slo.Undetermined},
		"stalled in a reply":   {cut: 1, record: cut(30, 29, new(0.1)), want: slo.Undetermined},
	} {
		var fold result.Fold
		for range 100 {
			fold.Add(success(0, 0.1), nil)
		}
		for range c.cut {
			fold.Add(c.record, nil)
		}
		for range c.unsent {
			fold.AddUnsent(time.Second)
		}
		run := &result.Run{Shard: &result.Shard{Count: 1}}
		folder, err := result.Create(t.TempDir(), "run", run)
		if fold.Into(run); err != nil || folder.Close() != nil {
			t.Fatal(err)
		}
		stored, err := result.Load(run.Path)
		if err != nil {
			t.Fatal(err)
		}
		merged, err := result.MergeShards([]*result.Run{stored})
		if err != nil {
			t.Fatal(err)
		}
		if got, again := run.Judge(objective), merged[0].Judge(objective); got != c.want || again != c.want {
			t.Errorf("%s: %s, and %s once stored and merged; want %s", name, got, again, c.want)
		}
	}
}

func TestSendRateCountsAConversationOnce(t *testing.T) {
	var fold result.Fold
	for i := range 5 {
		first := success(float64(i), 0.1)
		first.DispatchDelay = new(0.0)
		fold.Add(first, nil)
		fold.Add(success(float64(i)+0.1, 0.1), nil)
	}
	var run result.Run
	if fold.Into(&run); *run.SendRate != 1 {
		t.Errorf("%g a second, want 1", *run.SendRate)
	}
}

func TestAnEarlierRunIsNeverOverwritten(t *testing.T) {
	parent := t.TempDir()
	for range 3 {
		folder, err := result.Create(parent, "same", &result.Run{})
		if err != nil || folder.Close() != nil {
			t.Fatal(err)
		}
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 3 {
		t.Errorf("three runs left %v", entries)
	}
}

// testdata/schema1 is what a release wrote, and must never be changed.
func TestReadsSchema1(t *testing.T) {
	run, err := result.Load(filepath.Join("testdata", "schema1"))
	if err != nil {
		t.Fatal(err)
	}
	var fold result.Fold
	if _, err := result.ReadRecords(filepath.Join(run.Path, result.RecordsFile), result.RefuseBadLines, func(r *result.Record) { fold.Add(r, nil) }); err != nil {
		t.Fatal(err)
	}
	var again result.Run
	if fold.Into(&again); run.Requests.OK != 4 || *run.OutputTokens != 32 || run.ITL == nil || run.TTFT.Percentiles[95] != again.TTFT.Percentiles[95] {
		t.Errorf("%+v", run)
	}
}
