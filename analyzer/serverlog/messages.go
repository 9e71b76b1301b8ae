package serverlog

import (
	"bytes"
	"errors"
	"slices"
)

// A reading is one periodic line. Its rates are means since the engine's last line, written or
// not, and the rest is of that moment.
type reading struct {
	at instant
	// engine is the data-parallel rank. A line that is for several engines at once has their number in engines.
	engine, engines int

	promptRate, outputRate     float64
	running, waiting, deferred float64
	kvUsage                    float64

	finished, preemptions    optional
	hitRate, externalHitRate optional
}

// An optional is a number that only some lines have.
type optional struct {
	value  float64
	isTold bool
}

func (r *reading) hasTokens() bool     { return r.promptRate+r.outputRate > 0 }
func (r *reading) holdsRequests() bool { return r.running+r.waiting > 0 }

var (
	errNotPeriodic = errors.New("not a periodic line")
	errGarbled     = errors.New("a periodic line is incomplete")
)

// parseReading reads what vllm/v1/metrics/loggers.py writes:
//
//	Engine 000: Avg prompt throughput: 302.2 tokens/s, …, Running: 1 reqs, Waiting: 0 reqs, GPU KV cache usage: 20.6%, …
func parseReading(message []byte) (reading, error) {
	const first, longestName = "Avg prompt throughput: ", len("1000 Engines Aggregated: ")
	start := bytes.Index(message[:min(len(message), longestName+len(first))], []byte(first))
	if start < 0 {
		return reading{}, errNotPeriodic
	}
	r := reading{engines: 1}
	if rank, isOfOne := bytes.CutPrefix(message, []byte("Engine ")); isOfOne {
		n, _ := leadingNumber(rank)
		r.engine = int(n)
	} else if n, isOfSeveral := leadingNumber(message); isOfSeveral {
		r.engines = max(1, int(n))
	}
	var kvUsage optional
	for field := range bytes.SplitSeq(message[start:], []byte(", ")) {
		name, text, _ := bytes.Cut(field, []byte(": "))
		n, isNumber := leadingNumber(text)
		share := optional{n / 100, isNumber && n <= 100 && bytes.IndexByte(text, '%') > 0}
		switch string(name) {
		case "Avg prompt throughput":
			r.promptRate = n
		case "Avg generation throughput":
			r.outputRate = n
		case "Running":
			r.running = n
		case "Waiting", "Pending":
			r.waiting = n
		case "Deferred":
			r.deferred = min(n, r.waiting)
		case "Finished":
			r.finished = optional{n, isNumber}
		case "Preemptions":
			r.preemptions = optional{n, isNumber}
		case "Prefix cache hit rate":
			r.hitRate = share
		case "External prefix cache hit rate":
			r.externalHitRate = share
		default:
			// The name begins with the kind of device. The V0 engine adds a second figure for its swap space.
			if !kvUsage.isTold && bytes.HasSuffix(name, []byte("KV cache usage")) {
				kvUsage = share
			}
		}
	}
	if r.kvUsage = kvUsage.value; !kvUsage.isTold || r.engine >= mostEngines || r.engines > mostEngines {
		return reading{}, errGarbled
	}
	return r, nil
}

const mostEngines = 4096

// leadingNumber reads the decimal number that text starts with, which may have commas between thousands.
func leadingNumber(text []byte) (n float64, ok bool) {
	const mostDigits = 15
	divisor, isFraction := 1.0, false
	for _, c := range text[:min(len(text), mostDigits)] {
		switch {
		case c >= '0' && c <= '9':
			n, ok = 10*n+float64(c-'0'), true
			if isFraction {
				divisor *= 10
			}
		case c == '.' && !isFraction:
			isFraction = true
		case c != ',':
			return n / divisor, ok
		}
	}
	return n / divisor, ok
}

// numberAfter reads the number that follows a label in message, or returns 0.
func numberAfter(message []byte, label string) float64 {
	_, text, _ := bytes.Cut(message, []byte(label))
	n, _ := leadingNumber(text)
	return n
}

// inferenceRoutes are the paths, besides those under /v1/ and /v2/, that catalog.HTTPRequests counts.
var inferenceRoutes = []string{"/rerank", "/score", "/pooling", "/classify", "/invocations"}

// inferenceStatus returns the status in a line such as
//
//	127.0.0.1:56032 - "POST /v1/chat/completions HTTP/1.1" 200 OK
//
// if the request was for inference, and 0 otherwise.
func inferenceStatus(message []byte) int {
	_, request, _ := bytes.Cut(message, []byte(`"`))
	request, isPost := bytes.CutPrefix(request, []byte("POST "))
	if !isPost {
		return 0
	}
	path, rest, _ := bytes.Cut(request, []byte(" "))
	path, _, _ = bytes.Cut(path, []byte("?"))
	isVersioned := bytes.HasPrefix(path, []byte("/v1/")) || bytes.HasPrefix(path, []byte("/v2/"))
	if !isVersioned && !slices.Contains(inferenceRoutes, string(path)) {
		return 0
	}
	_, reply, _ := bytes.Cut(rest, []byte(" "))
	status, _ := leadingNumber(reply)
	return int(status)
}

// isRejection reports whether a message ends the traceback of a request that a limit on the queue turned away.
func isRejection(message []byte) bool {
	return bytes.HasPrefix(message, []byte("vllm.exceptions.QueueOverflowError")) || bytes.HasPrefix(message, []byte("vllm.exceptions.MaxQueuedTokensError"))
}
