package diagnose

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

const idRestarts = "restarts"

// restarts finds engines that started again in place. That is a fault if one did
// so again and again, or if service suffered while it was away.
func restarts(s *scene) *lead {
	const (
		crashLoop = 3
		loopSpan  = 6 * time.Hour
	)
	var (
		names   []string
		away    []timespan.Span
		count   int
		looping bool
	)
	for _, r := range s.Group.Replicas {
		// The restart that ends an incident may come just after it.
		own := slices.DeleteFunc(slices.Clone(r.Restarts), func(at model.Time) bool { return at <= s.Span.From || at > s.Span.To.Add(longestPause) })
		for i, at := range own {
			around := timespan.Span{From: at.Add(-time.Minute), To: at}
			// Failed scrapes say when it left. Until then it served, and slowness has another cause.
			if j := slices.IndexFunc(r.Down, func(down timespan.Span) bool { return down.Clip(around).Duration() > 0 }); j >= 0 {
				around.From = r.Down[j].From
			}
			away = append(away, around)
			looping = looping || i+1 >= crashLoop && at.Sub(own[i+1-crashLoop]) <= loopSpan
		}
		if count += len(own); len(own) > 0 {
			names = append(names, r.Name)
		}
	}
	if count == 0 {
		return nil
	}
	spans := timespan.Join(away, 0)
	f := Finding{
		ID: idRestarts, Kind: Note, Title: "Engines restarted", Replicas: names,
		Evidence: report.Plural(count, "restart") + ", of " + report.List(names, mostListed) + ". Each loses the requests in flight, which no counter shows, and the GPU's cache.",
		Advice: "Read the end of the log before each, and look for an out-of-memory kill or a liveness probe that is too strict." +
			s.onVLLM("Keep VLLM_CACHE_ROOT on a volume, so that a start need not compile again."),
		Confirm: "The next report shows no restart that you did not ask for.",
	}
	l := newLead(f, s.during(spans))
	// Slowness that was there anyway is not the restart's.
	if len(s.slow.steps) > 0 && covers(spans, s.slow.spans) {
		l = s.blame(f, s.during(spans), slowness)
	}
	if l.held = spans; looping {
		l.Kind, l.Title, l.Harm = Fault, "An engine restarts again and again", l.Harm+latentHarm*float64(count)
	}
	if down := s.Group.Down.Inside(s.Span); down.Duration() >= deployment.ShortestOutage && covers(spans, down) {
		l.Kind, l.Harm = Fault, l.Harm+s.outageHarm(down.Duration())
	}
	return l
}
