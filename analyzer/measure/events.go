package measure

import (
	"time"

	"gpubooster/internal/timespan"
)

const (
	// A restart within this long of the last scrape is one that was watched.
	watchedRestart = 10 * time.Minute
	// No process that is scraped for the first time this long after its start is new.
	longestStartUp = time.Hour
	// fastestEngine is more output tokens per second than one replica can produce.
	fastestEngine = 100_000
)

// countsFromZero reports whether the counters that a new process shows at e grew
// just before e. If not, they hold a past of unknown length, which would be
// wrong in any one step, and they serve only as a baseline.
func (t *timeline) countsFromZero(e event) bool {
	switch {
	case e.previous != 0 && e.at.Sub(e.previous) <= watchedRestart:
		return true
	case e.previous == 0 && !e.awaited && !t.newcomer:
		return false // Monitoring began here, not the process.
	case e.started != 0 && e.at.Sub(e.started) > longestStartUp:
		return false
	case e.awaited && e.value <= fastestEngine*t.interval.Seconds():
		return true
	default:
		return e.value <= e.pace*max(2*time.Minute, 4*t.interval).Seconds()
	}
}

// presence sorts a target's time within span. scraped is that of one model.
func (t *timeline) presence(scraped timespan.Spans, span timespan.Span) Presence {
	scraped = timespan.Join(scraped, t.longestPause())
	if len(scraped) == 0 {
		return Presence{}
	}
	var p Presence
	for _, failing := range t.failing {
		// Only a failure next to a model's scrapes is that model's.
		if len(scraped.Inside(failing.Widen(t.longestPause()))) > 0 || len(t.scraped.Minus(scraped)) == 0 {
			p.Down = append(p.Down, failing)
		}
	}
	for _, e := range t.events {
		gap := timespan.Span{From: e.previous, To: e.at}
		if e.previous == 0 || e.restarted || !scraped.Covers(e.previous) || !scraped.Covers(e.at) {
			continue
		}
		p.Bridged = append(p.Bridged, gap)
		// An engine that kept up a quarter of its pace was not down; its scrapes were.
		if served := e.grown > 0 && e.grown >= e.pace*gap.Duration().Seconds()/4; !served {
			p.Bridged = p.Bridged.Minus(p.Down)
		}
	}
	// The last scrape stands for the end of the range. A stretch that began
	// inside the range moves with it, or it would be longer than its readings.
	if last := &scraped[len(scraped)-1]; span.To.Sub(last.To) <= t.longestPause() {
		if last.From > span.From && last.From < last.To {
			last.From += span.To - last.To
		}
		last.To = span.To
	}
	p.Scraped = scraped
	p = p.plus(Presence{})
	return Presence{p.Scraped.Inside(span), p.Bridged.Inside(span), p.Down.Inside(span)}
}
