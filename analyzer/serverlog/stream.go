package serverlog

import (
	"time"

	"gpubooster/internal/figure"
	"gpubooster/internal/timespan"
)

const (
	// defaultInterval is that of VLLM_LOG_STATS_INTERVAL.
	defaultInterval = 10 * time.Second
	// longestDelay is how late a busy engine's line may be. After a longer gap, lines may have been lost.
	longestDelay = 5 * time.Minute
)

// A streamKey tells apart the periodic lines of one replica. In old releases each
// of several API servers writes its own share of an engine's tokens.
type streamKey struct{ apiServer, engine int }

// A stream turns the periodic lines of one engine into cells.
//
// vLLM takes a reading at every interval, and writes it unless both it and the one before
// have no tokens. So a line after one with tokens covers all the time between the two, and a
// line after one without covers one interval, before which the engine was still.
type stream struct {
	streamKey
	replica *replica
	// last is the latest line of this process, if its time is not zero.
	last reading
	// isWaking says that last follows a silence and is not yet counted, since the next line shows the interval.
	isWaking bool
	// beforeSilence is the line before that silence.
	beforeSilence reading
	// still holds the times in which the engine held requests and made no token.
	still timespan.Spans
}

func (s *stream) add(r reading) {
	if r.at <= s.last.at {
		return
	}
	gap := timespan.Span{From: s.last.at, To: r.at}
	isNext := s.last.hasTokens() && gap.Duration() <= s.replica.intervals.usual()+longestDelay
	if isNext {
		s.replica.intervals.observe(gap.Duration())
	}
	s.countWaking()
	if isNext {
		s.count(&r, gap, gap.Duration())
	} else {
		s.isWaking, s.beforeSilence = true, s.last
	}
	s.last = r
}

// countWaking counts a line that followed a silence, and that silence.
func (s *stream) countWaking() {
	if !s.isWaking {
		return
	}
	s.isWaking = false
	interval := s.replica.intervals.usual()
	span := timespan.Span{From: s.last.at.Add(-interval), To: s.last.at}
	if before := s.beforeSilence; before.at != 0 {
		span.From = max(span.From, before.at)
		s.countSilence(before, span.From)
	} else {
		span.From = s.replica.servesSince(span)
	}
	s.count(&s.last, span, interval)
}

// countSilence accounts for the time after a line in which no other was written.
func (s *stream) countSilence(last reading, until instant) {
	span := timespan.Span{From: last.at, To: until}
	switch {
	case span.Duration() == 0:
	case last.hasTokens():
		// The line that would have told of this time is missing, as at the end of a log.
		s.replica.untold = append(s.replica.untold, span)
	case last.holdsRequests():
		s.count(&reading{engines: last.engines, running: last.running, waiting: last.waiting, deferred: last.deferred, kvUsage: last.kvUsage}, span, 0)
	}
}

// count adds a line that stands for a span, and whose rates are means over a period.
func (s *stream) count(r *reading, span timespan.Span, period time.Duration) {
	if !r.hasTokens() && !r.holdsRequests() && r.finished.value == 0 {
		return
	}
	var c cell
	c.counters[outputTokens], c.counters[promptTokens] = r.outputRate*period.Seconds(), r.promptRate*period.Seconds()
	c.counters[requests] = r.finished.value
	if s.apiServer == 0 { // The others repeat its gauges.
		c.counters[preemptions] = r.preemptions.value
		set := func(gauge int, value float64) { c.setGauge(gauge, value, r.engines, span.Duration()) }
		engines := float64(r.engines)
		set(running, r.running/engines)
		set(waiting, r.waiting/engines)
		set(queued, (r.waiting-r.deferred)/engines)
		set(deferred, r.deferred/engines)
		set(kvUsage, r.kvUsage)
		if r.hitRate.isTold {
			set(hitRate, r.hitRate.value)
		}
		if r.externalHitRate.isTold {
			set(externalHitRate, r.externalHitRate.value)
		}
		if !r.hasTokens() && r.holdsRequests() {
			s.addStill(span)
		}
	}
	s.replica.cells.spread(span, &c)
}

// addStill extends the latest time without progress, or begins another. Only stalls are kept.
func (s *stream) addStill(span timespan.Span) {
	if len(s.still) > 0 {
		latest := &s.still[len(s.still)-1]
		if latest.To >= span.From {
			latest.To = span.To
			return
		}
		if latest.Duration() < figure.ShortestStall {
			*latest = span
			return
		}
	}
	s.still = append(s.still, span)
}

// end counts what is left when the process or its log ends.
func (s *stream) end(at instant) {
	s.countWaking()
	if s.last.at != 0 {
		s.countSilence(s.last, at)
	}
	s.last = reading{}
}

// intervals finds the most common time between two periodic lines.
type intervals struct {
	seen       map[time.Duration]int
	mostCommon time.Duration
}

func (i *intervals) observe(gap time.Duration) {
	if i.seen == nil {
		i.seen = map[time.Duration]int{}
	}
	gap = max(gap.Round(time.Second), time.Second)
	if i.seen[gap]++; i.seen[gap] > i.seen[i.mostCommon] {
		i.mostCommon = gap
	}
}

func (i *intervals) usual() time.Duration {
	if i.mostCommon == 0 {
		return defaultInterval
	}
	return i.mostCommon
}
