package main

import (
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/rulefmt"
	"go.yaml.in/yaml/v3"

	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/query"
	"gpubooster/rules"
)

// allRules returns those of both files, without the records of long reports.
func allRules(t *testing.T, cfg *config.Config, w query.Writer) (alerts, records []rulefmt.Rule) {
	t.Helper()
	set, err := rules.Generate(cfg, w)
	if err == nil {
		err = set.RecordFor(func(w query.Writer) []string { return dashboards.Queries(cfg, w) })
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []*rules.Set{set.Alerting(), set.Reporting()} {
		var text strings.Builder
		var file rulefmt.RuleGroups
		if err := part.Write(&text); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(text.String()), &file); err != nil {
			t.Fatal(err)
		}
		for _, g := range file.Groups {
			for _, r := range g.Rules {
				if r.Alert != "" {
					alerts = append(alerts, r)
				} else if time.Duration(g.Interval) == time.Minute {
					records = append(records, r)
				}
			}
		}
	}
	return alerts, records
}

// serveWithRecords points cfg at a server that has evaluated our rules, and returns the writer of those.
func serveWithRecords(t *testing.T, cfg *config.Config, f *fleet, isFitted bool) query.Writer {
	t.Helper()
	if isFitted {
		cfg.Prometheus.URL = f.Serve(t)
	}
	w, blocks := writerFor(t, cfg, f, isFitted), f.Blocks(t)
	_, records := allRules(t, cfg, w)
	embeddedtest.Record(t, blocks, records, f.Span().From.Time(), f.Span().To.Time())
	cfg.Prometheus.URL = embeddedtest.ServeDir(t, blocks)
	return w
}

func TestRecordedDashboardsAgreeWithReports(t *testing.T) {
	for name, c := range agreements {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, cfg := fleettest.New(2*hour), config.Default()
			if c.write(f); c.extra.Target > 0 {
				cfg.Objectives = append(cfg.Objectives, c.extra)
			}
			w := serveWithRecords(t, cfg, f, c.isUnusual)
			requireTiles(t, cfg, dashboards.Recorded(w), analyzeFleet(t, cfg, f))
		})
	}
}

func parseConfig(t *testing.T, text string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func TestEachDeploymentIsJudgedByItsOwnTarget(t *testing.T) {
	t.Parallel()
	cfg := parseConfig(t, `models: {"patient-*": {objectives: {ttft_p95: 5s}}, other: {objectives: {ttft_p95: 5s}}, exempt: {objectives: {ttft_p95: off}}}`)
	f := fleettest.New(hour)
	for name, queue := range map[string]float64{"usual": 3, "patient-enough": 3, "patient-but-late": 9, "other": 3, "exempt": 9} {
		f.Add(pod{Name: name + "-0", Model: name, Work: fleettest.Always(changed(healthy(0), func(w *work) { w.Queue = queue }))})
	}
	w := serveWithRecords(t, cfg, f, false)
	var paged []string
	for _, firing := range replay(t, cfg, w, f.Span()) {
		if firing.Alert == "HighTTFT" {
			paged = append(paged, string(firing.Labels["model_name"]+" "+firing.Labels["target"]))
		}
	}
	slices.Sort(paged)
	if want := []string{"patient-but-late 5 s", "usual 200 ms"}; !slices.Equal(paged, want) {
		t.Errorf("HighTTFT fired for %q, want %q", paged, want)
	}

	generated, err := dashboards.Generate(cfg, dashboards.Recorded(w))
	if err != nil {
		t.Fatal(err)
	}
	boards, grafana := grafanatest.Parse(t, generated), grafanatest.Grafana{URL: cfg.Prometheus.URL, From: f.Span().From.Time(), To: f.Span().To.Time()}
	const patient = `TTFT p95 ≤ 5 s for {model_name=~"patient-.*"}`
	grafana.Choosing("model", "patient-enough").Read(t, boards, "", patient).WantVerdict(t, "met")
	grafana.Choosing("model", "patient-but-late").Read(t, boards, "", patient).WantVerdict(t, "missed")
	grafana.Choosing("model", "usual").Read(t, boards, "", "TTFT p95 ≤ 200 ms").WantVerdict(t, "missed")
}

func TestDashboardsFindOnlyTheirOwnRules(t *testing.T) {
	t.Parallel()
	f, cfg := fleettest.New(10*minute), config.Default()
	f.Add(pod{Name: "m-0", Model: "m", Work: healthy})
	serveWithRecords(t, cfg, f, true)
	command := dashboardsCommand{End: f.Span().To.Time().Format(time.RFC3339)}
	for text, want := range map[string]bool{"{}": true, "alerts: {labels: {team: a}}": true, "objectives: {ttft_p95: 1s}": false} {
		other := parseConfig(t, text)
		other.Prometheus.URL = cfg.Prometheus.URL
		if got, err := command.hasRules(t.Context(), other, writerFor(t, other, f, true)); got != want || err != nil {
			t.Errorf("%s: found %t, want %t (%v)", text, got, want, err)
		}
	}
}

func TestDashboardsHaveWhatRulesAndAlertsExpect(t *testing.T) {
	cfg := parseConfig(t, `{alerts: {grafana_url: "http://grafana"}, preset: saturated-8xh100, objectives: {e2e_p99.9: 60s, abandoned_ratio: 2%}, deployments: {labels: [region]}}`)
	w := writerFor(t, cfg, nil, false)
	alerts, records := allRules(t, cfg, w)
	generated, err := dashboards.Generate(cfg, dashboards.Recorded(w))
	if err != nil {
		t.Fatal(err)
	}
	boards := grafanatest.Parse(t, generated)
	for _, b := range boards {
		for _, name := range regexp.MustCompile(`\w+:booster_\w+:\w+`).FindAllString(string(b.Text), -1) {
			if !slices.ContainsFunc(records, func(r rulefmt.Rule) bool { return r.Record == name }) {
				t.Errorf("%s reads %s, which no rule records", b.UID, name)
			}
		}
	}
	for _, a := range alerts {
		link, err := url.Parse(regexp.MustCompile(`{{.*?}}`).ReplaceAllString(a.Annotations["dashboard_url"], ""))
		if err != nil {
			t.Fatal(err)
		}
		i := slices.IndexFunc(boards, func(b grafanatest.Board) bool { return b.UID == path.Base(link.Path) })
		if i < 0 {
			t.Fatalf("%s links to %s", a.Alert, link)
		}
		parameters := link.Query()
		for _, v := range boards[i].Templating.List {
			parameters.Del("var-" + v.Name)
		}
		if len(parameters) > 0 {
			t.Errorf("%s sets %v, which %s lacks", a.Alert, parameters, boards[i].UID)
		}
	}
}
