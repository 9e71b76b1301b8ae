//go:build peers

package analyzer_test

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"gpubooster/analyzer/view"
	"gpubooster/internal/report/reporttest"
	"gpubooster/internal/sim"
)

var screenshot = flag.String("screenshot", "", "Save the top of the demo's report in this PNG file.")

func TestPeerChromiumShowsTheDemo(t *testing.T) {
	r, _ := playAndAnalyze(t, sim.DemoDay(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
	page := reporttest.Check(t, view.Report{Result: r}.Document())
	for _, want := range []string{"Actual against target", "Output tokens per second", "Prompt tokens served from each cache tier", "Utilization of each GPU"} {
		if !slices.Contains(page.Texts("figcaption"), want) {
			t.Errorf("no chart is called %q", want)
		}
	}
	if *screenshot != "" {
		if err := os.WriteFile(*screenshot, page.Screenshot(1120, 1220), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
