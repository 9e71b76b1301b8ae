//go:build peers

package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gpubooster/internal/report/reporttest"
)

// sweep returns the results of six set-ups at 25 loads each. From 14 streams on, every one misses the target on first tokens.
func sweep() string {
	var rows []string
	for setUp := range 6 {
		for streams := 1; streams <= 25; streams++ {
			tpot := (0.008 + 0.0006*float64(streams)) * (1 + 0.1*float64(setUp))
			rows = append(rows, fmt.Sprintf(`{"model": "m", "hw": "gpu%d", "framework": "vllm", "precision": "fp8", "tp": 1, "conc": %d, "isl": 1024, "osl": 1024,
				"tput_per_gpu": %g, "output_tput_per_gpu": %g, "median_tpot": %g, "p95_itl": %g, "p95_ttft": %g}`,
				setUp, streams, 2*float64(streams)/tpot, float64(streams)/tpot, tpot, tpot, 0.015*float64(streams)))
		}
	}
	return "[" + strings.Join(rows, ",") + "]"
}

func TestPeerChromiumFindsTheBestOf150Runs(t *testing.T) {
	dir := t.TempDir()
	results := filepath.Join(dir, "rows.json")
	if err := os.WriteFile(results, []byte(sweep()), 0o600); err != nil {
		t.Fatal(err)
	}
	mustReport(t, results, "--out-dir", dir)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)

	page := reporttest.Open(t)
	page.Show(reporttest.Narrow)
	reporttest.Run(page, chromedp.Navigate(server.URL+"/"+reportName+".html"))
	if headline := page.Texts("h1")[0]; !strings.Contains(strings.ToLower(headline), "gpu0") || !strings.Contains(headline, "c13") {
		t.Errorf("the headline is %q", headline)
	}
	if screens := reporttest.Run(page, chromedp.Evaluate[float64]("document.documentElement.scrollHeight / innerHeight")); screens > 10 {
		t.Errorf("a phone shows the page in %.0f screens", screens)
	}
	page.CheckLayout("", reporttest.Narrow, reporttest.NarrowLight, reporttest.Paper, reporttest.WideDark, reporttest.Wide)

	const lastChartFillsItsRow = `[...document.querySelectorAll('.blocks > figure:last-of-type')].every(f =>
		f.getBoundingClientRect().right > f.parentNode.getBoundingClientRect().right - 1)`
	if !reporttest.Run(page, chromedp.Evaluate[bool](lastChartFillsItsRow)) {
		t.Error("a chart leaves half of the page empty")
	}

	typeInto := func(selector, keys string) {
		reporttest.Run(page, chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).focus()", selector)))
		reporttest.Run(page, chromedp.KeyEvent(keys))
	}
	typeInto("#s-throughput [type=search]", "gpu3")
	typeInto("#s-throughput th:last-child button", kb.Enter)
	if shown := page.Texts("#s-throughput tbody tr:not([hidden])"); len(shown) != 25 {
		t.Errorf("%d runs pass the filter", len(shown))
	}
	typeInto(".drawing[tabindex]", kb.ArrowRight)
	page.Await(`/gpu\d/i.test(document.querySelector('.tip')?.textContent)`)

	if messages, _ := page.Record(server.URL + "/rows.json"); len(messages) > 0 {
		t.Errorf("console: %q", messages)
	}
}
