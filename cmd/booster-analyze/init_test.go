package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/inventory"
	"gpubooster/internal/report"
	"gpubooster/internal/sim"
)

// chat takes 45 ms to its first token, in the bucket from 40 to 60 ms, and 20 ms to each further one.
var chat = changed(fleettest.Healthy(3), func(w *work) { w.Prefill = 0.045 })

// longPrompts take two seconds to their first token, in the bucket from 1 to 2.5 s.
var longPrompts = changed(fleettest.Healthy(1), func(w *work) { w.Prefill = 2 })

// runInit runs the command on a history of two hours, and returns what it printed.
func runInit(t *testing.T, url, out string) (string, error) {
	t.Helper()
	end := fleettest.Start.Add(2 * hour).Format(time.RFC3339)
	printed, err := exec.CommandContext(t.Context(), "booster-analyze", "init", "--prometheus-url", url, "--range", "2h", "--end", end, "--out", out).CombinedOutput()
	return string(printed), err
}

func TestInitFitsTheNormalTime(t *testing.T) {
	const oddName = "org/\"m\": #1\nx"
	during := func(change func(*work)) func(time.Duration) work {
		return fleettest.Between(hour, hour+20*minute, changed(chat, change), chat)
	}
	always := func(change func(*work)) func(time.Duration) work {
		return fleettest.Always(changed(chat, change))
	}
	const usual = "≥ 99.9% ≤ 0.1% ≤ 60 ms ≤ 25 ms"
	histories := map[string]struct {
		work func(time.Duration) work
		want string
	}{
		oddName:       {fleettest.Always(chat), usual},
		"rag":         {fleettest.Always(longPrompts), "≥ 99.9% ≤ 0.1% ≤ 2.5 s ≤ 25 ms"},
		"outage":      {during(func(w *work) { w.IsDown = true }), usual},
		"burst":       {during(func(w *work) { w.Failures, w.Prefill = 1, 0.07 }), usual},
		"surge":       {during(func(w *work) { w.Queue = 8 }), usual},
		"long-surge":  {fleettest.Between(40*minute, 3*hour, changed(chat, func(w *work) { w.Queue = 8 }), chat), usual},
		"peak":        {during(func(w *work) { w.ITL = 0.035 }), "≥ 99.9% ≤ 0.1% ≤ 60 ms ≤ 50 ms"},
		"on-the-edge": {always(func(w *work) { w.ITL = 0.0245 }), "≥ 99.9% ≤ 0.1% ≤ 60 ms ≤ 50 ms"},
		"few-errors":  {always(func(w *work) { w.Failures = 0.006 }), "≥ 99.9% ≤ 0.5% ≤ 60 ms ≤ 25 ms"},
		"many-errors": {always(func(w *work) { w.Failures = 0.3 }), usual},
		"idle":        {fleettest.Always(work{}), "≥ 99.9% ≤ 0.1% ≤ 200 ms ≤ 50 ms"},
	}
	f, out := fleettest.New(2*hour), filepath.Join(t.TempDir(), "booster.yaml")
	for name, h := range histories {
		f.Add(pod{Name: fmt.Sprintf("%x-0", name), Model: name, Work: h.work})
	}
	printed, err := runInit(t, f.Serve(t), out)
	if err != nil {
		t.Fatal(err, printed)
	}
	cfg, err := config.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	for name, h := range histories {
		var targets []string
		for _, o := range cfg.For(deployment.ID{Model: name, Labels: deployment.Pick(pod{}.Target(), cfg.Scheme.Identity)}) {
			targets = append(targets, report.Target(o))
		}
		if got := strings.Join(targets, " "); got != h.want {
			t.Errorf("%s has %s, want %s", name, got, h.want)
		}
	}
	written, _ := os.ReadFile(out) // It was just loaded.
	for _, text := range []string{printed, string(written)} {
		if !strings.Contains(text, "HighTTFT (critical) ttft_p95 for surge in prod") || strings.Contains(text, "for rag") || strings.Contains(text, "for peak") {
			t.Errorf("want a backtest with the surge and no healthy deployment, got\n%s", text)
		}
	}
}

func TestInitReplacesOnlyItsOwnUneditedFile(t *testing.T) {
	f, out := fleettest.New(2*hour), filepath.Join(t.TempDir(), "booster.yaml")
	f.Add(pod{Name: "m-0", Model: "m", Work: fleettest.Always(chat)})
	url := strings.Replace(f.Serve(t), "//", "//user:hunter2@", 1)
	printed, err := runInit(t, url, out)
	own, readErr := os.ReadFile(out)
	if err := errors.Join(err, readErr); err != nil || strings.Contains(printed+string(own), "hunter2") {
		t.Fatalf("%v: %s%s", err, printed, own)
	}
	for name, c := range map[string]struct {
		content    []byte
		isReplaced bool
	}{
		"saved on Windows": {append([]byte("\ufeff"), bytes.ReplaceAll(own, []byte("\n"), []byte("\r\n"))...), true},
		"edited":           {bytes.Replace(own, []byte("0.06s"), []byte("0.08s"), 1), false},
		"a person's":       {[]byte("objectives:\n  ttft_p95: 1s\n"), false},
	} {
		if err := os.WriteFile(out, c.content, 0o600); err != nil {
			t.Fatal(err)
		}
		want := c.content
		if c.isReplaced {
			want = own
		}
		printed, err := runInit(t, url, out)
		if got, _ := os.ReadFile(out); (err == nil) != c.isReplaced || !bytes.Equal(got, want) {
			t.Errorf("%s: %v: %s%s", name, err, printed, got)
		}
	}
}

func TestUnfitDefaultsWarnAndIncidentsPage(t *testing.T) {
	f, cfg := fleettest.New(2*hour), config.Default()
	f.Add(pod{Name: "rag-0", Model: "m", Namespace: "rag", Work: fleettest.Always(changed(longPrompts, func(w *work) { w.ITL = 0.08 }))},
		pod{Name: "chat-0", Model: "m", Namespace: "chat", Work: fleettest.Between(30*minute, 3*hour, longPrompts, chat)})
	cfg.Prometheus.URL = f.Serve(t)
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		t.Fatal(err)
	}
	// In the last 80 minutes alone the two look alike.
	span := f.Span()
	span.From = span.From.Add(40 * minute)
	fired := func() (all []string) {
		result, err := backtestFitted(t.Context(), cfg, client, span)
		if err != nil {
			t.Fatal(err)
		}
		for _, firing := range result.Firings {
			all = append(all, string(firing.Labels["namespace"]+" "+firing.Labels["sla"]+" "+firing.Labels["severity"]))
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	if diff := cmp.Diff([]string{"chat ttft_p95 critical", "chat ttft_p95 warning", "rag itl_p95 warning", "rag ttft_p95 warning"}, fired()); diff != "" {
		t.Error(diff)
	}
	warnings := strings.Join(analyzeFleet(t, cfg, f).Warnings, "\n")
	if !strings.Contains(warnings, "booster-analyze init") || !strings.Contains(warnings, "m in rag") || strings.Contains(warnings, "m in chat") {
		t.Errorf("the report warns %q", warnings)
	}
	for i := range cfg.Objectives {
		cfg.Objectives[i].Configured = true
	}
	if got := fired(); !slices.Contains(got, "rag ttft_p95 critical") {
		t.Errorf("a target that a person chose must page, and only %q fired", got)
	}
}

func TestInitOnASimulatedSurge(t *testing.T) {
	t.Parallel()
	s := sim.DemoDay(fleettest.Start)
	s.Duration, s.Load, s.Surges[0].From = 2*hour, sim.ConstantLoad(15), hour
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), s, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	// A simulated day without a surge gets these targets too.
	printed, err := runInit(t, url, "-")
	isUnmoved := strings.Contains(printed, "ttft_p95: 0.06s") && strings.Contains(printed, "itl_p95: 0.025s")
	if err != nil || !isUnmoved || !regexp.MustCompile(` 01:0\d, \w+: HighTTFT`).MatchString(printed) {
		t.Errorf("want the targets of a healthy day and a page for the surge; got %v:\n%s", err, printed)
	}
}
