package policies

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// A folder has the text of each file by its path.
type folder map[string]string

func (f folder) save(t testing.TB) string {
	dir := t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func options(dir string) Options {
	return Options{Workers: 4, BasePort: 8000, BlockTokens: 512, SlowSeconds: 1.5, RankBy: ByE2E, OutDir: dir,
		Objectives: config.Default().ForLoadTest}
}

func compare(t *testing.T, f folder, changes ...func(*Options)) (*Comparison, string) {
	t.Helper()
	dir := f.save(t)
	o := options(dir)
	for _, change := range changes {
		change(&o)
	}
	c, err := Compare(t.Context(), dir, o)
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []report.Format{report.FormatJSON, report.FormatHTML} {
		if err := report.Write(io.Discard, format, c); err != nil {
			t.Fatal(err)
		}
	}
	return c, dir
}

// record returns the line of a successful request. Its session is its id's first letter.
func record(id string, worker int, dispatch, ttft, e2e, tpot float64, input, cached int, blocks string) string {
	return fmt.Sprintf(`{"request_id":%q,"session_id":%q,"endpoint_url":"http://127.0.0.1:%d","t_dispatch_unix":%g,"t_first_token_unix":%g,"t_finish_unix":%g,`+
		`"ttft_s":%g,"latency_s":%g,"tpot_s":%g,"input_length":%d,"cached_tokens":%d,"trace_hash_ids":[%s],"error":null}`+"\n",
		id, id[:1], 8000+worker, dispatch, dispatch+ttft, dispatch+e2e, ttft, e2e, tpot, input, cached, blocks)
}

const (
	window  = `{"t_start_unix": 100, "t_end_unix": 200}`
	failure = `{"request_id":"x1","session_id":"x","endpoint_url":"http://127.0.0.1:8000","t_dispatch_unix":190,"input_length":999,"ttft_s":null,"error":"HTTP 500"}` + "\n"
)

// records is a run that is small enough to work out by hand. They are out of
// order, as a file is in order of finish.
var records = "" +
	record("b1", 0, 102, 1, 2, 0.01, 1024, 1024, "1,2") + // Block 1 is shared, and a used 2.
	record("a1", 0, 100, 1, 10, 0.05, 1024, 0, "1,2") + // It decodes during b1's prefill.
	record("a2", 1, 120, 0.5, 4, 0.02, 1536, 1100, "1,2,3") + // Nobody has used block 3.
	record("c1", 1, 130, 2, 6, 0.03, 9000, 512, "") + // A large miss, with no ids.
	record("c2", 2, 140, 3, 8, 0.04, 512, 512, "1") + // It waits with d1, and decodes during its prefill.
	record("d1", 2, 141, 3, 5, 0.02, 512, 0, "1") +
	record("e1", 3, 150, 12, 13, 0.01, 392, 0, "") + // Alone on the hot worker.
	record("f1", 0, 170, 2, 3, 0.02, 1000, 0, "") + // Slow for no known reason.
	failure

func stepLine(at float64, worker int, prefills, preempted string) string {
	requests := []string{`{"rid":"any","phase":"decode"}`}
	for id := range strings.FieldsSeq(prefills) {
		requests = append(requests, fmt.Sprintf(`{"rid":%q,"phase":"prefill"}`, id))
	}
	return fmt.Sprintf(`{"t_unix":%g,"worker_id":"engine_%d","per_req":[%s],"preempted_ids":[%s]}`+"\n", at, worker, strings.Join(requests, ","), preempted)
}

func logs(dir string) folder {
	return folder{
		dir + "/engine_0.jsonl": stepLine(99.5, 0, "", `"f1"`) + // Before the window, in another run.
			stepLine(100, 0, "cmpl-a1-0", "") + stepLine(102.5, 0, "cmpl-b1-0", "") + stepLine(172, 0, "f1", ""),
		dir + "/engine_1.jsonl": stepLine(124, 1, "a-stranger", "") + stepLine(131, 1, "c1", ""), // Just as a2 ends.
		dir + "/engine_2.jsonl": stepLine(140.5, 2, "c2", "") + stepLine(142, 2, "chatcmpl-d1", `"cmpl-d1-0-8f3a9c21"`),
		dir + "/engine_3.jsonl": stepLine(161, 3, "e1", "") + stepLine(200, 3, "", ""),
	}
}

func (f folder) withRun(name, records string) folder {
	f[name+"/run_window.json"], f[name+"/metrics.jsonl"] = window, records
	return f
}

var near = cmp.Options{cmpopts.EquateApprox(1e-9, 0), cmpopts.IgnoreUnexported(Row{})}

func checkFile[T any](t *testing.T, path string, want T) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var got T
	if err := json.Unmarshal(text, &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, near); diff != "" {
		t.Error(path, diff)
	}
}

func labels(t *testing.T, path string) (all []string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(text) {
		var l joinedLine
		if err := json.Unmarshal(line, &l); err != nil {
			t.Fatal(err)
		}
		all = append(all, strings.TrimSpace(l.RequestID+" "+string(l.Label)))
	}
	return all
}

func TestFiguresByHand(t *testing.T) {
	c, dir := compare(t, folder{"logs/a.log": "", "crashed/metrics.jsonl": records}.withRun("p", records))
	// TTFTs are .5 1 1 2 2 3 3 12, TPOTs .01 .01 .02 .02 .02 .03 .04 .05, and latencies
	// 2 3 4 5 6 8 10 13. The percentiles lie at ranks 3.5, 6.3 and 6.93.
	want := &Row{
		Policy: "p", Folder: "p", Rank: new(1), Ranked: new(10.9), OK: 8, Total: 9, Failed: 1, Unreliable: true,
		TTFTP50: new(2.0), TTFTP90: new(5.7), TTFTP99: new(11.37), TPOTP50: new(0.02), TPOTP90: new(0.043), TPOTP99: new(0.0493),
		E2EP50: new(5.5), E2EP90: new(10.9), E2EP99: new(12.79), HitRatio: new(3148.0 / 15000),
		Interference: new(0.049 / 0.025), InterferenceEstimated: true,
		// The workers' p90s are 1.8, 1.85, 3 and 12.
		Hotspot: new(12 / 2.425), WorkerMedian: new(2.425), WorkerMax: new(12.0),
		ReuseIntra: new(512.0 / 3148), ReuseCross: new(512.0 / 3148),
		Slow: 5, FailureCounts: map[Cause]int{LargeCacheMiss: 1, PrefillContention: 2, HotWorker: 1, Unknown: 1},
	}
	if diff := cmp.Diff([]*Row{want}, c.Rows, near); diff != "" || !slices.Equal(c.SkippedFolders, []string{"crashed"}) {
		t.Error(diff, c.SkippedFolders)
	}
	dir += "/p/joined/"
	checkFile(t, dir+"interference_index.json", interference{want.Interference, true, 2, 6, new(0.049), new(0.025)})
	checkFile(t, dir+"hotspot_index.json", hotspot{want.Hotspot, want.WorkerMedian, want.WorkerMax, []workerFigures{
		{"engine_0", 3, new(1.8)}, {"engine_1", 2, new(1.85)}, {"engine_2", 2, new(3.0)}, {"engine_3", 1, new(12.0)},
	}})
	checkFile(t, dir+"reuse_decomposition.json", reuse{new(int64(3148)), &split[int64]{512, 512, 1536, 588},
		&split[float64]{512.0 / 3148, 512.0 / 3148, 1536.0 / 3148, 588.0 / 3148}})
	checkFile(t, dir+"failure_breakdown.json", failures{want.FailureCounts, 5, 1, 1.5})
	if got := labels(t, dir+"failure_label.jsonl"); !slices.Equal(got, []string{"c1 large_cache_miss", "c2 prefill_contention", "d1 prefill_contention", "e1 hot_worker", "f1 unknown"}) {
		t.Error(got)
	}
	if got := strings.Join(labels(t, dir+"joined.jsonl"), " "); got != "a1 b1 a2 c1 c2 d1 e1 f1 x1" {
		t.Error(got)
	}
}

func TestStepLogsByHand(t *testing.T) {
	f := logs("engine_state").withRun("shared", records).withRun("own", records)
	f["shared/engine_state/engine_0.jsonl"] = ""
	maps.Copy(f, logs("own/engine_state"))
	c, dir := compare(t, f)
	// a1 and a2 are overlapped, for a p90 of .047. The rest have .01 .01 .02 .02 .03 .04.
	checkFile(t, dir+"/shared/joined/interference_index.json", interference{new(0.047 / 0.035), false, 2, 6, new(0.047), new(0.035)})
	own, shared := c.Rows[0], c.Rows[1]
	if diff := cmp.Diff(map[Cause]int{Preempted: 1, LargeCacheMiss: 1, PrefillContention: 1, HotWorker: 1, Unknown: 1}, shared.FailureCounts); diff != "" {
		t.Error(diff)
	}
	if own.FailureCounts[Preempted] != 2 || len(own.Warnings)+len(shared.Warnings) > 0 {
		t.Errorf("a run's own logs are taken whole: %+v, %q", own, shared.Warnings)
	}
	want := windowSummary{Seconds: 100, Total: 9, OK: 8, Steps: 9}
	want.Start, want.End = 100, 200
	checkFile(t, dir+"/shared/joined/window_summary.json", want)
}

func TestWhatIsLeftOutIsReported(t *testing.T) {
	for want, c := range map[string]struct {
		change func(folder)
		check  func(*Row) bool
	}{
		"Skipped 3 records": {func(f folder) {
			f["p/metrics.jsonl"] = "log line\n" + record("z1", 0, 1, -0.5, 1, 1, 1, 0, "") + records + `{"request_id":`
		}, func(r *Row) bool { return r.Skipped == 3 && r.Total == 9 }},
		"engine_3.jsonl:3: expected per_req": {func(f folder) { f["engine_state/engine_3.jsonl"] += `{"t_unix":150}` },
			func(r *Row) bool { return !r.InterferenceEstimated }},
		"No step was logged for engine_3": {func(f folder) { delete(f, "engine_state/engine_3.jsonl") },
			func(r *Row) bool { return r.InterferenceEstimated }},
		"check the clocks": {func(f folder) { f["p/run_window.json"] = `{"t_start_unix":300,"t_end_unix":400}` },
			func(r *Row) bool { return r.InterferenceEstimated }},
		"No id in the step logs": {func(f folder) {
			f["p/metrics.jsonl"] = strings.ReplaceAll(records, `"request_id":"`, `"request_id":"_`)
		},
			func(r *Row) bool { return r.InterferenceEstimated }},
		"1 record sent to no known worker (127.0.0.1:9003)": {func(f folder) {
			f["p/metrics.jsonl"] = strings.Replace(records, "127.0.0.1:8003", "me:secret@localhost:9003", 1)
		}, func(r *Row) bool { return r.OK == 8 && *r.WorkerMax == 3 }},
		"hit ratio and reuse are unknown": {func(f folder) { f["p/metrics.jsonl"] = strings.ReplaceAll(records, "cached_tokens", "other") },
			func(r *Row) bool {
				return r.HitRatio == nil && r.ReuseIntra == nil && r.FailureCounts[LargeCacheMiss] == 0
			}},
		"Check --block-tokens": {func(f folder) { f["p/metrics.jsonl"] += record("z1", 0, 1, 1, 1, 1, 64, 0, "5,6,7,8") },
			func(r *Row) bool { return r.OK == 9 }},
		"breakdown.json: item 2": {func(f folder) { f["p/breakdown.json"] = `[{"request_id":"a1"},{"req` },
			func(r *Row) bool { return r.OK == 8 }},
	} {
		f := logs("engine_state").withRun("p", records)
		c.change(f)
		got, _ := compare(t, f)
		if r := got.Rows[0]; len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], want) || !c.check(r) {
			t.Errorf("%s: %+v", want, r)
		}
	}
}

func TestWorkers(t *testing.T) {
	hosts := strings.NewReplacer("127.0.0.1:8000", "a:1", "127.0.0.1:8001", "B:1/", "127.0.0.1:8002", "c:1/v1/completions", "127.0.0.1:8003", "c:1/other/v1")
	routed := folder{"p/breakdown.json": `[{"request_id":"e1","routed_to":"http://localhost:8003","t_decision_unix":150.1}]`}
	for name, c := range map[string]struct {
		folder
		change func(*Options)
	}{
		"base port": {folder{}.withRun("p", strings.ReplaceAll(records, ":800", ":900")), func(o *Options) { o.BasePort = 9000 }},
		"list":      {folder{}.withRun("p", hosts.Replace(records)), func(o *Options) { o.WorkerURLs = []string{"a:1", "http://b:1", "c:1", "c:1/other"} }},
		"router":    {routed.withRun("p", strings.ReplaceAll(records, ":8003", ":9090")), func(*Options) {}},
	} {
		got, _ := compare(t, c.folder, c.change)
		if r := got.Rows[0]; len(r.Warnings) > 0 || !cmp.Equal(r.Hotspot, new(12/2.425), near) {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestSlowLimit(t *testing.T) {
	configured := slo.Defaults()
	for i, o := range configured {
		if o.Figure.Signal == catalog.TTFT {
			configured[i].Target, configured[i].Configured = 2, true
		}
	}
	// Twice the p90 is 11.4 s, and a request right on the limit is not slow.
	for want, objectives := range map[int][]slo.Objective{1: slo.Defaults(), 3: configured} {
		c, _ := compare(t, folder{}.withRun("p", records), func(o *Options) {
			o.SlowSeconds, o.Objectives = 0, func(string) []slo.Objective { return objectives }
		})
		if c.Rows[0].Slow != want {
			t.Errorf("%d slow, want %d", c.Rows[0].Slow, want)
		}
	}
}

func TestRanking(t *testing.T) {
	one := func(e2e float64, cached int) string { return record("a1", 0, 100, 1, e2e, 0.01, 10, cached, "") }
	f := folder{}.withRun("a-slow", one(9, 9)).withRun("b-quick/run", one(2, 1)).withRun("c-failing", one(1, 10)+failure).withRun("d-empty", "").withRun("e-same", one(2, 5))
	for by, want := range map[Ranking]string{ByE2E: "a-slow 3 b-quick 1 c-failing 4 d-empty 0 e-same 1 ", ByHitRatio: "a-slow 1 b-quick 3 c-failing 4 d-empty 0 e-same 2 "} {
		c, _ := compare(t, f, func(o *Options) { o.RankBy = by })
		var got strings.Builder
		for _, r := range c.Rows {
			if r.Rank == nil {
				r.Rank = new(0)
			}
			fmt.Fprint(&got, r.Policy, " ", *r.Rank, " ")
		}
		if got.String() != want {
			t.Errorf("by %s: %s", by, &got)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	f := logs("engine_state").withRun("p", records)
	f["p/breakdown.json"] = "[\n{\"request_id\": \"a1\"}\n]\n"
	want, _ := compare(t, f)
	for name, text := range f {
		f[name] = "\ufeff" + strings.ReplaceAll(text, "\n", " \r\n\r\n")
	}
	got, _ := compare(t, f)
	if diff := cmp.Diff(want.Rows, got.Rows, near); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	for want, f := range map[string]folder{
		"has no runs":                      {"notes.txt": ""},
		"is one run":                       folder{}.withRun(".", records),
		"metrics.jsonl: line 1: expected":  folder{}.withRun("p", "a,b\n1,2\n"),
		"run_window.json: expected an obj": {"p/metrics.jsonl": records, "p/run_window.json": `{"start":1}`},
		"list the workers with":            folder{}.withRun("p", strings.Replace(records, "127.0.0.1", "gpu-2", 1)),
	} {
		dir := f.save(t)
		if _, err := Compare(t.Context(), dir, options(dir)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func spooled(t interface{ Fatal(...any) }, requests ...*request) *spool {
	s, err := newSpool()
	if err != nil {
		t.Fatal(err)
	}
	for _, q := range requests {
		s.add(q)
	}
	if err := s.sort(); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestReuseIsTheSameInAnyNumberOfPasses(t *testing.T) {
	dir := folder{}.withRun("p", records).save(t)
	requests, err := newSpool()
	if err != nil {
		t.Fatal(err)
	}
	defer requests.close()
	r, err := (&sweep{dir: dir}).read("p", requests, options(dir))
	if err != nil {
		t.Fatal(err)
	}
	for _, passes := range []uint64{1, 2, 7} {
		if got := r.splitTokens(passes); got != (split[int64]{Intra: 512, Cross: 512, Shared: 1536}) {
			t.Errorf("%d passes: %+v", passes, got)
		}
	}
}

func TestCutRequestsCount(t *testing.T) {
	served := func(n int, e2e float64) string {
		return strings.Repeat(record("a1", 0, 100, e2e/2, e2e, 0.01, 10, 0, ""), n)
	}
	cutAfter := func(n int, waited float64) string {
		return strings.Repeat(fmt.Sprintf(`{"request_id":"c","endpoint_url":"http://127.0.0.1:8000","t_dispatch_unix":%g,"t_finish_unix":200,"error":"cut","cause":"cut"}`+"\n", 200-waited), n)
	}
	for _, by := range []Ranking{ByE2E, ByTTFT} {
		c, _ := compare(t, folder{}.withRun("fair", served(20, 4)+cutAfter(1, 1)).withRun("starving", served(14, 1)+cutAfter(6, 60)), func(o *Options) { o.RankBy = by })
		fair, starving, d := c.Rows[0], c.Rows[1], c.Document()
		if *fair.Rank != 1 || fair.RankedIsLowerBound || *starving.Rank != 2 || *starving.Ranked != 60 || *starving.E2EP90 != 1 {
			t.Errorf("by %s: %+v and %+v", by, fair, starving)
		}
		if !strings.Contains(strings.Join(d.Warnings, " "), "starving: the end of the run cut 6 of 20") || d.Headline.Tone == report.Unsure {
			t.Errorf("by %s: %q, %q", by, d.Warnings, d.Headline.Text)
		}
	}
	c, _ := compare(t, folder{}.withRun("fair", served(20, 4)).withRun("young", served(10, 3)+cutAfter(10, 2)))
	if headline := c.Document().Headline.Text; !strings.Contains(headline, "not settled") {
		t.Error(headline)
	}
}

func TestOverlapAgreesWithEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := func(most int) float64 { return float64(rapid.IntRange(0, most).Draw(t, "time")) }
		var requests []*request
		for i := range rapid.Int32Range(1, 8).Draw(t, "requests") {
			q := &request{number: i, dispatch: moment(30)}
			q.firstToken = q.dispatch + moment(6)
			q.finish = q.firstToken + moment(6)
			requests = append(requests, q)
		}
		r := &run{workers: 1, requests: spooled(t, requests...)}
		defer r.requests.close()
		estimated := r.findPrefills()
		var steps []span // Each has its time as its start.
		r.logged = make([][]span, 1)
		for range rapid.IntRange(0, 12).Draw(t, "steps") {
			s := span{start: moment(40), owner: rapid.Int32Range(stranger, int32(len(requests))-1).Draw(t, "owner")}
			steps, r.logged[0] = append(steps, s), append(r.logged[0], instant(s.start, s.owner))
		}
		logged := r.findPrefills()
		for _, q := range requests {
			for _, times := range [][2]float64{{q.dispatch, q.firstToken}, {q.firstToken, q.finish}} {
				from, to := times[0], times[1]
				bySpans := slices.ContainsFunc(requests, func(o *request) bool { return o != q && min(to, o.firstToken) > max(from, o.dispatch) })
				bySteps := slices.ContainsFunc(steps, func(s span) bool { return s.owner != q.number && from <= s.start && s.start <= to })
				if bySpans != (estimated.during(q, from, to) == overlapped) || bySteps != (logged.during(q, from, to) == overlapped) {
					t.Fatalf("%+v from %g to %g: want %v and %v", q, from, to, bySpans, bySteps)
				}
			}
		}
	})
}

func FuzzSteps(f *testing.F) {
	for _, text := range logs("") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l := &stepLogs{byWorker: map[string][]step{}}
		if err := l.parse(bufio.NewReader(strings.NewReader(text)), "engine_0.jsonl"); err != nil {
			t.Fatal(err)
		}
		lines := 0
		for line := range strings.Lines(text) {
			lines += min(len(strings.TrimSpace(line)), 1)
		}
		if l.count()+l.skipped.count != lines {
			t.Errorf("%d steps and %d skipped of %d lines", l.count(), l.skipped.count, lines)
		}
		r := &run{workers: 4, requests: spooled(t)}
		defer r.requests.close()
		r.join(l, requestIDs{"a1": 0})
	})
}

func FuzzCompare(f *testing.F) {
	f.Add(records, window, `[{"request_id":"a1","routed_to":"localhost:8001","t_decision_unix":100}]`)
	f.Fuzz(func(t *testing.T, records, window, decisions string) {
		dir := folder{"p/metrics.jsonl": records, "p/run_window.json": window, "p/breakdown.json": decisions}.save(t)
		c, err := Compare(t.Context(), dir, options(dir))
		if err != nil {
			if strings.Contains(err.Error(), "--out-dir") {
				t.Fatal(err)
			}
			return
		}
		for _, format := range []report.Format{report.FormatJSON, report.FormatHTML} {
			if err := report.Write(io.Discard, format, c); err != nil {
				t.Fatal(err)
			}
		}
	})
}
