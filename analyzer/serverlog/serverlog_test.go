package serverlog_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
)

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestEveryFormOfALogGivesTheSameFigures(t *testing.T) {
	t.Parallel()
	s := startedAtNoon("").busy(60)
	prefixed := func(layout string) string {
		return s.wrapped(func(line string, at time.Time) string { return at.In(time.FixedZone("", 3600)).Format(layout) + line })
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s.String())
	for name, form := range map[string]struct{ log, replica string }{
		"plain":       {s.String(), "server.log"},
		"gzip":        {gzipped(t, s.String()), "server.log"},
		"CRLF":        {"\ufeff" + strings.ReplaceAll(s.String(), "\n", "\r\n\r\n"), "server.log"},
		"UTF-16":      {utf16, "server.log"},
		"no last end": {strings.TrimSpace(s.String()), "server.log"},
		"huge line":   {strings.Repeat("x", 3<<20) + "\n" + s.String(), "server.log"},
		"colours":     {strings.NewReplacer("(API", "\x1b[0;36m(API", ") INFO ", ")\x1b[0;0m \x1b[32mINFO\x1b[0m \x1b[90m").Replace(s.String()), "server.log"},
		"journald":    {prefixed("Jan 02 15:04:05 gpu-host vllm[99]: "), "gpu-host"},
		"short-iso":   {prefixed("2006-01-02T15:04:05-0700 gpu-host vllm[99]: "), "gpu-host"},
		"CRI":         {prefixed(time.RFC3339Nano + " stdout F "), "server.log"},
		"kubectl":     {prefixed("[pod/chat-a/vllm] " + time.RFC3339Nano + " "), "chat-a"},
		"compose":     {prefixed("chat-a  | "), "chat-a"},
		"Docker's JSON": {s.wrapped(func(line string, at time.Time) string {
			record, _ := json.Marshal(map[string]string{"log": line + "\n", "stream": "stdout", "time": at.Format(time.RFC3339Nano)})
			return string(record)
		}), "server.log"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := read(t, form.log)
			expect(t, m, exactly, figures{
				outputTokens: 60_000, promptTokens: 240_000, figure.Throughput: 100, httpRequests: 60, figure.ErrorRatio: 0, figure.Availability: 1,
				meanRunning: 8, meanWaiting: 2, meanKVUsage: 0.5, figure.Mean(catalog.LoggedHitRate): 0.25,
			})
			d := m.Deployments[0]
			if got := m.Grid.Whole().From.Time(); !got.Equal(noon) || d.Model != "org/m" || d.Replicas[0].Name != form.replica {
				t.Errorf("%s on %s from %v", d.Model, d.Replicas[0].Name, got)
			}
			if size := d.Replicas[0].Settings()[catalog.KVTokensLabel]; size != "780992" {
				t.Errorf("the KV cache has %q tokens", size)
			}
		})
	}
}

func TestWhatALogCannotTellIsAbsent(t *testing.T) {
	t.Parallel()
	m := read(t, startedAtNoon("").busy(6).String())
	for _, f := range []figure.Figure{
		figure.Percentile(catalog.TTFT, 95), figure.CacheHitRatio, figure.Mean(catalog.GPUUtilization),
		figure.Total(catalog.Preemptions), figure.Total(catalog.Requests), figure.Mean(catalog.LoggedExternalHitRate),
	} {
		if value, absent := m.Whole(m.Total).Figure(f); !strings.Contains(string(absent), "log") {
			t.Errorf("%s = %v %s", f.Name, value, absent)
		}
	}
}

func TestFieldsOfCurrentReleases(t *testing.T) {
	t.Parallel()
	s := startedAtNoon("")
	for range 6 {
		s.wait(10*time.Second).reply("POST /v1/chat/completions", 503).reply("POST /rerank?x=1", 200).reply("POST /tokenize", 500).reply("GET /v1/models", 500)
		s.log("INFO", "Received request a: prompt: '"+fmt.Sprintf(periodic, 0, 9e6, 9e6, 1, 1, 1.)+"'")
		s.log("INFO", "Engine 000: Avg prompt throughput: 1.0 tokens/s, Avg generation throughput: 2.0 tokens/s, Running: 3 reqs, Waiting: 10 reqs, "+
			"Deferred: 4 reqs, Finished: 5 reqs, KV fetch: 1 waiting to start, 2 in progress, 1 completed waiting, Preemptions: 7, "+
			"GPU KV cache usage: 99.5%, Prefix cache hit rate: 1.0%, External prefix cache hit rate: 30.0%, MM cache hit rate: 9.0%")
		s.log("INFO", "SpecDecoding metrics: Mean acceptance length: 2.00, Accepted throughput: 1.00 tokens/s, Drafted throughput: 3.00 tokens/s, "+
			"Accepted: 10 tokens, Drafted: 30 tokens, Verified: 30 tokens, Per-position acceptance rate: 0.5, 0.3, Avg Draft acceptance rate: 33.3%")
	}
	expect(t, read(t, s.String()), exactly, figures{
		outputTokens: 120, meanWaiting: 10, figure.Mean(catalog.QueuedRequests): 6, figure.Mean(catalog.DeferredRequests): 4,
		figure.Total(catalog.Requests): 30, figure.Total(catalog.Preemptions): 42, httpRequests: 12, figure.ErrorRatio: 0.5,
		figure.Total(catalog.DraftTokens): 180, figure.Total(catalog.AcceptedTokens): 60,
		figure.Mean(catalog.LoggedHitRate): 0.01, figure.Mean(catalog.LoggedExternalHitRate): 0.3,
	})
}

func TestAnIdleEngineIsMeasuredAsIdle(t *testing.T) {
	t.Parallel()
	m := read(t, startedAtNoon("").busy(30).rest().wait(50*time.Minute-10*time.Second).busy(30).String())
	expect(t, m, exactly, figures{outputTokens: 60_000, figure.Throughput: 60_000. / 3600, meanRunning: 8. / 6, meanKVUsage: 0.5 / 6})
	if scraped := m.Total.Scraped.Duration(); scraped != time.Hour || len(m.Total.Stalled()) > 0 {
		t.Errorf("measured for %v, stalled in %v", scraped, m.Total.Stalled())
	}
}

func TestLostLinesAreNotFilledIn(t *testing.T) {
	t.Parallel()
	m := read(t, startedAtNoon("").busy(30).wait(50*time.Minute).busy(30).String())
	expect(t, m, exactly, figures{outputTokens: 60_000, figure.Throughput: 100, meanRunning: 8})
}

func TestAnotherInterval(t *testing.T) {
	t.Parallel()
	for _, interval := range []time.Duration{time.Second, time.Minute} {
		s := &script{clock: noon}
		for range 100 {
			s.wait(interval).log("INFO", fmt.Sprintf(periodic, 0, 0., 100., 8, 2, 50.))
		}
		m := read(t, s.String())
		expect(t, m, exactly, figures{outputTokens: 100 * 100 * interval.Seconds(), figure.Throughput: 100})
		if flags := m.Total.Replicas[0].Flags; flags != nil {
			t.Errorf("a log with no start has the flags %v", flags)
		}
	}
}

func TestASilentEngineThatHoldsRequestsIsStalled(t *testing.T) {
	t.Parallel()
	s := startedAtNoon("").busy(30).wait(10*time.Second).log("INFO", fmt.Sprintf(periodic, 0, 0., 0., 8, 2, 50.))
	expectNote(t, read(t, s.String()), "has 10 requests and no tokens")
	m := read(t, s.wait(10*time.Minute-10*time.Second).busy(30).String())
	expect(t, m, exactly, figures{meanRunning: 8})
	if stalled := m.Total.Stalled().Duration(); stalled != 10*time.Minute {
		t.Errorf("stalled for %v", stalled)
	}
}

func TestDataParallelEngines(t *testing.T) {
	t.Parallel()
	apart, together := startedAtNoon(", 'data_parallel_size': 4"), startedAtNoon(", 'data_parallel_size': 4")
	for range 6 {
		apart.wait(10*time.Second).log("INFO", fmt.Sprintf(periodic, 0, 0., 100., 8, 0, 90.)).log("INFO", fmt.Sprintf(periodic, 1, 0., 50., 4, 0, 30.))
		together.wait(10*time.Second).log("INFO", strings.Replace(fmt.Sprintf(periodic, 0, 0., 150., 12, 0, 30.), "Engine 000", "4 Engines Aggregated", 1))
	}
	for _, s := range []*script{apart, together} {
		expect(t, read(t, s.String()), exactly, figures{figure.Throughput: 150, meanRunning: 12, meanKVUsage: 0.3})
	}
	expect(t, read(t, apart.String()), exactly, figures{figure.Max(catalog.KVUsage): 0.9, figure.Max(catalog.RunningRequests): 8})
}

func TestAPIServersShareTheTokensAndRepeatTheGauges(t *testing.T) {
	t.Parallel()
	log := (&script{clock: noon}).busy(6).wrapped(func(line string, _ time.Time) string {
		return strings.Replace(line, "APIServer", "ApiServer_0", 1) + "\n" + strings.Replace(line, "APIServer", "ApiServer_1", 1)
	})
	expect(t, read(t, log), exactly, figures{figure.Throughput: 200, meanRunning: 8, httpRequests: 12})
}

func TestPodsAreReplicasOfTheirModels(t *testing.T) {
	t.Parallel()
	of := func(pod string, s *script) string {
		return s.wrapped(func(line string, _ time.Time) string { return "[pod/" + pod + "/main] " + line })
	}
	m := read(t, of("a", startedAtNoon("").busy(6))+of("b", startedAtNoon("").busy(6))+
		of("c", startedAtNoon(", 'served_model_name': ['other', 'alias']").busy(3))+of("router", new(script).reply("POST /v1/completions", 200)))
	var got []string
	for _, d := range m.Deployments {
		for _, r := range d.Replicas {
			got = append(got, fmt.Sprint(d.Model, " ", r.Name, " ", r.Total.Counters[catalog.OutputTokens], " ", r.Steps.Sum(0).Counters[catalog.OutputTokens]))
		}
	}
	if diff := cmp.Diff([]string{"org/m a 6000 3000", "org/m b 6000 3000", "other c 3000 3000"}, got); diff != "" {
		t.Error(diff)
	}
	expect(t, m, exactly, figures{httpRequests: 15})
}

func crash(s *script) *script {
	s.log("ERROR", "EngineCore encountered a fatal error.").log("ERROR", "Traceback (most recent call last):").log("ERROR", "    raise ValueError(x)")
	return s.log("ERROR", "torch.OutOfMemoryError: CUDA out of memory at redis://u:hunter2@cache").log("ERROR", "vllm.v1.engine.exceptions.EngineDeadError: see above")
}

func TestACrashIsDowntimeUntilTheNextStartServes(t *testing.T) {
	t.Parallel()
	s := crash(startedAtNoon("").busy(24))
	if ended := read(t, s.String()); !ended.Total.Down.Covers(ended.Grid.Whole().To) {
		t.Errorf("a log that ends in a crash is down in %v", ended.Total.Down)
	}
	m := read(t, s.wait(time.Minute).start(", 'gpu_memory_utilization': 0.8").busy(24).String())
	expect(t, m, exactly, figures{figure.Availability: 0.8, outputTokens: 48_000})
	expectNote(t, m, "crashed at 2026-03-01 12:04: torch.OutOfMemoryError: CUDA out of memory at redis://[hidden]cache.")
	r := m.Total.Replicas[0]
	if len(r.Restarts) != 1 || len(r.Configurations) != 2 || r.Settings()[catalog.MemoryShareLabel] != "0.8" {
		t.Errorf("restarts %v, configurations %v", r.Restarts, r.Configurations)
	}
}

// The lines are those of vLLM 0.36 after SIGKILL to its engine core.
func TestAKilledEngineIsACrash(t *testing.T) {
	t.Parallel()
	s := startedAtNoon("").busy(6).log("WARNING", "[shutdown] MPClient: engine core exited unexpectedly; starting cleanup")
	s.log("INFO", "[shutdown] MPClient: start timeout=default").log("ERROR", "AsyncLLM output_handler failed.")
	m := read(t, s.log("ERROR", "vllm.v1.engine.exceptions.EngineDeadError: See above.").reply("POST /v1/completions", 500).String())
	expectNote(t, m, "crashed at 2026-03-01 12:01: [shutdown] MPClient: engine core exited unexpectedly")
	expect(t, m, exactly, figures{figure.ErrorRatio: 1. / 7})
}

func TestErrorsAfterAShutdownAreNoCrash(t *testing.T) {
	t.Parallel()
	m := read(t, crash(startedAtNoon("").busy(6).log("INFO", "Shutting down FastAPI HTTP server.")).String())
	if m.Total.Down.Duration() > 0 || hasNote(m, "crashed") {
		t.Errorf("down in %v: %q", m.Total.Down, m.Notes)
	}
}

func TestArgumentsBecomeFlagsWithoutSecrets(t *testing.T) {
	t.Parallel()
	s := (&script{clock: noon}).log("INFO", `non-default args: {'model_tag': 'org/m', 'api_key': ['hunter2'], 'hf_token': 'hunter2', `+
		`'chat_template': "it's {, 'max_num_seqs': 1, \" hunter2", 'max_num_seqs': 16, 'enable_prefix_caching': False, 'enforce_eager': True, `+
		`'compilation_config': {'mode': <CUDAGraphMode.FULL: (2, 0)>, 'block_size': 3}, 'kv_cache_dtype': 'fp8', 'newly_added': 'hunter2', `+
		`'speculative_config': {'method': 'eagle', 'model': 'hunter2', 'num_speculative_tokens': 3}, 'seed': None, `+
		`'kv_transfer_config': KVTransferConfig(kv_connector='LMCacheMPConnector', kv_connector_extra_config={'url': 'redis://u:hunter2@x'})}`)
	r := read(t, s.log("INFO", "Chunked prefill is enabled with max_num_batched_tokens=8192.").busy(6).String()).Total.Replicas[0]
	want := `--max-num-seqs 16 --no-enable-prefix-caching --enforce-eager --kv-cache-dtype fp8 --speculative-config {"method":"eagle","num_speculative_tokens":3} ` +
		`--kv-transfer-config {"kv_connector":"LMCacheMPConnector"} --max-num-batched-tokens 8192`
	if diff := cmp.Diff(want, strings.Join(r.Flags.Words(), " ")); diff != "" {
		t.Error(diff)
	}
	if settings, err := engine.ReadSettings(r.Flags); err != nil || settings.SecondTier != engine.LMCacheServer {
		t.Errorf("%+v, %v", settings, err)
	}
	if got := r.Settings(); got[catalog.PrefixCachingLabel] != "False" || got[catalog.KVTypeLabel] != "fp8" || got[catalog.OffloadingSizeLabel] != "None" {
		t.Error(got)
	}
}

func TestALineOfArgumentsThatIsCutShortImpliesNoDefaults(t *testing.T) {
	t.Parallel()
	s := (&script{clock: noon}).log("INFO", "non-default args: {'max_num_seqs': 16, 'kv_offloading_size': 30")
	if r := read(t, s.busy(6).String()).Total.Replicas[0]; len(r.Flags) != 1 || len(r.Settings()) > 0 {
		t.Errorf("flags %v, settings %v", r.Flags, r.Settings())
	}
}

func TestTheYearRollsOver(t *testing.T) {
	t.Parallel()
	newYear := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	span := read(t, (&script{clock: newYear.Add(-time.Minute)}).busy(12).String()).Grid.Whole()
	if !span.To.Time().Equal(newYear.Add(time.Minute)) || span.Duration() != 2*time.Minute {
		t.Errorf("from %v to %v", span.From.Time(), span.To.Time())
	}
}

func TestARangeCutsTheLog(t *testing.T) {
	t.Parallel()
	log := startedAtNoon("").busy(360).String()
	for _, c := range []struct {
		part    serverlog.Range
		minutes float64
	}{
		{serverlog.Range{Length: 10 * time.Minute}, 10},
		{serverlog.Range{Length: 24 * time.Hour}, 60},
		{serverlog.Range{Start: noon.Add(45 * time.Minute)}, 15},
		{serverlog.Range{End: noon.Add(20 * time.Minute)}, 20},
		{serverlog.Range{Start: noon.Add(time.Minute), Length: 5 * time.Minute}, 5},
	} {
		m, err := readPart(t, log, c.part)
		if err != nil {
			t.Fatal(err)
		}
		expect(t, m, exactly, figures{outputTokens: 6000 * c.minutes, httpRequests: 6 * c.minutes, figure.Throughput: 100})
	}
	if _, err := readPart(t, log, serverlog.Range{End: noon.Add(-time.Hour)}); err == nil || !strings.Contains(err.Error(), "it covers 2026-03-01T12:00:00Z to") {
		t.Error(err)
	}
}

func TestALongLogLosesNothingAsItsCellsWiden(t *testing.T) {
	t.Parallel()
	const lines = 30_000 // A minute apart, each fills four of the narrowest cells.
	s := &script{clock: noon}
	for range lines {
		s.wait(time.Minute).log("INFO", fmt.Sprintf(periodic, 0, 0., 100., 8, 2, 50.))
	}
	expect(t, read(t, s.String()), exactly, figures{outputTokens: lines * 6000, figure.PeakThroughput: 100, figure.LowThroughput: 100, meanRunning: 8})
}

func TestDamageIsLeftOutWithANote(t *testing.T) {
	t.Parallel()
	log := startedAtNoon("").busy(60).String()
	twice := read(t, log+log)
	expect(t, twice, exactly, figures{outputTokens: 60_000, httpRequests: 60})
	expectNote(t, twice, "goes back in time")

	cut := read(t, log[:strings.LastIndex(log, "0.0%, Prefix")])
	expect(t, cut, exactly, figures{outputTokens: 59_000})
	expectNote(t, cut, "1 line was incomplete")

	packed := gzipped(t, log)
	expectNote(t, read(t, packed[:len(packed)-20]), "ends too early")
}

func TestALogWithNoPeriodicLinesSaysHowToGetThem(t *testing.T) {
	t.Parallel()
	failed := (&script{clock: noon}).log("ERROR", "EngineCore failed to start.").log("ERROR", "ValueError: No available memory")
	for log, want := range map[string]string{
		"":                         "--disable-log-stats",
		"\x00\xff INFO\n{\"log\n":  "--disable-log-stats",
		startedAtNoon("").String(): "send it some requests",
		failed.String():            "failed to start at 2026-03-01 12:00: ValueError: No available memory.",
	} {
		if _, err := readPart(t, log, serverlog.Range{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", log, err)
		}
	}
}

// FuzzRead holds that no text makes the reader panic.
func FuzzRead(f *testing.F) {
	f.Add(crash(startedAtNoon(", 'max_num_seqs': 4").busy(2).rest()).start("").busy(1).String())
	f.Fuzz(func(t *testing.T, log string) {
		if m, err := readPart(t, log, serverlog.Range{}); err == nil && len(m.Deployments) == 0 {
			t.Error("a measurement has no deployment")
		}
	})
}

func TestRequestsAreShedOnlyUnderALimitOnTheQueue(t *testing.T) {
	t.Parallel()
	refusing := func(arguments string) *script {
		return startedAtNoon(arguments).busy(3).reply("POST /v1/completions", 503).reply("POST /v1/completions", 503).
			reply("POST /v1/completions", 500).reply("GET /health", 503).busy(3)
	}
	shed := figure.Total(catalog.Rejections)
	expect(t, read(t, refusing(", 'max_num_queued_reqs': 4").String()), exactly, figures{shed: 2})
	expect(t, read(t, refusing(", 'max_num_queued_tokens': 9000").String()), exactly, figures{shed: 2})

	inStream := refusing("").log("ERROR", "    raise QueueOverflowError()").log("ERROR", "vllm.exceptions.QueueOverflowError: The engine is currently busy").busy(1)
	expect(t, read(t, inStream.String()), exactly, figures{shed: 3})

	m := read(t, refusing("").String())
	if value, absent := m.Whole(m.Total).Figure(shed); absent == "" {
		t.Errorf("%v requests were shed with no limit", value)
	}
}
