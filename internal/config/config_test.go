package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/slo"
)

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "booster.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func describe(objectives []slo.Objective) string {
	var parts []string
	for _, o := range objectives {
		parts = append(parts, fmt.Sprint(o.Name(), o.Comparison, o.Target))
	}
	return strings.Join(parts, " ")
}

func TestObjectivesChangeGoAndCome(t *testing.T) {
	const text = `---
objectives:
  throughput: 1,500
  ttft_p95: 250ms
  gpu_utilization: off
  gpu_memory_ratio: false
  error_ratio: 0.07%
  ttft_p99.9: 2
  running_requests: {max: 64}
models:
  small: &small
    objectives: {throughput: off, itl_p95: 0.025}
  tiny:
    <<: *small
`
	for name, saved := range map[string]string{"plain": text, "from Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		c, err := load(t, saved)
		if err != nil {
			t.Fatal(name, err)
		}
		const first, rest = "error_ratio<=0.0007 ttft_p95<=0.25 ", " ttft_p99.9<=2 running_requests<=64"
		if got, want := describe(c.ForLoadTest("other")), first+"itl_p95<=0.05 throughput>=1500"+rest; got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
		if got, want := describe(c.ForLoadTest("tiny")), first+"itl_p95<=0.025"+rest; got != want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, want)
		}
	}
}

func TestFaultsGiveLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"objextives:\n  ttft_p95: 1s":                         `:1: unknown key "objextives"; did you mean "objectives"?`,
		"objectives:\n  TTFT_P95: 1s":                         `:2: unknown objective "TTFT_P95"; did you mean "ttft_p95"?`,
		"objectives:\n  ttft: 1s":                             `:2: unknown objective "ttft"; add a statistic`,
		"objectives:\n  ttft_p999: 1s":                        `did you mean "ttft_p99.9"?`,
		"objectives:\n  ttft_p95: 200":                        `:2: ttft_p95: 200 needs a unit; write 200ms or 200s`,
		"objectives:\n  ttft_p95: 0,2":                        `write decimals with a point`,
		"objectives:\n\n  cache_hit_ratio: 50":                `:3: cache_hit_ratio: a ratio is at most 1; did you mean 50%?`,
		"objectives:\n  cache_hit_ratio: NaN%":                `not a percentage`,
		"objectives:\n  throughput: 20.000":                   `write 20000 or 20`,
		"objectives:\n  throughput: >= 200":                   `{min: 5}`,
		"objectives:\n  throughput: -1":                       `cannot be negative`,
		"objectives:\n  throughput: .inf":                     `not a number`,
		"objectives:\n  throughput:":                          `:2: throughput needs a target`,
		"objectives:\n  running_requests: 5":                  `write {min: 5} or {max: 5}`,
		"objectives:\n  throughput: {min: 1, max: 2}":         `either min or max`,
		"objectives:\n  ttft_p95: 1s\n  ttft_p95_seconds: 2s": `:3: "ttft_p95_seconds" is already set on line 2`,
		"objectives:\n  ttft_p95: 1s\n  ttft_p95: 2s":         `:3: "ttft_p95" is already set on line 2`,
		"objectives:\n  - ttft_p95":                           `:2: expected "key: value" lines`,
		"objectives:\n\tttft_p95: 1s":                         `indent with spaces`,
		"gpus: {reserved_memory: 95}":                         `did you mean 95%`,
		"gpus: {reserved_memory: 0}":                          `above 0`,
		"gpus: {}\n---\nobjectives: {}":                       `second YAML document`,
		"models:\n  m:\n    ttft_p95: 1s":                     `:3: unknown key "ttft_p95"; the keys here are match, objectives, scales_to_zero`,
		"prometheus:\n  basic_auth:\n    pasword: x":          `:3: unknown key "pasword"; did you mean "password"?`,
		"prometheus:\n  follow_redirects: hunter2":            `:2: expected true or false`,
		"prometheus:\n  selector: {a: b}":                     `:2: expected text`,
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "booster.yaml:") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestCredentialFilesAreBesideTheFile(t *testing.T) {
	c, err := load(t, "prometheus:\n  url: https://p\n  authorization: {credentials_file: token}\n  http_headers:\n    X-Team: {values: [a]}")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := c.Prometheus.HTTP.Authorization.CredentialsFile, filepath.Join(filepath.Dir(c.Path), "token"); got != want || c.Prometheus.URL != "https://p" {
		t.Errorf("token at %s for %s, want %s", got, c.Prometheus.URL, want)
	}
}

func TestExampleHoldsTheDefaults(t *testing.T) {
	c, err := Load("../../booster.example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := describe(c.Objectives), describe(slo.Defaults()); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestEmptyFileIsTheDefaults(t *testing.T) {
	if c, err := load(t, "# nothing\n"); err != nil || !slices.Equal(c.Objectives, slo.Defaults()) {
		t.Errorf("got %v, %v", c, err)
	}
}

func TestOnlyAnAmountIsAPrice(t *testing.T) {
	for text, want := range map[string]Price{"2.50": 2.5, "0": 0, "-1": 0, "NaN": 0, "Inf": 0, "$2": 0, "2,50": 0} {
		var got Price
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %g, %v", text, got, err)
		}
	}
}

func TestABadProxyIsNotQuotedWithItsPassword(t *testing.T) {
	for name, text := range map[string]string{
		"a bad escape":  "prometheus:\n  proxy_url: http://me:hunter2%zz@proxy:3128\n",
		"a slash":       "prometheus:\n  proxy_url: http://me:hunter2/x@proxy:3128\n",
		"a bad port":    "prometheus:\n  proxy_url: http://me:hunter2@proxy:port\n",
		"under oauth2":  "prometheus:\n  oauth2: {client_id: a, token_url: b, proxy_url: 'http://me:hunter2%zz@proxy'}\n",
		"from an alias": "prometheus:\n  tenant: &proxy http://me:hunter2%zz@proxy\n  proxy_url: *proxy\n",
	} {
		_, err := load(t, text)
		if err == nil || !strings.Contains(err.Error(), "proxy_url is not a URL") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestANoBreakSpaceIsNamedBesideTheErrorThatItCauses(t *testing.T) {
	_, err := load(t, "preset:\u00a0saturated-8xh100\ndeployments:\n  pod_label: pod\n")
	if err == nil || !strings.Contains(err.Error(), "line 1 has a no-break space") {
		t.Errorf("got %v", err)
	}
}
