package policies

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
)

type outcome uint8

const (
	succeeded outcome = iota
	failed
	cut
)

// A request is what is kept of a record. A time that is unknown is NaN, which
// makes every comparison false.
type request struct {
	id, session []byte
	// blocks has the ids of a successful request's blocks, blockIDBytes for each.
	blocks []byte
	// These are since 1970. decided is when a router placed it.
	dispatch, firstToken, finish, decided float64
	// In an open loop ttft and e2e run from the planned send, as a run's own do.
	// For a cut request these are what they had come to.
	ttft, tpot, e2e float64
	// number counts the run's requests from 0, in the order of the file.
	number, worker int32
	input, cached  int32
	outcome        outcome
}

const blockIDBytes = 8

// A run is one policy's part of a sweep.
type run struct {
	folder string
	// summary is empty unless the run is one of ours.
	summary *result.Run
	window  result.Window

	requests *spool
	// count is the number of requests, and blockIDs that of the ids in them.
	count, blockIDs, blockTokens int
	// reportsCached is false if no successful request says how much was cached.
	// Otherwise one that does not say had nothing cached, as vLLM then omits the count.
	reportsCached bool
	workers       int

	// logged has the prefills of each worker's steps. It is nil without usable logs.
	logged [][]span
	steps  int
	// preempted has the numbers of the requests that the logs say were.
	preempted map[int32]bool
	prefills  prefills

	skipped  skipped
	warnings []string
}

// skipped counts what was left out of a run's figures, or of some of them.
type skipped struct {
	Records int `json:"records"`
	Steps   int `json:"steps"`
	// NoWorker counts records that count in all but the figures of workers.
	NoWorker int `json:"records_without_worker"`
}

// badLines counts the lines that could not be used, and keeps the first reason.
type badLines struct {
	count int
	first error
}

func (b *badLines) add(err error) { b.count, b.first = b.count+1, cmp.Or(b.first, err) }

func (r *run) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *run) policy() string {
	name, _, _ := strings.Cut(filepath.ToSlash(r.folder), "/")
	if name != r.folder {
		return name
	}
	return cmp.Or(r.summary.Scenario.Routing, name)
}

// load describes what was sent. Only runs of one load can be ranked together.
func (r *run) load() string {
	s := r.summary.Scenario
	parts := []string{r.summary.Name, s.Model, s.Workload}
	if s.InputTokens > 0 {
		parts = append(parts, fmt.Sprintf("%d tokens in and %d out", s.InputTokens, s.OutputTokens))
	}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ", ")
}

// A recordReader adds records to a run.
type recordReader struct {
	*run
	workers    *workers
	decisions  map[string]decision
	anyDecided bool
	blocks     []byte // Scratch space.
	// ids is nil unless steps are to be joined.
	ids     requestIDs
	bad     badLines
	misfits int
	err     error
}

func (r *run) readRecords(path string, o Options, decisions map[string]decision, wantIDs bool) (ids requestIDs, err error) {
	reader := recordReader{run: r, decisions: decisions}
	if wantIDs {
		reader.ids = requestIDs{}
	}
	urls := r.summary.Scenario.URLs
	if len(o.WorkerURLs) > 0 {
		urls = o.WorkerURLs
	}
	if reader.workers, err = newWorkers(urls, o); err != nil {
		return nil, err
	}
	r.workers, r.blockTokens = reader.workers.count, cmp.Or(max(r.summary.Scenario.BlockTokens, 0), o.BlockTokens)
	unread, err := result.ReadRecords(path, result.SkipBadLines, reader.add)
	if err != nil {
		return nil, err
	}
	reader.bad = badLines{reader.bad.count + unread.Lines, cmp.Or(unread.First, reader.bad.first)}
	if reader.err != nil {
		return nil, fmt.Errorf("%s: %w", path, reader.err)
	}
	if r.count == 0 && reader.bad.count > 0 {
		// It is some other kind of file. A refusal says at which line.
		_, err := result.ReadRecords(path, result.RefuseBadLines, func(*result.Record) {})
		return nil, cmp.Or(err, fmt.Errorf("%s: %w", path, reader.bad.first))
	}
	r.skipped.Records = reader.bad.count
	reader.warnOfGaps()
	return reader.ids, r.requests.sort()
}

func (r *recordReader) warnOfGaps() {
	if r.count == 0 {
		r.warn("Its %s is empty.", result.RecordsFile)
	}
	if r.bad.count > 0 {
		r.warn("Skipped %s. One reason: %v.", report.Plural(r.bad.count, "record"), r.bad.first)
	}
	if n := r.skipped.NoWorker; n > 0 {
		r.warn("The figures of workers leave out %s sent to no known worker (%s). Check --workers and --base-port, or give --worker-url.",
			report.Plural(n, "record"), cmp.Or(r.workers.stranger, "no endpoint_url"))
	}
	if r.misfits > 0 {
		r.warn("The block ids of %s do not fit blocks of %d tokens, so reuse may be split wrongly. Check --block-tokens.", report.Plural(r.misfits, "record"), r.blockTokens)
	}
	if len(r.decisions) > 0 && !r.anyDecided {
		r.warn("No request_id in %s is that of a record.", routerFile)
	}
}

func check(c *result.Record) error {
	for _, seconds := range [...]*float64{c.TTFT, c.TPOT, c.Latency} {
		if seconds != nil && *seconds < 0 {
			return fmt.Errorf("request %.60q has a negative latency", c.RequestID)
		}
	}
	if c.InputLength > math.MaxInt32 || c.CachedTokens != nil && *c.CachedTokens > math.MaxInt32 {
		return fmt.Errorf("request %.60q has more than %d tokens", c.RequestID, math.MaxInt32)
	}
	return nil
}

func orNaN(v *float64) float64 {
	if v == nil {
		return math.NaN()
	}
	return *v
}

func (r *recordReader) add(c *result.Record) {
	if err := check(c); err != nil {
		r.bad.add(err)
		return
	}
	q := newRequest(c, r.window.End)
	q.number = int32(r.count)
	r.count++
	endpoint := c.EndpointURL
	d, found := r.decisions[c.RequestID]
	if !found && c.ProxyID != nil {
		d, found = r.decisions[*c.ProxyID]
	}
	if found {
		endpoint, q.decided, r.anyDecided = cmp.Or(d.URL, endpoint), orNaN(d.At), true
	}
	worker, err := r.workers.of(endpoint)
	if q.worker, r.err = int32(worker), cmp.Or(r.err, err); worker == noWorker {
		r.skipped.NoWorker++
	}
	if q.outcome == succeeded {
		r.reportsCached = r.reportsCached || c.CachedTokens != nil
		r.addBlocks(&q, c.BlockIDs)
	}
	if r.ids != nil {
		if r.ids[c.RequestID] = q.number; c.ProxyID != nil {
			r.ids[*c.ProxyID] = q.number
		}
	}
	r.requests.add(&q)
}

// newRequest takes the end of the run for that of a cut request that states none.
func newRequest(c *result.Record, runEnd float64) request {
	q := request{
		id: []byte(c.RequestID), session: []byte(c.SessionID), input: int32(c.InputLength),
		tpot: orNaN(c.TPOT), ttft: orNaN(c.TTFT), e2e: orNaN(c.Latency),
		dispatch: c.Dispatch, firstToken: c.Dispatch + orNaN(c.TTFT), finish: c.Finish, decided: math.NaN(),
	}
	if c.FirstToken != nil {
		q.firstToken = *c.FirstToken
	}
	if c.Cause == result.Cut {
		q.cutAt(runEnd, c.ActualOutputTokens)
	} else if c.Error != nil {
		q.outcome = failed
	}
	if c.DispatchDelay != nil {
		q.ttft, q.e2e = q.ttft+*c.DispatchDelay, q.e2e+*c.DispatchDelay
	}
	if c.CachedTokens != nil {
		q.cached = int32(*c.CachedTokens)
	}
	return q
}

// cutAt gives a request the latencies that it had come to when it was cut.
func (q *request) cutAt(runEnd float64, outputTokens int) {
	if q.outcome = cut; q.finish <= q.dispatch {
		q.finish = max(runEnd, q.dispatch)
	}
	if q.e2e = q.finish - q.dispatch; math.IsNaN(q.firstToken) {
		q.ttft = q.e2e
	}
	q.tpot = (q.finish - q.firstToken) / float64(max(outputTokens, 1))
}

func (r *recordReader) addBlocks(q *request, ids []int64) {
	r.blocks = r.blocks[:0]
	for _, id := range ids {
		r.blocks = binary.LittleEndian.AppendUint64(r.blocks, uint64(id))
	}
	q.blocks, r.blockIDs = r.blocks, r.blockIDs+len(ids)
	// A server counts a few more or fewer tokens than a trace does, but not twice as many.
	filled := float64(q.input) / float64(r.blockTokens)
	if n := float64(len(ids)); r.summary.Scenario.BlockTokens == 0 && n > 0 && (n > 2*filled+1 || n < filled/2-1) {
		r.misfits++
	}
}
