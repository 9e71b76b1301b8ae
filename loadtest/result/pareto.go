package result

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
)

// A comparison holds runs that did the same work, and so can share a chart.
type comparison struct {
	first *Run
	// setups are the points of each kind of server, from the fastest for a user.
	setups groups[string, *point]
	count  int
}

type point struct {
	run                 *Run
	perUser, throughput float64
	onFront             bool
}

// compare groups the runs that can be compared, and finds each setup's Pareto front.
func compare(runs []*Run) (all []*comparison, onFront map[*Run]*bool) {
	for _, r := range runs {
		perUser, throughput := r.Interactivity(), cmp.Or(r.PerGPU.Total, r.TotalRate)
		if perUser == nil || throughput == nil {
			continue
		}
		i := slices.IndexFunc(all, func(c *comparison) bool { return isSameWork(c.first, r) })
		if i < 0 {
			i, all = len(all), append(all, &comparison{first: r})
		}
		all[i].setups.add(r.setup(), &point{run: r, perUser: *perUser, throughput: *throughput})
		all[i].count++
	}
	all, onFront = slices.DeleteFunc(all, func(c *comparison) bool { return c.count < 2 }), map[*Run]*bool{}
	for _, c := range all {
		for _, points := range c.setups.members {
			slices.SortStableFunc(points, func(a, b *point) int {
				return cmp.Or(cmp.Compare(b.perUser, a.perUser), cmp.Compare(b.throughput, a.throughput))
			})
			var best *point
			for _, p := range points {
				if best == nil || p.throughput > best.throughput || p.throughput == best.throughput && p.perUser == best.perUser {
					best, p.onFront = p, true
				}
				onFront[p.run] = &p.onFront
			}
		}
	}
	return all, onFront
}

// lengthTolerance is how far apart two mean lengths may be in the same work.
const lengthTolerance = 0.15

func isSameWork(a, b *Run) bool {
	s, t := a.Scenario, b.Scenario
	isNear := func(m, n int) bool {
		return m == n || (s.LengthsMeasured || t.LengthsMeasured) && math.Abs(float64(m-n)) <= lengthTolerance*float64(max(m, n))
	}
	return s.family() == t.family() && s.Engine.Precision == t.Engine.Precision && (a.PerGPU.Total == nil) == (b.PerGPU.Total == nil) &&
		s.hasSameContent(t) && isNear(s.InputTokens, t.InputTokens) && isNear(s.OutputTokens, t.OutputTokens)
}

func (s Scenario) family() string { return cmp.Or(s.Engine.Family, s.Model) }

// setup names a kind of server. Its front runs over loads and numbers of GPUs.
func (r *Run) setup() string {
	s := r.Scenario
	words := []string{s.GPU, s.Engine.Framework, s.Routing}
	if r.Tool == Tool && r.Label != s.Routing {
		words = append(words, r.Label)
	}
	if s.IsDisaggregated() {
		words = append(words, "disaggregated")
	}
	return cmp.Or(strings.Join(strings.Fields(strings.Join(words, " ")), " "), "Runs")
}

// shortModel shortens the path of a model's folder, or of its snapshot in a
// Hugging Face cache, to the part that names it.
func shortModel(model string) string {
	if !strings.HasPrefix(model, "/") {
		return model
	}
	folder, _, _ := strings.Cut(model, "/snapshots/")
	return strings.TrimPrefix(path.Base(folder), "models--")
}

func (s Scenario) load() string {
	switch {
	case s.Rate > 0:
		return fmt.Sprintf("r%.4g", s.Rate)
	case s.Concurrency > 0:
		return fmt.Sprintf("c%d", s.Concurrency)
	default:
		return ""
	}
}
