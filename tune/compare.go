package tune

import (
	"gpubooster/internal/report"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/resultfile"
)

// compareAtEqualLoad sets the winner's last run against the starting point's, which had the same rate and fresh prompts.
func (r *Result) compareAtEqualLoad() error {
	before, after := r.Baseline, r.Best
	if after == before || before.Rate == 0 {
		return nil
	}
	a, err := resultfile.Load(before.Runs[len(before.Runs)-1])
	if err != nil {
		return err
	}
	b, err := resultfile.Load(after.Runs[len(after.Runs)-1])
	if err != nil {
		return err
	}
	// The number of GPUs is one of the settings here, and no part of the scenario.
	b[0].Scenario.GPUs = a[0].Scenario.GPUs
	r.AtEqualLoad, err = compare.Runs(a, b)
	return err
}

func (r *Result) comparison() (sections []report.Section) {
	if r.AtEqualLoad == nil {
		return nil
	}
	d := r.AtEqualLoad.Document()
	var detail report.Detail
	for _, s := range d.Sections {
		detail = append(detail, s.Blocks...)
	}
	blocks := []report.Block{report.Notes{"A is the starting point, and B has the tuned settings. " + d.Headline.Text}, detail}
	return []report.Section{{Title: "Both at " + perSecond(r.Baseline.Rate), Blocks: blocks}}
}
