package backtest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/promapi"
	"gpubooster/rules/backtest"
)

func serve(t *testing.T, samples []sample) string {
	return embeddedtest.ServeDir(t, blocksOf(t, samples))
}

// every returns the samples of a series that has one value from one time up to another.
func every(from, to time.Duration, v float64, pairs ...string) (all []sample) {
	for at := from; at < to; at += scrapeInterval {
		all = append(all, sample{labels.FromStrings(append([]string{"__name__"}, pairs...)...), epoch.Add(at), v})
	}
	return all
}

func oneGroup(rules ...string) string {
	return "groups: [{name: g, rules: [" + strings.Join(rules, ", ") + "]}]"
}

func wantFirings(t *testing.T, result *backtest.Result, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, lines(result.Firings)); diff != "" {
		t.Errorf("firings (-want +got):\n%s", diff)
	}
}

func TestAgreesWithTheRulesManager(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			samples := troubledFleet(seed, true)
			span := spanOf(2*time.Hour+time.Duration(seed)*7*time.Minute, historyLength-10*time.Minute)
			result := run(t, serve(t, samples), semanticsText(), span)
			wantFirings(t, result, lines(evaluateForReal(t, samples, span))...)
			for _, total := range result.Totals {
				if total.Firings == 0 || len(total.Missing) > 0 {
					t.Errorf("the history does not exercise %+v", total)
				}
			}
		})
	}
}

func TestIgnoresTheServersCopies(t *testing.T) {
	server := serve(t, slices.Concat(
		every(0, time.Hour, 1, "x"),
		every(0, time.Hour, 9, "job:x", "old", "yes"),
		every(0, time.Hour, 1, "ALERTS", "alertname", "Old", "alertstate", "firing"),
		every(20*time.Minute, 30*time.Minute, 9, "other:x"),
	))
	wantFirings(t, run(t, server, oneGroup(
		`{record: "job:x", expr: x}`,
		`{alert: Copy, expr: "job:x > 1"}`,
		`{alert: Alerts, expr: "ALERTS{alertname='Old'}"}`,
		`{alert: Pattern, expr: "{__name__=~'.*:x'} > 1"}`,
	), spanOf(10*time.Minute, 50*time.Minute)), "Pattern{} 20m0s 30m0s false false")
}

func TestMarksFiringsBeyondTheRange(t *testing.T) {
	server := serve(t, slices.Concat(every(0, 9*time.Hour, 1, "x", "n", "1"), every(0, 8*time.Hour, 1, "x", "n", "2")))
	result := run(t, server, oneGroup(`{alert: A, expr: x, for: 6h}`), spanOf(7*time.Hour, 8*time.Hour+30*time.Minute))
	wantFirings(t, result, `A{n="1"} 7h0m0s 8h30m0s true true`, `A{n="2"} 7h0m0s 8h0m0s true false`)
	if diff := cmp.Diff([]backtest.Total{{Alert: "A", Firings: 2, Seconds: 5400}}, result.Totals); diff != "" {
		t.Error(diff)
	}
}

// Prometheus writes no stale marker for a sample that brings its own time.
func TestIrregularSeriesLastForTheLookback(t *testing.T) {
	samples := every(0, time.Hour, 1, "up", "job", "j", "instance", "i")
	for _, second := range []int{601, 613, 632, 643, 760} {
		samples = append(samples, sample{labels.FromStrings("__name__", "x", "job", "j", "instance", "i"), epoch.Add(time.Duration(second) * time.Second), 1})
	}
	wantFirings(t, run(t, serve(t, samples), oneGroup(`{alert: A, expr: sum(x)}`), spanOf(0, time.Hour)), "A{} 11m0s 18m0s false false")
}

func TestNothingIsAbsentBeforeTheFirstScrape(t *testing.T) {
	server := serve(t, slices.Concat(every(30*time.Hour+time.Second, 31*time.Hour, 1, "up"), every(30*time.Hour+time.Second, 30*time.Hour+20*time.Minute, 1, "x")))
	result := run(t, server, oneGroup(`{alert: A, expr: absent(x)}`), spanOf(0, 31*time.Hour))
	wantFirings(t, result, "A{} 30h21m0s 31h0m0s false true")
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "first scrape is at 2026-03-02 06:00") {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestSaysWhyAnAlertCannotFire(t *testing.T) {
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(serve(t, slices.Concat(every(0, time.Hour, 1, "x", "n", "1"), every(0, time.Hour, 1, "x", "n", "2"))))))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.RawQuery, "unneeded") {
			t.Errorf("asked for %s", r.URL)
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()
	result := run(t, server.URL, oneGroup(
		`{record: r, expr: "rate(typo[5m])"}`,
		`{record: unread, expr: unneeded}`,
		`{alert: Blind, expr: "r > 0 and x and x{n='3'}"}`,
		`{alert: Fails, expr: x, labels: {n: same}}`,
	), spanOf(10*time.Minute, 20*time.Minute))
	if diff := cmp.Diff([]backtest.Total{{Alert: "Blind", Missing: []string{"typo", `x{n="3"}`}}, {Alert: "Fails"}}, result.Totals); diff != "" {
		t.Error(diff)
	}
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], "Fails failed in") || !strings.Contains(result.Warnings[0], "same labelset") {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestTemplatesMayQuery(t *testing.T) {
	server := serve(t, slices.Concat(every(0, time.Hour, 1, "x"), every(0, time.Hour, 1, "owner", "team", "blue")))
	wantFirings(t, run(t, server, oneGroup(`{alert: A, expr: x, labels: {team: '{{ query "owner" | first | label "team" }}'}}`), spanOf(10*time.Minute, 20*time.Minute)),
		`A{team="blue"} 10m0s 20m0s true true`)
}

func TestRunRefuses(t *testing.T) {
	client := must(promapi.NewClient(serve(t, every(0, time.Minute, 1, "x")), "", promconfig.DefaultHTTPClientConfig))
	for want, rules := range map[string]string{
		"no alert to replay":      oneGroup(`{record: r, expr: x}`),
		"over 400d before":        oneGroup(`{alert: A, expr: "rate(x[2y])"}`),
		"over 5 million times":    "groups: [{name: g, interval: 1ms, rules: [{alert: A, expr: x}]}]",
		"reads history from over": oneGroup(`{alert: A, expr: "x @ 0"}`),
	} {
		if _, err := backtest.Run(t.Context(), client, must(backtest.Load("f", []byte(rules))), spanOf(0, 24*time.Hour)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
