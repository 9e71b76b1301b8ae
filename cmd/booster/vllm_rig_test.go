//go:build vllm && peers && linux

package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
	"gpubooster/internal/promapi"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
	"gpubooster/rules"
)

var captureInto = flag.String("capture", "", "folder into which the engines' pages and logs are written")

// A realStack is booster up around a real vLLM.
type realStack struct {
	*host
	cmd        *exec.Cmd
	said       func(pattern string) string
	prometheus string
	// pages are the URLs of the engine's page and of any other that a capture should hold.
	pages []string
}

// standInModel has the shape of a model with 8 billion parameters, no weights, and a token for each character.
func standInModel(t *testing.T) string {
	folder, err := filepath.Abs("../../internal/peertest/vllm/model")
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

// standInAdapter returns the folder of a LoRA adapter with no weights.
func standInAdapter(t *testing.T) string {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "adapter_config.json"), []byte(`{"r": 8, "lora_alpha": 16, "target_modules": ["q_proj"]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	return folder
}

// startReal returns once the model is ready. program is its path under .cache/.
func startReal(t *testing.T, program string, args ...string) *realStack {
	t.Helper()
	s := &realStack{host: newHost(t, "")}
	s.args = slices.DeleteFunc(s.args, func(arg string) bool { return arg == "--force" })
	s.cmd, s.said = s.start(append([]string{
		"--vllm", peertest.Program(t, program), "--model", standInModel(t), "--served-model-name=tiny",
		"--scrape-interval=1s", "--poll-interval=1s", "--stop-timeout=5s",
	}, args...)...)
	s.prometheus, s.pages = s.said(`--prometheus-url (\S+)`), []string{s.engine + "/metrics"}
	if outcome := s.said(`msg=Ready|the model did not start`); outcome != "msg=Ready" {
		t.Fatal(s.said(`(?s).*`))
	}
	return s
}

func (s *realStack) stop() { end(s.t, s.cmd, syscall.SIGINT, cli.ExitDone) }

// settle waits until every target has been scraped since the last request.
func (s *realStack) settle() {
	s.t.Helper()
	embeddedtest.Await(s.t, s.prometheus, fmt.Sprintf(`min(timestamp(up)) > %v + 1.5`, model.Now()))
}

// tester returns a load tester whose prompts have 1,000 tokens, half of them shared, and whose replies have 50.
func (s *realStack) tester(address string, change func(*loadtest.Options)) *loadtest.Tester {
	s.t.Helper()
	opts := loadOptions(s.t, address)
	opts.Workload.InputTokens, opts.Workload.OutputTokens, opts.Workload.SharedPrefix = 1000, 50, 0.5
	if change != nil {
		change(&opts)
	}
	tester, err := loadtest.New(s.t.Context(), opts)
	if err != nil {
		s.t.Fatal(err)
	}
	return tester
}

func (s *realStack) load(tester *loadtest.Tester, streams, requests int) *result.Run {
	s.t.Helper()
	run, err := tester.Run(s.t.Context(), loadtest.Level{Concurrency: streams, Requests: requests})
	if err != nil || run.Requests.OK == 0 {
		s.t.Fatalf("%v: %+v", err, run)
	}
	return run
}

func countsOf(runs ...*result.Run) (c peertest.Counts) {
	for _, run := range runs {
		c.Requests, c.Failed = c.Requests+int64(run.Requests.OK), c.Failed+int64(*run.Requests.Failed)
		c.PromptTokens, c.CachedTokens, c.OutputTokens = c.PromptTokens+*run.InputTokens, c.CachedTokens+*run.CachedTokens, c.OutputTokens+*run.OutputTokens
	}
	return c
}

// measure runs a load, and requires the report on that time to have the clients' counts.
// It starts again if the launcher has sent a probe, which the engine counts too.
func (s *realStack) measure(name string, load func() peertest.Counts) *analyzer.Result {
	s.t.Helper()
	var (
		capture peertest.Capture
		start   time.Time
	)
	for isUndisturbed := false; !isUndisturbed; {
		s.settle()
		probes := s.probes()
		capture, start = peertest.Capture{Name: name, Before: s.readPages()}, time.Now()
		s.settle()
		capture.Clients = load()
		s.settle()
		capture.After = s.readPages()
		isUndisturbed = s.probes() == probes
	}
	report := analyzeFrom(s.t, s.prometheus, "", start, time.Since(start))
	requireCounts(s.t, report, capture.Clients)
	if *captureInto != "" {
		root, _ := filepath.Abs("../..")
		capture.Log = s.engineLog(root)
		capture.Save(s.t, *captureInto)
	}
	return report
}

func (s *realStack) probes() model.SampleValue {
	return embeddedtest.Query(s.t, s.prometheus, "sum(booster_launcher_probes_total)", time.Now())[0].Value
}

func (s *realStack) readPages() (pages []string) {
	for _, url := range s.pages {
		page, ok := get(url)
		if !ok {
			s.t.Fatalf("%s gave %q", url, page)
		}
		pages = append(pages, page)
	}
	return pages
}

// engineLog returns what the engine has logged, without this host's folders and the scrapes.
func (s *realStack) engineLog(root string) string {
	_, log, _ := strings.Cut(s.said(`(?s).*`), "msg=Starting")
	log = regexp.MustCompile(`(?m)^(time=| phase=|.*"GET /(metrics|health)).*\n`).ReplaceAllString(log, "")
	home, _ := os.UserHomeDir()
	return strings.NewReplacer(root, "/srv", s.dir, "/tmp", home, "/home").Replace(log)
}

// checkRulesAndPanels fits both to the history. promtool must accept the rules and pass
// their tests, and every query of every panel must run. The main panels, and those wanted, must have data.
func (s *realStack) checkRulesAndPanels(wanted ...string) {
	t, cfg := s.t, config.Default()
	t.Helper()
	cfg.Prometheus.URL = s.prometheus
	client, err := promapi.NewClient(s.prometheus, "", cfg.Prometheus.HTTP)
	if err != nil {
		t.Fatal(err)
	}
	found, err := inventory.Read(t.Context(), client, query.Scope{Scheme: deployment.DefaultScheme()}, timespan.Span{From: model.Now().Add(-time.Hour), To: model.Now()})
	if err != nil {
		t.Fatal(err)
	}
	w := query.Writer{Inventory: found, Scheme: cfg.Scheme}

	set, err := rules.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	written, err := files.Save(rules.File(filepath.Join(s.dir, "rules.yml"), set.Write),
		rules.File(filepath.Join(s.dir, "tests.yml"), func(w io.Writer) error { return set.WriteTests(w, "rules.yml") }))
	if err != nil {
		t.Fatal(err)
	}
	for i, verb := range []string{"check", "test"} {
		if said, err := exec.Command(peertest.Program(t, "bin/promtool"), verb, "rules", written[i]).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", verb, err, said)
		}
	}

	boards, err := dashboards.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	grafana := grafanatest.Grafana{URL: s.prometheus, From: time.Now().Add(-10 * time.Minute), To: time.Now()}
	filled := map[string]bool{}
	for _, board := range grafanatest.Parse(t, boards) {
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				filled[panel.Title] = len(grafana.Run(t, board, panel, target)) > 0 || filled[panel.Title]
			}
		}
	}
	// The tiles need a whole minute of history.
	for _, title := range append(wanted, "Availability ≥ 99.9% over time", "Error ratio", "TTFT p95", "State", "Requests by deployment") {
		if !filled[title] {
			t.Errorf("the panel %q has no data: %v", title, filled)
		}
	}
}
