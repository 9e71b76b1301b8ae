//go:build peers

package backtest_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

func TestPeerStoresAgreeWithTheRulesManager(t *testing.T) {
	samples, span := troubledFleet(7, true), spanOf(2*time.Hour, historyLength-10*time.Minute)
	blocks, want := blocksOf(t, samples), lines(evaluateForReal(t, samples, span))
	for _, store := range peertest.Stores() {
		t.Run(store.Name, func(t *testing.T) {
			url := store.Start(t, blocks)
			wantFirings(t, run(t, url, semanticsText(), span), want...)
			// This range starts before the history, as does its warm-up.
			early := spanOf(-time.Hour, time.Hour)
			wantFirings(t, run(t, url, semanticsText(), early), lines(evaluateForReal(t, samples, early))...)
			t.Logf("%d firings", len(want))
		})
	}
}

// TestPeerPromtoolAgrees has promtool check each alert at each minute against the backtest.
func TestPeerPromtoolAgrees(t *testing.T) {
	// Promtool runs all groups at one interval and stops at a failed evaluation.
	rules := regexp.MustCompile(`(?m)^.*(interval:|limit:|SometimesFails).*\n`).ReplaceAllString(semanticsText(), "")
	const from, to = 2 * time.Hour, 4 * time.Hour
	samples := troubledFleet(8, false)
	result := run(t, serve(t, samples), rules, spanOf(from, to))

	var test strings.Builder
	fmt.Fprintf(&test, "rule_files: [rules.yml]\ngroup_eval_order: [%s]\ntests:\n- interval: %s\n  input_series:\n", strings.Join(groupOrder, ", "), scrapeInterval)
	values := map[string][]string{}
	for _, s := range samples {
		series, text := s.labels.String(), fmt.Sprint(s.value)
		if values[series] == nil {
			values[series] = slices.Repeat([]string{"_"}, int(historyLength/scrapeInterval))
		}
		if math.IsNaN(s.value) {
			text = "stale"
		}
		values[series][s.at.Sub(epoch)/scrapeInterval] = text
	}
	for _, series := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&test, "  - {series: '%s', values: %s}\n", series, strings.Join(values[series], " "))
	}
	test.WriteString("  alert_rule_test:\n")
	for at := from; at < to; at += time.Minute {
		for _, total := range result.Totals {
			fmt.Fprintf(&test, "  - eval_time: %s\n    alertname: %s\n    exp_alerts:\n", at, total.Alert)
			for _, f := range result.Firings {
				if now := epoch.Add(at); f.Alert == total.Alert && !f.Start.After(now) && f.End.After(now) {
					fmt.Fprintf(&test, "    - exp_labels: %s\n", strings.ReplaceAll(f.Labels.String(), "=", ": "))
				}
			}
		}
	}

	dir := t.TempDir()
	for name, text := range map[string]string{"rules.yml": rules, "test.yml": test.String()} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	said, err := exec.CommandContext(t.Context(), peertest.Program(t, "bin/promtool"), "test", "rules", filepath.Join(dir, "test.yml")).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%.4000s", err, said)
	}
	t.Logf("%d firings", len(result.Firings))
}
