package changes_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/view"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

type (
	pod  = fleettest.Pod
	work = func(time.Duration) fleettest.Work
)

const (
	hour, minute = time.Hour, time.Minute
	// The names of pods of two revisions begin so.
	blue, green = "m-7c9d6b5f4-", "m-5f4b8d7c9-"
)

var fp8 = model.LabelSet{"cache_dtype": "fp8"}

func serve(t *testing.T, length time.Duration, pods ...pod) (*analyzer.Analyzer, timespan.Span) {
	t.Helper()
	f, cfg := fleettest.New(length), config.Default()
	for _, p := range pods {
		if p.Model = "m"; p.Work == nil {
			p.Work = fleettest.Always(fleettest.Healthy(3))
		}
		f.Add(p)
	}
	cfg.Prometheus.URL = f.Serve(t)
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return a, f.Span()
}

func analyze(t *testing.T, pods ...pod) *analyzer.Result {
	t.Helper()
	a, span := serve(t, 2*hour, pods...)
	r, err := a.Analyze(t.Context(), span)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestListsChanges(t *testing.T) {
	const toGreen = "revision 7c9d6b5f4 → 5f4b8d7c9"
	crashing := func(at time.Duration) fleettest.Work {
		w := fleettest.Healthy(3)
		w.IsDown = at >= hour && at < hour+15*minute && at%(5*minute) < minute
		return w
	}
	for name, c := range map[string]struct {
		pods []pod
		want []string
	}{
		"nothing, with two revisions throughout": {pods: []pod{{Name: blue + "aaaaa"}, {Name: green + "bbbbb"}}},
		"a slow rolling update is one change": {
			pods: []pod{
				{Name: blue + "aaaaa", To: 45 * minute}, {Name: blue + "bbbbb", To: 60 * minute}, {Name: blue + "ccccc", To: 75 * minute},
				{Name: green + "ddddd", From: 30 * minute, Ready: 45 * minute, Settings: fp8},
				{Name: green + "eeeee", From: 45 * minute, Ready: 60 * minute, Settings: fp8},
				{Name: green + "fffff", From: 60 * minute, Ready: 75 * minute, Settings: fp8},
			},
			want: []string{"30m0s rollout of 3: cache_dtype unset → fp8, " + toGreen},
		},
		"a rollout that fails and is rolled back": {
			pods: []pod{{Name: blue + "aaaaa", To: 30 * minute}, {Name: green + "bbbbb", From: 30 * minute, Ready: 9 * hour, To: hour}, {Name: blue + "ccccc", From: hour}},
			want: []string{"30m0s rollout of 1: " + toGreen, "1h0m0s rollout of 1: revision 5f4b8d7c9 → 7c9d6b5f4"},
		},
		"a canary that is withdrawn": {
			pods: []pod{{Name: blue + "aaaaa"}, {Name: green + "bbbbb", From: 30 * minute, To: 90 * minute}},
			want: []string{"30m0s rollout of 1: " + toGreen + ", replicas 1 → 2", "1h30m0s scaling of 1: replicas 2 → 1"},
		},
		"hosts are started again with other flags, one after the other": {
			pods: []pod{
				{Name: "a", To: 30 * minute}, {Name: "a", From: 31 * minute, Settings: fp8},
				{Name: "b", To: 50 * minute}, {Name: "b", From: 51 * minute, Settings: fp8},
			},
			want: []string{"30m0s rollout of 2: cache_dtype unset → fp8"},
		},
		"a restart finds a little less memory": {
			pods: []pod{{Name: "a", To: hour}, {Name: "a", From: hour + minute, Settings: model.LabelSet{"num_gpu_blocks": "29950"}}},
			want: []string{"1h0m0s restart of 1: "},
		},
		"a crash loop": {pods: []pod{{Name: "a", Work: crashing}}, want: []string{"1h0m0s restart of 1: "}},
		"a pod is replaced by its like": {
			pods: []pod{{Name: blue + "aaaaa", To: hour}, {Name: blue + "bbbbb", From: hour + 3*minute}},
			want: []string{"1h0m0s restart of 1: "},
		},
		"up and down": {
			pods: []pod{{Name: blue + "aaaaa"}, {Name: blue + "bbbbb", From: 30 * minute, To: 90 * minute}, {Name: blue + "ccccc", From: 32 * minute}},
			want: []string{"30m0s scaling of 2: replicas 1 → 3", "1h30m0s scaling of 1: replicas 3 → 2"},
		},
		"monitoring starts late": {pods: []pod{{Name: blue + "aaaaa", From: hour}, {Name: green + "bbbbb", From: hour}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var got []string
			for _, change := range analyze(t, c.pods...).Changes {
				at := change.Time.Sub(fleettest.Start).Round(5 * minute)
				got = append(got, fmt.Sprintf("%s %s of %d: %s", at, change.Kind, len(change.Replicas), changes.Describe(change.Settings)))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// engine returns work whose token gaps grow with the rate, times a factor, with seeded noise on both.
func engine(seed uint64, factor float64, rate func(time.Duration) float64) work {
	return func(at time.Duration) fleettest.Work {
		noise := rand.New(rand.NewPCG(seed, uint64(at)))
		w := fleettest.Healthy(rate(at) * (1 + 0.03*noise.NormFloat64()))
		w.ITL = factor * (0.004 + 0.002*w.Rate) * (1 + 0.05*noise.NormFloat64())
		return w
	}
}

func steady(rate float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return rate }
}

// mostly has one rate, and the other for a quarter of each hour.
func mostly(usual, other float64) func(time.Duration) float64 {
	return func(at time.Duration) float64 {
		if at%hour >= 45*minute {
			return other
		}
		return usual
	}
}

func TestTellsTheChangeFromTheTraffic(t *testing.T) {
	for name, c := range map[string]struct {
		before, after work
		cause         changes.Cause
		// difference is the true one at equal load, if the test knows it.
		difference float64
		finding    diagnose.Kind
	}{
		"nothing":                    {engine(1, 1, steady(3)), engine(2, 1, steady(3)), changes.Unchanged, 0, ""},
		"slower":                     {engine(1, 1, steady(3)), engine(2, 1.5, steady(3)), changes.TheChange, 0.005, diagnose.Note},
		"slow enough to miss":        {engine(1, 1, steady(3)), engine(2, 8, steady(3)), changes.TheChange, 0.07, diagnose.Fault},
		"faster":                     {engine(1, 1, steady(3)), engine(2, 0.5, steady(3)), changes.TheChange, -0.005, ""},
		"more traffic":               {engine(1, 1, mostly(3, 8)), engine(2, 1, mostly(8, 3)), changes.TheTraffic, 0, ""},
		"traffic as never before":    {engine(1, 1, steady(3)), engine(2, 1, steady(8)), changes.Undetermined, 0, ""},
		"slower with less traffic":   {engine(1, 1, steady(8)), engine(2, 3, steady(3)), changes.TheChange, 0.01, diagnose.Note},
		"less traffic hides a slump": {engine(1, 1, mostly(8, 3)), engine(2, 1.4, mostly(3, 8)), changes.TheChange, math.NaN(), diagnose.Note},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := analyze(t, pod{Name: blue + "aaaaa", To: hour, Work: c.before}, pod{Name: green + "bbbbb", From: hour, Work: c.after, Settings: fp8})
			itl := r.Changes[0].Comparisons[0].Effects[1]
			if itl.Cause != c.cause {
				t.Errorf("got %+v with %+v, want the cause %s", itl, itl.Matched, c.cause)
			}
			if m := itl.Matched; m != nil && (c.difference < m.Low || c.difference > m.High) {
				t.Errorf("%+v does not hold the true difference %g", m, c.difference)
			}
			if f := finding(r); f.Kind != c.finding || f.Kind != "" && !strings.Contains(f.Evidence, "fp8") {
				t.Errorf("got the finding %+v, want the kind %q", f, c.finding)
			}
		})
	}
}

func finding(r *analyzer.Result) diagnose.Finding {
	if i := slices.IndexFunc(r.Findings, func(f diagnose.Finding) bool { return f.ID == "slower_after_change" }); i >= 0 {
		return r.Findings[i]
	}
	return diagnose.Finding{}
}

func TestComparesACanaryWithStable(t *testing.T) {
	failing := fleettest.Healthy(2.7)
	failing.Failures = 0.3
	r := analyze(t, pod{Name: blue + "aaaaa"}, pod{Name: green + "bbbbb", From: hour, Work: fleettest.Always(failing)})
	canary := r.Changes[0].Comparisons[1]
	if errors := canary.Effects[2]; canary.Design != changes.CanaryStable || !errors.IsWorse() || math.Abs(errors.Matched.After-0.1) > 1e-6 {
		t.Errorf("got %+v, want a tenth of the canary's requests to fail", canary)
	}
	if f := finding(r); f.Kind != diagnose.Fault || !strings.Contains(f.Title, "fail") || !slices.Equal(f.Replicas, []string{green + "bbbbb"}) {
		t.Errorf("got the finding %+v", f)
	}
	for _, format := range []report.Format{"text", "markdown", "html"} {
		var page strings.Builder
		if err := (view.Report{Result: r}).Write(&page, format); err != nil || !strings.Contains(page.String(), "What changed") {
			t.Errorf("%s has no section on changes (%v)", format, err)
		}
	}
}

func TestACanaryIsNotBlamedForWhatSlowsAll(t *testing.T) {
	slow := fleettest.Healthy(3)
	slow.ITL *= 2
	both := fleettest.Between(hour, 3*hour, slow, fleettest.Healthy(3))
	r := analyze(t, pod{Name: blue + "aaaaa", Work: both}, pod{Name: green + "bbbbb", From: hour, Work: both})
	if f := finding(r); f.ID != "" {
		t.Errorf("got the finding %+v", f)
	}
	if itl := r.Changes[0].Comparisons[0].Effects[1]; itl.Cause == changes.TheChange {
		t.Errorf("before and after has %+v", itl)
	}
}

func TestCompareHasEachDeploymentsMeans(t *testing.T) {
	slow := fleettest.Healthy(3)
	slow.ITL = 0.024 // It stays in its bucket.
	a, whole := serve(t, 2*hour, pod{Name: "a", Work: fleettest.Between(hour+time.Second, 3*hour, slow, fleettest.Healthy(3))}, pod{Name: "b", Namespace: "staging"})
	span := timespan.Span{From: whole.From.Add(hour), To: whole.To}
	r, err := a.Analyze(t.Context(), span)
	if err == nil {
		err = a.Compare(t.Context(), r, span, hour)
	}
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range r.Comparison.Models {
		got = append(got, fmt.Sprintf("%s %.4f %.4f", m.ID, m.Then["itl_mean_seconds"].Value, m.Now["itl_mean_seconds"].Value))
	}
	if diff := cmp.Diff([]string{"m in prod 0.0200 0.0240", "m in staging 0.0200 0.0200"}, got); diff != "" {
		t.Error(diff)
	}
	var text strings.Builder
	if err := (view.Report{Result: r}).Write(&text, "text"); err != nil || !strings.Contains(text.String(), "m in prod: ITL mean") {
		t.Errorf("got %s (%v)", text.String(), err)
	}
}
