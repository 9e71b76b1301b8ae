package gate

import (
	"slices"

	"gpubooster/internal/report"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

// chooseRuns returns the runs to judge. A folder keeps its older runs, and is often copied to make
// the baseline. Those runs would dilute a regression, and stand in for a test that never ran.
func (j *judge) chooseRuns(all []*result.Run) []*result.Run {
	inBaseline := map[string]bool{}
	for _, b := range j.opts.Baselines {
		inBaseline[b.Identity()] = true
	}
	isBaseline := func(r *result.Run) bool { return inBaseline[r.Identity()] }
	latest, earlier := compare.Latest(all)
	if j.opts.Repeats {
		latest = append(latest, slices.DeleteFunc(earlier, isBaseline)...)
	} else if earlier = slices.DeleteFunc(earlier, isBaseline); len(earlier) > 0 {
		j.warn("Only the latest invocation is judged, and not %s. Pass --repeats to judge them too.", report.List(sources(earlier), 3))
	}
	chosen := slices.DeleteFunc(slices.Clone(latest), isBaseline)
	isStale := slices.ContainsFunc(latest, func(r *result.Run) bool { return isBaseline(r) && !r.Invocation.IsZero() })
	if isStale || len(chosen) == 0 && len(all) > 0 {
		j.refuse("There is no new run: the latest ones are in the baseline too, and a run cannot be its own baseline. Run the load test again.")
		return nil
	}
	return chosen
}

// chooseBaselines returns the latest baselines of each scenario, or all if they are repeats.
func (j *judge) chooseBaselines() []*result.Run {
	if j.opts.Repeats {
		return slices.Concat(compare.GroupRepeats(j.opts.Baselines)...)
	}
	return compare.LatestOfEach(j.opts.Baselines)
}

// checkMissing refuses a test that lacks a level of its baseline: it may have ended on that level.
func (j *judge) checkMissing(runs []*result.Run) {
	var missing []*result.Run
	for _, b := range j.opts.Baselines {
		if !slices.ContainsFunc(runs, func(r *result.Run) bool { return compare.IsSameScenario(r, b) }) {
			missing = append(missing, b)
		}
	}
	count, names := report.Plural(len(missing), "baseline"), report.List(sources(missing), 3)
	switch {
	case len(missing) == 0:
	case j.opts.AllowMissing:
		j.warn("No run matches %s (--allow-missing): %s.", count, names)
	default:
		j.refuse("No run matches %s: %s. Run those levels too, or pass --allow-missing.", count, names)
	}
}

// checkOneServer refuses to take the two sides of an alternation for repeats of each other.
func (j *judge) checkOneServer(repeats []*result.Run) {
	first := repeats[0]
	for _, r := range repeats {
		if !r.Invocation.IsZero() && r.Invocation.Equal(first.Invocation) && !slices.Equal(r.Scenario.URLs, first.Scenario.URLs) && r.Label != first.Label {
			j.refuse("%s and %s are of two servers. Give the folder of one, and that of the other as --baseline.", first.Source(), r.Source())
			return
		}
	}
}
