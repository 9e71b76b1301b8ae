package serverlog

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/hashicorp/go-version"

	"gpubooster/internal/timespan"
)

// A phase is where a replica's process is in its life.
type phase int

const (
	unseen phase = iota
	starting
	serving
	crashed
)

// A replica follows the lines of one pod, container, host or file.
type replica struct {
	name, model string
	calendar    calendar
	// clock is the latest time that a line had.
	clock instant
	// isRepeating says that the log has gone back in time, and repeated counts the lines left out for that.
	isRepeating bool
	repeated    int

	phase phase
	// since is when the phase began.
	since instant
	// isStopping says that the process was told to end, so that errors from now on are no crash.
	isStopping bool
	// downSince is when it last ceased to serve, or zero while it serves and before it first did.
	downSince instant
	up, down  []timespan.Span
	// untold holds the parts of up for which periodic lines are missing.
	untold   []timespan.Span
	restarts []instant
	failures []failure
	// endsHolding counts the requests in engines whose last line had no tokens.
	endsHolding int

	release  *version.Version
	launches []*launch
	// hasSeveralAPIServers says that vLLM turned its periodic lines off for that reason.
	hasSeveralAPIServers bool

	streams   map[streamKey]*stream
	engines   int
	intervals intervals
	cells     *row
	// tells says which counters the log has. The others are absent, not zero.
	tells [counterCount]bool
	// replies, errors and refusals count the access lines since the last line with a time: all, 5xx and 503.
	replies, errors, refusals float64
}

// A failure is a crash, or a start that did not succeed.
type failure struct {
	at         instant
	wasServing bool
	// message is vLLM's line, and exception the last line of the traceback that follows it.
	message, exception string
}

// repeats reports whether a line of that time was read before. Processes that share a log write slightly out of order.
func (r *replica) repeats(at instant) bool {
	if at > r.clock {
		r.isRepeating = false
	} else if at != 0 && len(r.streams) > 0 && r.clock.Sub(at) > time.Minute {
		r.isRepeating = true
	}
	if r.isRepeating {
		r.repeated++
	}
	return r.isRepeating
}

// advance moves the clock to a line's time, which may be zero. It returns false for a line that must be left out.
func (r *replica) advance(at instant) bool {
	if r.repeats(at) {
		return false
	}
	if at != 0 {
		r.clock = max(r.clock, at)
		r.countReplies()
	}
	return true
}

// countReplies gives the access lines that have no time that of the clock.
func (r *replica) countReplies() {
	if r.replies == 0 || r.clock == 0 {
		return
	}
	if r.phase == unseen {
		r.serve(r.clock)
	}
	r.cells.count(r.clock, httpRequests, r.replies)
	r.cells.count(r.clock, httpErrors, r.errors)
	r.cells.count(r.clock, rejections, r.refusals)
	r.replies, r.errors, r.refusals = 0, 0, 0
}

func (r *replica) addReading(apiServer int, reading reading) {
	// The API server outlives a crashed engine by a few lines, but only one that lives makes tokens later.
	if r.phase == crashed && (!reading.hasTokens() || reading.at.Sub(r.since) <= 2*r.intervals.usual()) {
		return
	}
	if r.phase == unseen {
		r.serve(reading.at) // servesSince moves this back once the interval is known.
	} else if r.phase != serving {
		r.serve(max(r.since, reading.at.Add(-r.intervals.usual())))
	}
	key := streamKey{apiServer, reading.engine}
	s := r.streams[key]
	if s == nil {
		s = &stream{streamKey: key, replica: r}
		r.streams[key] = s
	}
	s.add(reading)
	r.engines = max(r.engines, reading.engines)
	r.tells[requests] = r.tells[requests] || reading.finished.isTold
	// Releases that log no finished requests leave out preemptions that did happen.
	r.tells[preemptions] = r.tells[preemptions] || reading.finished.isTold || reading.preemptions.isTold
}

// servesSince returns the start of the part of an engine's first interval in which the replica
// served. A log that begins in the middle of a run shows that it served throughout.
func (r *replica) servesSince(interval timespan.Span) instant {
	if len(r.launches) == 0 && len(r.up) == 0 {
		r.since = min(r.since, interval.From)
	}
	return min(max(r.since, interval.From), interval.To-1)
}

// notice reads any line but a periodic one and that of the arguments.
func (r *replica) notice(l *line) {
	startsWith := func(text string) bool { return bytes.HasPrefix(l.message, []byte(text)) }
	isWebServer := l.date.month == 0
	switch {
	case l.isError, startsWith("[shutdown] MPClient: engine core exited unexpectedly"):
		r.noticeError(l.message)
	case startsWith("Application startup complete"):
		if r.isLaunching() {
			r.serve(r.clock)
		}
	case startsWith("Shutting down FastAPI"), startsWith("[shutdown]"), isWebServer && startsWith("Shutting down"):
		r.isStopping = true
	case isWebServer:
		if status := inferenceStatus(l.message); status != 0 {
			r.addReply(status, l.stamp != 0)
		}
	case startsWith("SpecDecoding metrics: "):
		r.cells.count(r.clock, draftTokens, numberAfter(l.message, " Drafted: "))
		r.cells.count(r.clock, acceptedTokens, numberAfter(l.message, " Accepted: "))
		r.tells[draftTokens], r.tells[acceptedTokens] = true, true
	case startsWith("AsyncLLM created with api_server_count more than 1"):
		r.hasSeveralAPIServers = true
	default:
		r.noticeSettings(l.message)
	}
}

func (r *replica) addReply(status int, hasTime bool) {
	r.tells[httpRequests], r.tells[httpErrors] = true, true
	if r.replies++; status >= 500 {
		r.errors++
	}
	if status == http.StatusServiceUnavailable {
		r.refusals++ // They are shown only if the log shows a limit on the queue.
	}
	if hasTime {
		r.countReplies()
	}
}

// isLaunching reports whether a process has started and does not serve yet. After a
// start that failed, another process that shares the log may still succeed.
func (r *replica) isLaunching() bool {
	hasFailedToStart := r.phase == crashed && !r.failures[len(r.failures)-1].wasServing
	return r.phase == starting || hasFailedToStart && len(r.launches) > 0
}

// noticeSettings reads the lines of a start. The release stands just before the arguments.
func (r *replica) noticeSettings(message []byte) {
	r.release = cmp.Or(releaseOf(message), r.release)
	if r.isLaunching() {
		latest := r.launches[len(r.launches)-1]
		latest.release = r.release
		latest.learn(message)
		r.model = latest.model
	}
}

var (
	failureLine = regexp.MustCompile(`^(EngineCore (encountered a fatal error|hit an exception|failed to start)|WorkerProc failed to start|` +
		`AsyncLLM output_handler failed|(Worker proc|Engine core proc|RayWorkerProc) .*died unexpectedly|.*engine core exited unexpectedly)`)
	exceptionLine = regexp.MustCompile(`^[\w.]*(Error|Exception)(: |$)`)
)

func (r *replica) noticeError(message []byte) {
	switch {
	case isRejection(message):
		// A request that meets the limit after its stream began has status 200, and this in a traceback.
		r.cells.count(r.clock, rejections, 1)
		r.tells[rejections] = true
	case r.phase == crashed:
		// An EngineDeadError says only that there was another error.
		isCause := exceptionLine.Match(message) && !bytes.Contains(message, []byte("EngineDeadError"))
		if latest := &r.failures[len(r.failures)-1]; latest.exception == "" && isCause {
			latest.exception = fitToShow(string(message))
		}
	case !r.isStopping && r.clock != 0 && failureLine.Match(message):
		isOfStart := bytes.Contains(message, []byte("failed to start"))
		if isOfStart && r.phase == serving {
			return // That is another process, which shares the log.
		}
		wasServing := r.phase != starting && !isOfStart
		r.failures = append(r.failures, failure{at: r.clock, wasServing: wasServing, message: fitToShow(string(message))})
		if r.stop(); wasServing {
			r.downSince = r.clock
		}
		r.phase, r.since = crashed, r.clock
	}
}

// start begins a process. If none crashed, nothing tells what happened since the last line of the one before.
func (r *replica) start(at instant, args arguments) {
	r.clock = max(r.clock, at)
	if len(r.up) > 0 {
		r.downSince = cmp.Or(r.downSince, r.clock)
		r.restarts = append(r.restarts, r.clock)
	}
	r.phase, r.since, r.isStopping, r.model = starting, r.clock, false, args.model
	if args.flags.Mentions("max-num-queued-reqs") || args.flags.Mentions("max-num-queued-tokens") {
		r.tells[rejections] = true
	}
	r.launches = append(r.launches, &launch{at: r.clock, arguments: args, release: r.release})
}

func (r *replica) serve(since instant) {
	if r.downSince != 0 {
		r.down = append(r.down, timespan.Span{From: r.downSince, To: since})
	}
	r.phase, r.since, r.downSince = serving, since, 0
}

// stop ends the time in which the process served, at its last line.
func (r *replica) stop() {
	r.countReplies()
	if r.phase != serving {
		return
	}
	r.endsHolding = 0
	for _, s := range r.streams {
		if !s.last.hasTokens() {
			r.endsHolding += int(s.last.running + s.last.waiting)
		}
		s.end(r.clock)
	}
	r.up, r.phase = append(r.up, timespan.Span{From: r.since, To: r.clock}), unseen
}

// finish ends the log. A replica that is down then stays so for the second of its last line.
func (r *replica) finish() {
	r.stop()
	if r.downSince != 0 {
		r.down, r.downSince = append(r.down, timespan.Span{From: r.downSince, To: r.clock.Add(time.Second)}), 0
	}
}

// ranks returns the data-parallel ranks that wrote a line.
func (r *replica) ranks() (ranks []int) {
	for key := range r.streams {
		ranks = append(ranks, key.engine)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}
