//go:build peers

package manual

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/prometheus/model/rulefmt"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
)

// helm returns a command that knows no cluster.
func helm(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	cmd := peer(t, "helm/bin/helm", args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return cmd
}

func render(t *testing.T, flags ...string) *exec.Cmd {
	t.Helper()
	return helm(t, append([]string{"template", "gpu-booster", chart}, flags...)...)
}

func temporary(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestPeerManifestsComeFromTheChart(t *testing.T) {
	// Kustomize makes the ConfigMap.
	values := temporary(t, "values.yaml", `
reports: {existingConfigMap: gpu-booster}
exporter: {enabled: true}
monitors: {engines: [{name: vllm, matchLabels: {app: vllm}, port: http}]}`)
	generated := map[string]string{}
	for _, file := range []string{"reports.yaml", "exporter.yaml", "podmonitors.yaml"} {
		text := output(t, render(t, "--values", values, "--show-only=templates/"+file))
		generated["deploy/kubernetes/"+file] = "# Written by \"make manifests\" from the Helm chart.\n" + strings.TrimSpace(text) + "\n"
	}
	requireCurrent(t, generated, "make manifests")
}

// renderedGroups returns the groups of each PrometheusRule, in order.
func renderedGroups(t *testing.T, flags ...string) (files [][]rulefmt.RuleGroup) {
	t.Helper()
	for _, document := range yamlDocuments(t, []byte(output(t, render(t, append(flags, "--show-only=templates/rules.yaml")...)))) {
		var object struct{ Spec rulefmt.RuleGroups }
		check(t, document.Decode(&object))
		files = append(files, object.Spec.Groups)
	}
	return files
}

// writeRules runs the rules command, and returns the paths and groups of its two files.
func writeRules(t *testing.T, configFile string) (paths []string, files [][]rulefmt.RuleGroup) {
	t.Helper()
	cmd := ours(t, "booster-analyze", "rules", "--config", configFile)
	output(t, cmd)
	for _, name := range []string{"prometheus_rules.yml", "prometheus_rules.reporting.yml"} {
		path := filepath.Join(cmd.Dir, name)
		text, err := os.ReadFile(path)
		check(t, err)
		var file rulefmt.RuleGroups
		check(t, yaml.Unmarshal(text, &file))
		paths, files = append(paths, path), append(files, file.Groups)
	}
	return paths, files
}

// routing has its matchers in the order of the alphabet, into which Helm sorts them.
const routing = `{alerts: {
  runbook_url: "https://git.example/runbook.md", page_url: "https://page.example/prefix/",
  labels: {team: inference, note: '{{ fail "text" }}'},
  overrides: [
    {match: {model: 'a "b" (c) *', namespace: staging}, labels: {severity: info, team: research}},
    {match: {namespace: staging}, labels: {severity: warning, muted: "true"}},
    {match: {alertname: GPU*, component: gpu}, labels: {team: hardware}},
    {match: {severity: critical}, labels: {severity: page}}]}}`

func TestPeerChartWritesTheRulesOfTheCommand(t *testing.T) {
	for _, text := range []string{"{}", routing, `{alerts: {grafana_url: "http://grafana:3000", labels: {severity: warning}}}`} {
		_, want := writeRules(t, temporary(t, "booster.yaml", text))
		if diff := cmp.Diff(want, renderedGroups(t, "--values", temporary(t, "values.yaml", "config: "+text))); diff != "" {
			t.Errorf("%s\n%s", text, diff)
		}
	}
}

func TestPeerChartTakesYourOwnFiles(t *testing.T) {
	configFile := temporary(t, "booster.yaml", "prometheus: {url: http://127.0.0.1:9090}\nobjectives: {ttft_p95: 1s, itl_p95: off}\n")
	paths, want := writeRules(t, configFile)
	got := renderedGroups(t, "--set-file=configFile="+configFile, "--set-file=dashboards.files.overview=dashboards/json/gpu-booster-overview.json",
		"--set-file=rules.files.alerts="+paths[0], "--set-file=rules.files.reporting="+paths[1])
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPeerChartRefusesWhatItWouldGetWrong(t *testing.T) {
	for values, want := range map[string]string{
		"config: {objectives: {ttft_p95: 1s}}":                           "booster.yaml sets objectives",
		"{config: {prometheus: {selector: a}}, rules: {enabled: false}}": "the chart's own dashboards do not follow",
		"configFile: '{prometheus: {url: a}, alerts: {labels: {a: b}}}'": "booster.yaml sets alerts",
		"configFile: '{}'": "needs prometheus.url",
		"rules: {files: {alerts: 'kind: PrometheusRule'}}":                                  "is not a Prometheus rule file",
		"config: {alerts: {runbook_url: docs/runbook.md}}":                                  "runbook_url",
		"config: {alerts: {page_url: 'https://me:password@page.example'}}":                  "page_url",
		"config: {alerts: {labels: {namespace: a}}}":                                        "namespace",
		"config: {alerts: {overrides: [{match: {pod: a}, labels: {a: b}}]}}":                "cannot match on pod",
		"config: {alerts: {overrides: [{match: {component: tap}, labels: {severity: a}}]}}": "keep others quiet",
		"exporter: {enable: true}":                                                          "enable",
		"monitors: {interval: 5m}":                                                          "interval",
	} {
		if said, err := render(t, "--values", temporary(t, "values.yaml", values)).CombinedOutput(); err == nil || !strings.Contains(string(said), want) {
			t.Errorf("%s: want an error with %q, got %v\n%.300s", values, want, err, said)
		}
	}
}

// everyValue turns on each branch of the templates.
const everyValue = `
imagePullSecrets: [{name: registry}]
labels: {release: monitoring}
config: ` + routing + `
reports:
  args: [--slack-at=09:00]
  nodeSelector: {pool: tools}
  tolerations: [{operator: Exists}]
  volumes: [{name: token, secret: {secretName: token}}]
  volumeMounts: [{name: token, mountPath: /token}]
dashboards: {namespace: default, annotations: {grafana_folder: LLM}}
exporter: {enabled: true, args: [--poll-interval=10s]}
monitors:
  engines:
    - {name: named, matchLabels: {app: a}, port: http}
    - {name: numbered, matchLabels: {app: b}, port: 8000, namespaces: [llm], podTargetLabels: [team]}
`

// checkRelease installs the chart with its defaults, upgrades it to every value, and removes it.
func checkRelease(t *testing.T, kubectl kubectlFunc) {
	const namespace = "--namespace=watch"
	run := func(args ...string) string {
		cmd := helm(t, append(args, namespace)...)
		cmd.Env = kubectl().Env
		return output(t, cmd)
	}
	installed := func() (kinds []string) {
		kinds = strings.Fields(output(t, kubectl("get", "configmaps,services,deployments,daemonsets,podmonitors,prometheusrules", "--all-namespaces",
			"--selector=app.kubernetes.io/managed-by=Helm", "--output=jsonpath={.items[*].kind}")))
		slices.Sort(kinds)
		return kinds
	}
	output(t, kubectl("create", "namespace", "watch"))
	output(t, kubectl("label", "namespace", "watch", "pod-security.kubernetes.io/warn=restricted"))
	values := "--values=" + temporary(t, "values.yaml", everyValue)
	run("lint", "--strict", chart, values)

	run("install", "llm", chart)
	defaults := append(slices.Repeat([]string{"ConfigMap"}, 5), "Deployment", "PodMonitor", "PrometheusRule", "PrometheusRule", "Service")
	if diff := cmp.Diff(defaults, installed()); diff != "" {
		t.Error(diff)
	}

	strictly := apply(kubectl, "--dry-run=server", "--filename=-", namespace)
	strictly.Stdin = strings.NewReader(run("template", "other", chart, values, "--set=dashboards.namespace=watch"))
	output(t, strictly)
	run("upgrade", "llm", chart, values)
	if got := installed(); len(got) != len(defaults)+4 {
		t.Errorf("the upgrade should add the exporter and three monitors, and left %q", got)
	}
	data := func(args ...string) map[string]string {
		var configMap struct{ Data map[string]string }
		check(t, json.Unmarshal([]byte(output(t, kubectl(append([]string{"get", "configmap", "--output=json"}, args...)...))), &configMap))
		return configMap.Data
	}
	if cfg, err := config.Parse([]byte(data("llm-gpu-booster-reports", namespace)["booster.yaml"])); err != nil || len(cfg.Alerts.Overrides) != 4 {
		t.Errorf("the service would read %+v (%v)", cfg, err)
	}
	const overview = "gpu-booster-overview.json"
	if data("llm-gpu-booster-overview-dashboard")[overview] != string(read(t, chart+"/files/dashboards/"+overview)) {
		t.Error("the overview was changed on its way")
	}

	run("uninstall", "llm")
	if left := installed(); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
