//go:build peers

package report_test

import (
	"slices"
	"strings"
	"testing"

	"gpubooster/internal/report/reporttest"
)

func TestPeerChromiumShowsAwkwardNames(t *testing.T) {
	d := everything(strings.Repeat("meta-llama/Llama-3.1-", 4))
	for _, name := range awkwardNames {
		d.Sections = append(d.Sections, everything(name).Sections...)
	}
	page := reporttest.Check(t, d)
	for _, selector := range []string{"h2", "td", "svg text"} {
		for _, name := range awkwardNames {
			if !slices.Contains(page.Texts(selector), name) {
				t.Errorf("no %s reads %s", selector, name)
			}
		}
	}
}
