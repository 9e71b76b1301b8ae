//go:build bench

package view

import (
	"slices"
	"testing"
	"time"

	"gpubooster/internal/report"
)

func TestSpeedRenderers(t *testing.T) {
	r, dir := troubledFleet(640, "a", "b", "c", "d"), t.TempDir()
	measure := func(name string, render func() int) {
		var walls []time.Duration
		var size int
		for range 5 {
			start := time.Now()
			size = render()
			walls = append(walls, time.Since(start).Round(100*time.Microsecond))
		}
		t.Logf("%-9s best %v of %v (limit 300ms), %d kB", name, slices.Min(walls), walls, size/1000)
	}
	for _, format := range []report.Format{report.FormatText, report.FormatSlack, report.FormatMarkdown, report.FormatHTML, report.FormatJSON} {
		measure(string(format), func() int { return len(rendered(t, r, format)) })
	}
	start := time.Now()
	if _, err := r.Save(dir); err != nil {
		t.Fatal(err)
	}
	t.Logf("saving HTML, JSON and Markdown with its images: %v", time.Since(start).Round(time.Millisecond))
}
