package result_test

import (
	"bytes"
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

var defaults = config.Default().ForLoadTest

func TestTheFrontHoldsJustTheRunsThatNoneBeats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		runs := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *result.Run {
			r := &result.Run{TotalRate: new(float64(rapid.IntRange(1, 5).Draw(t, "rate")))}
			r.Scenario.GPU = rapid.SampledFrom([]string{"a", "b"}).Draw(t, "GPU")
			r.TPOT = &result.Latency{Percentiles: map[float64]float64{50: float64(rapid.IntRange(1, 5).Draw(t, "TPOT"))}}
			return r
		}), 2, 12).Draw(t, "runs")
		for _, j := range result.NewReport(runs, defaults).Runs {
			beaten := slices.ContainsFunc(runs, func(r *result.Run) bool {
				more, sooner := *r.TotalRate-*j.TotalRate, j.TPOT.Percentiles[50]-r.TPOT.Percentiles[50]
				return r.Scenario.GPU == j.Scenario.GPU && more >= 0 && sooner >= 0 && more+sooner > 0
			})
			if *j.OnFront == beaten {
				t.Fatalf("on the front: %v", *j.OnFront)
			}
		}
	})
}

func TestAMissingPercentileIsJudgedByItsNeighbours(t *testing.T) {
	run := &result.Run{TTFT: &result.Latency{Percentiles: map[float64]float64{50: 1, 99: 3}}}
	for target, want := range map[float64]slo.Verdict{0.5: slo.Missed, 2: slo.Undetermined, 3: slo.Met} {
		got := result.NewReport([]*result.Run{run}, func(string) []slo.Objective {
			return []slo.Objective{{Figure: figure.Percentile(catalog.TTFT, 95), Comparison: slo.AtMost, Target: target}}
		}).Runs[0].Outcomes[0]
		if got.Verdict != want || got.Value != nil || *got.Lower != 1 || *got.Upper != 3 || (got.Advice != "") != (want == slo.Missed) {
			t.Errorf("against %g: %+v", target, got)
		}
	}
}

func TestCSVKeepsFormulasAsTextAndUnknownsEmpty(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@a": "'@a", "\t=1": "' =1", "\n=1": "' =1", `="a,b"`: `'="a,b"`,
		"\u202e=1": "'=1", "a\x1b[2J\u2066b": "a [2Jb",
	} {
		var out bytes.Buffer
		if err := result.NewReport([]*result.Run{{Name: name}}, defaults).WriteCSV(&out); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(&out).ReadAll()
		if err != nil || rows[1][0] != want || strings.ReplaceAll(strings.Join(rows[1][1:], ""), "no_data", "") != "" {
			t.Errorf("%q: %v", rows, err)
		}
	}
}

func TestAPriceWithoutGPUsSaysWhatIsMissing(t *testing.T) {
	run := &result.Run{TotalRate: new(100.0)}
	run.Price(2)
	if run.Price(3); run.Cost.Total != nil || len(run.Warnings) != 1 || !strings.Contains(run.Warnings[0], "--gpu-count") {
		t.Errorf("%+v, %q", run.Cost, run.Warnings)
	}
}
