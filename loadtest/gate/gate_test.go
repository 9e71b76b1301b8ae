package gate

import (
	"bytes"
	"crypto/rand"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

type edit func(*result.Run)

// run meets the default service objectives, far below the default throughput.
func run(edits ...edit) *result.Run {
	r := &result.Run{
		ID: rand.Text(), Name: "run", Scenario: result.Scenario{Model: "m", GPU: "H100", GPUs: 8, InputTokens: 512, OutputTokens: 256, Concurrency: 16},
		Requests: result.Requests{OK: 100, Failed: new(0)}, OutputRate: new(1000.0), TotalRate: new(3000.0),
	}
	r.TTFT = &result.Latency{Percentiles: map[float64]float64{50: 0.1, 95: 0.15, 99: 0.3}}
	r.ITL = &result.Latency{Percentiles: map[float64]float64{95: 0.02}}
	r.TPOT = &result.Latency{Mean: new(0.02)}
	for _, e := range edits {
		e(r)
	}
	return r
}

func one(edits ...edit) []*result.Run { return []*result.Run{run(edits...)} }

func at(throughputs ...float64) (runs []*result.Run) {
	for _, v := range throughputs {
		runs = append(runs, run(func(r *result.Run) { r.OutputRate = &v }))
	}
	return runs
}

func judged(t *testing.T, runs, baselines []*result.Run, opts Options, limits string) (*Result, string) {
	t.Helper()
	if opts.Objectives == nil {
		opts.Objectives = config.Default().ForLoadTest
	}
	for text := range strings.FieldsSeq(limits) {
		var l Limit
		if err := l.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		opts.Limits = append(opts.Limits, l)
	}
	for _, b := range baselines {
		b.Name = "base"
	}
	opts.Baselines = baselines
	r := Judge(runs, opts)
	var out bytes.Buffer
	for _, format := range []report.Format{report.FormatJSON, report.FormatMarkdown} {
		if err := report.Write(&out, format, r); err != nil {
			t.Fatal(err)
		}
	}
	return r, out.String()
}

func TestVerdicts(t *testing.T) {
	also := func(f figure.Figure, c slo.Comparison, target float64) Options {
		return Options{Objectives: func(string) []slo.Objective {
			return append(config.Default().ForLoadTest(""), slo.Objective{Figure: f, Comparison: c, Target: target, Configured: true})
		}}
	}
	ttft := func(p, v float64) edit { return func(r *result.Run) { r.TTFT.Percentiles[p] = v } }
	tpot := func(v float64) edit { return func(r *result.Run) { r.TPOT.Mean = &v } }
	noP95 := func(r *result.Run) { delete(r.TTFT.Percentiles, 95) }
	noTPOT := func(r *result.Run) { r.TPOT = nil }
	stopped := func(r *result.Run) { r.Interrupted = true }
	wider := func(r *result.Run) { r.Scenario.Concurrency = 32 }
	for name, c := range map[string]struct {
		runs, baselines []*result.Run
		opts            Options
		limits          string
		want            Verdict
		says            string
	}{
		"default throughput":    {runs: one(), want: Passed, says: "3 objectives met, nothing compared"},
		"configured throughput": {runs: one(), opts: also(figure.TotalThroughput, slo.AtLeast, 20000), want: Failed, says: "3,000 tok/s against ≥ 20,000"},
		"configured, absent":    {runs: one(), opts: also(figure.CacheHitRatio, slo.AtLeast, 0.5), want: NotJudged, says: "--skip-objective cache_hit_ratio"},
		"on the target":         {runs: one(ttft(95, 0.2)), want: Passed},
		"one repeat misses":     {runs: append(one(), run(ttft(95, 0.2001))), want: Failed, says: "200.1 ms against ≤ 200 ms"},
		"no p95":                {runs: one(noP95), want: NotJudged, says: "--metric-percentiles 95"},
		"p99 settles p95":       {runs: one(noP95, ttft(99, 0.19)), want: Passed},
		"p95 skipped":           {runs: one(noP95), opts: Options{Skip: []string{"ttft_p95"}}, want: Passed, says: "skipped on request: ttft_p95"},
		"skip misspelled":       {runs: one(), opts: Options{Skip: []string{"ttft"}}, want: NotJudged, says: "is no objective"},
		"all skipped":           {runs: one(), opts: Options{Skip: []string{"ttft_p95", "itl_p95", "error_ratio"}}, want: NotJudged, says: "Nothing was checked"},
		"no failure count":      {runs: one(func(r *result.Run) { r.Requests.Failed = nil }), want: NotJudged, says: "does not count failed requests"},
		"failure beats unknown": {runs: one(noP95, func(r *result.Run) { r.Requests.Failed = new(1) }), want: Failed},
		"interrupted":           {runs: append(one(), run(stopped)), want: NotJudged, says: "stopped before its end"},
		"client-limited":        {runs: one(func(r *result.Run) { r.ClientLimited = "no CPU" }), want: NotJudged, says: "no CPU"},
		"stalled":               {runs: one(func(r *result.Run) { r.StalledSeconds = 9 }), want: NotJudged, says: "stalled"},
		"no runs":               {want: NotJudged},

		"on the limit":          {runs: at(950), baselines: one(), want: Passed},
		"past the limit":        {runs: at(949.99), baselines: one(), want: Failed, says: "-5.001% where the limit is 5%"},
		"latency on the limit":  {runs: one(tpot(0.021)), baselines: one(), want: Passed},
		"latency rises":         {runs: one(tpot(0.0211)), baselines: one(), want: Failed, says: "tpot_mean regressed"},
		"both improve":          {runs: append(at(2000), run(tpot(0.01))), baselines: one(), want: Passed},
		"specific limit wins":   {runs: one(ttft(99, 0.36)), baselines: one(), limits: "ttft_p99=20% *_p99=1% 0%", want: Passed},
		"other figure's limit":  {runs: at(900), baselines: one(), limits: "ttft_*=50%", want: Failed},
		"added figure":          {runs: one(ttft(95, 0.19)), baselines: one(), limits: "ttft_p95=5%", want: Failed},
		"named, on no side":     {runs: one(), baselines: one(), limits: "e2e_p99=5%", want: NotJudged},
		"figure lost":           {runs: one(noTPOT), baselines: one(), want: NotJudged, says: "tpot_mean=off"},
		"baseline lacks figure": {runs: one(), baselines: one(noTPOT), want: NotJudged},
		"figure off":            {runs: one(noTPOT), baselines: one(), limits: "tpot_mean=off", want: Passed, says: "on request: tpot_mean"},
		"all off":               {runs: one(), baselines: one(), limits: "*=off", want: NotJudged},
		"zero baseline":         {runs: one(), baselines: at(0), want: NotJudged},
		"unmatched":             {runs: one(), baselines: one(wider), want: NotJudged, says: "concurrency (32 there, 16 here)"},
		"new":                   {runs: one(), baselines: one(wider), opts: Options{AllowNew: true, AllowMissing: true}, want: Passed, says: "not compared (--allow-new)"},
		"broken is not new":     {runs: one(), baselines: one(stopped), opts: Options{AllowNew: true}, want: NotJudged, says: "left out"},

		"steady repeats":     {runs: at(939, 940, 941), baselines: at(999, 1000, 1001), want: Failed},
		"equal repeats":      {runs: at(900, 900), baselines: at(1000, 1000), want: Failed},
		"small and noisy":    {runs: at(880, 940, 1000), baselines: at(940, 1000, 1060), want: Passed, says: "throughput within noise"},
		"one against noise":  {runs: at(940), baselines: at(940, 1000, 1060), want: Passed, says: "within noise"},
		"one against steady": {runs: at(940), baselines: at(999, 1000, 1001), want: Failed},
		"large and noisy":    {runs: at(400, 1000), baselines: at(800, 1200), want: NotJudged, says: "throughput too noisy"},
		"level and noisy":    {runs: at(700, 1300), baselines: at(800, 1200), want: Passed, says: "hide a large regression in throughput"},
	} {
		if r, out := judged(t, c.runs, c.baselines, c.opts, c.limits); r.Verdict != c.want || !strings.Contains(out, c.says) {
			t.Errorf("%s: want %s and %q in\n%s", name, c.want, c.says, out)
		}
	}
}

// Student's distribution has a closed form at 1 and 2 degrees of freedom.
func TestPAgreesWithTheClosedForms(t *testing.T) {
	for _, c := range []struct {
		runs, baselines []*result.Run
		want            float64
	}{
		{at(900), at(990, 1010), 0.5 - math.Atan(100/math.Sqrt(200*1.5))/math.Pi},
		{at(890, 910), at(990, 1010), 0.5 - math.Sqrt(50)/(2*math.Sqrt(2+50))},
		{at(900, 900), at(990, 1010), 0.5 - math.Atan(10)/math.Pi}, // Pooling would give 2 degrees.
	} {
		if r, _ := judged(t, c.runs, c.baselines, Options{}, ""); math.Abs(*r.Scenarios[0].Comparisons[0].P-c.want) > 1e-9 {
			t.Errorf("p = %g, want %g", *r.Scenarios[0].Comparisons[0].P, c.want)
		}
	}
}

func TestScenarios(t *testing.T) {
	measured := func(total int64) edit {
		return func(r *result.Run) { r.Scenario.InputTokens, r.InputTokens = 0, &total }
	}
	same := []edit{
		func(r *result.Run) { r.Scenario.GPU, r.Scenario.Seed, r.Scenario.Workload = "h100", 2, "synthetic" },
		measured(50_000),
		func(r *result.Run) { r.Scenario.InputTokens, r.Scenario.LengthsMeasured = 513, true },
	}
	for i, e := range slices.Concat(same, []edit{
		measured(100_000),
		func(r *result.Run) { r.Scenario.Model = "n" },
		func(r *result.Run) { r.Scenario.GPU = "" },
		func(r *result.Run) { r.Scenario.GPUs = 4 },
		func(r *result.Run) { r.Scenario.InputTokens = 513 },
		func(r *result.Run) { r.Scenario.OutputTokens = 0 },
		func(r *result.Run) { r.Scenario.Rate = 5 },
		func(r *result.Run) { r.Scenario.PrefillGPUs = 4 },
		func(r *result.Run) { r.Scenario.Engine.Precision = "fp4" },
		func(r *result.Run) { r.Scenario.Workload = "shared-prefix" },
		func(r *result.Run) { r.Simulated = true },
		func(r *result.Run) { r.Steady = &result.Steady{} },
	}) {
		if got := compare.IsSameScenario(run(), run(e)); got != (i < len(same)) {
			t.Errorf("%s matches: %t", compare.ScenarioName(run(e)), got)
		}
	}
}

func TestBadLimits(t *testing.T) {
	for _, text := range []string{"", "5", "0.05", "-1%", "nan%", "inf%", "2,5%", "off", "ttft=5%", "error_ratio=5%", "[=5%", "throughput="} {
		if new(Limit).UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func FuzzLimit(f *testing.F) {
	f.Add("ttft_p99.9=12.5%")
	f.Add("*_mean=off")
	f.Fuzz(func(t *testing.T, text string) {
		var l Limit
		if l.UnmarshalText([]byte(text)) != nil {
			return
		}
		if rules, off := resolve([]Limit{l}); !(l.share >= 0) || math.IsInf(l.share, 0) || len(rules)+len(off) < len(compare.Figures()) {
			t.Errorf("%+v", l)
		}
	})
}

func TestOnlyNewRunsAreJudged(t *testing.T) {
	made := func(second int64, throughput float64, streams int) *result.Run {
		return run(func(r *result.Run) {
			r.Tool, r.Invocation, r.OutputRate, r.Scenario.Concurrency = result.Tool, time.Unix(second, 0), &throughput, streams
		})
	}
	older, old, wide, slow, fast := made(1, 500, 16), made(2, 1000, 16), made(2, 2000, 32), made(3, 890, 16), made(4, 1000, 16)
	type runs = []*result.Run
	for name, c := range map[string]struct {
		runs, baselines runs
		opts            Options
		want            Verdict
		says            string
	}{
		"after a copy":          {runs: runs{old, slow}, baselines: runs{old}, want: Failed, says: "-11"},
		"repeats after a copy":  {runs: runs{old, slow}, baselines: runs{old}, opts: Options{Repeats: true}, want: Failed, says: "-11"},
		"an older baseline":     {runs: runs{older, old, slow}, baselines: runs{older, old}, want: Failed, says: "-11"},
		"an older run":          {runs: runs{slow, fast}, baselines: runs{old}, want: Passed, says: "--repeats"},
		"asked for repeats":     {runs: runs{slow, fast}, baselines: runs{old}, opts: Options{Repeats: true}, want: Passed, says: "2 runs"},
		"nothing new":           {runs: runs{older, old}, baselines: runs{old}, opts: Options{Repeats: true}, want: NotJudged, says: "no new run"},
		"a level is missing":    {runs: runs{old, wide, fast}, baselines: runs{old, wide}, want: NotJudged, says: "--allow-missing"},
		"it may be missing":     {runs: runs{fast}, baselines: runs{old, wide}, opts: Options{AllowMissing: true}, want: Passed},
		"no tokens":             {runs: one(func(r *result.Run) { r.OutputTokens = new(int64(0)) }), want: NotJudged, says: "no tokens"},
		"too few for p95":       {runs: one(func(r *result.Run) { r.Requests.OK = 19 }), want: NotJudged, says: "19 samples, and needs 20"},
		"too few to match p99s": {runs: one(func(r *result.Run) { r.Requests.OK = 20 }), baselines: one(), want: Passed, says: "Too few samples"},
	} {
		if r, out := judged(t, c.runs, c.baselines, c.opts, ""); r.Verdict != c.want || !strings.Contains(out, c.says) {
			t.Errorf("%s: want %s and %q in\n%s", name, c.want, c.says, out)
		}
	}
}
