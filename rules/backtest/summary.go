package backtest

import (
	"fmt"
	"strings"

	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
)

// mostSummarized is how many firings a summary lists.
const mostSummarized = 20

// Summary returns a few lines of text with the first firings and the warnings.
func (res *Result) Summary(scheme deployment.Scheme) []string {
	lines := []string{"Backtest: no alert would have fired in this range."}
	if len(res.Firings) > 0 {
		lines[0] = "Backtest: " + report.Plural(len(res.Firings), "alert") + " would have fired in this range (UTC)."
	}
	for _, f := range res.Firings[:min(len(res.Firings), mostSummarized)] {
		what := strings.TrimSpace(fmt.Sprintf("%s (%s) %s", f.Alert, f.Labels["severity"], f.Labels["sla"]))
		if id := scheme.Of(f.Labels); id.Model != "" {
			what += " for " + id.String()
		}
		lines = append(lines, fmt.Sprintf("  %s, %s: %s", report.Time(f.Start), report.Duration(f.End.Sub(f.Start)), what))
	}
	if more := len(res.Firings) - mostSummarized; more > 0 {
		lines = append(lines, fmt.Sprintf(`  and %d more, which "booster-analyze backtest" lists`, more))
	}
	return append(lines, res.Warnings...)
}
