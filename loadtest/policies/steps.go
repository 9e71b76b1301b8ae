package policies

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"unique"

	"github.com/tidwall/gjson"

	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/textfile"
)

const stepsFolder = "engine_state"

// A step is one pass of an engine's scheduler, with what it did besides decoding.
type step struct {
	at     float64
	events []event
}

// An event is a request's prefill or its preemption.
type event struct {
	id        unique.Handle[string]
	preempted bool
}

// stepLogs has each worker's steps in order of time.
type stepLogs struct {
	byWorker map[string][]step
	skipped  badLines
	// elsewhere counts the steps of shared logs that lie outside the run's window.
	elsewhere int
}

func (l *stepLogs) count() (n int) {
	for _, steps := range l.byWorker {
		n += len(steps)
	}
	return n
}

// readSteps reads the logs in dir, which need not exist.
func readSteps(dir string) (*stepLogs, error) {
	names, err := fs.Glob(os.DirFS(dir), "engine_*.jsonl")
	if err != nil {
		return nil, err
	}
	logs := &stepLogs{byWorker: map[string][]step{}}
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := textfile.Read(path, func(r *bufio.Reader) (*stepLogs, error) { return logs, logs.parse(r, path) }); err != nil {
			return nil, err
		}
	}
	for _, steps := range logs.byWorker {
		slices.SortFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	}
	return logs, nil
}

// parse adds the steps of one file. Those that name no worker are of the one in its name.
func (l *stepLogs) parse(r *bufio.Reader, path string) error {
	owner := strings.TrimSuffix(filepath.Base(path), ".jsonl")
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 16<<20)
	for n := 1; lines.Scan(); n++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if worker, s, err := parseStep(line); err != nil {
				l.skipped.add(fmt.Errorf("%s:%d: %w", path, n, err))
			} else {
				worker = cmp.Or(worker, owner)
				l.byWorker[worker] = append(l.byWorker[worker], s)
			}
		}
	}
	return lines.Err()
}

var (
	errNoStep     = errors.New("expected one whole JSON object with t_unix in seconds")
	errNoRequests = errors.New("expected per_req, a list with the rid and phase of each request")
)

func parseStep(line []byte) (worker string, s step, err error) {
	if line[0] != '{' || !json.Valid(line) {
		return "", s, errNoStep
	}
	var at, requests, preempted gjson.Result
	gjson.ParseBytes(line).ForEach(func(key, value gjson.Result) bool {
		switch strings.ToLower(key.Str) {
		case "t_unix":
			at = value
		case "per_req":
			requests = value
		case "preempted_ids":
			preempted = value
		case "worker_id":
			if worker = strings.Clone(value.String()); worker != "" && strings.Trim(worker, "0123456789") == "" {
				worker = workerName(int(value.Int()))
			}
		}
		return true
	})
	if s.at = at.Num; at.Type != gjson.Number || math.IsInf(s.at, 0) {
		return "", s, errNoStep
	}
	if !requests.IsArray() {
		return "", s, errNoRequests
	}
	requests.ForEach(func(_, request gjson.Result) bool {
		switch phase := request.Get("phase").Str; {
		case phase == "":
			err = errNoRequests
		case strings.EqualFold(phase, "prefill"):
			id := request.Get("rid").String()
			if s.events = append(s.events, event{id: unique.Make(id)}); id == "" {
				err = errNoRequests
			}
		}
		return err == nil
	})
	for _, id := range preempted.Array() {
		s.events = append(s.events, event{unique.Make(id.String()), true})
	}
	return worker, s, err
}

// within returns the steps of a window.
func (l *stepLogs) within(w result.Window) *stepLogs {
	part := &stepLogs{byWorker: map[string][]step{}, skipped: l.skipped}
	for worker, steps := range l.byWorker {
		from := sort.Search(len(steps), func(i int) bool { return steps[i].at >= w.Start })
		to := sort.Search(len(steps), func(i int) bool { return steps[i].at > w.End })
		part.byWorker[worker] = steps[from:to]
	}
	part.elsewhere = l.count() - part.count()
	return part
}

// requestIDs finds the number of a request by its own id or by the one that the server gave it.
type requestIDs map[string]int32

// find also takes the names that vLLM makes of an id: with cmpl- or chatcmpl-
// before it, and up to two parts after it.
func (ids requestIDs) find(id string) int32 {
	for range 3 {
		if number, found := ids[id]; found {
			return number
		}
		bare, isVLLM := strings.CutPrefix(strings.TrimPrefix(id, "chat"), "cmpl-")
		if !isVLLM {
			return stranger
		}
		if number, found := ids[bare]; found {
			return number
		}
		id = id[:strings.LastIndexByte(id, '-')]
	}
	return stranger
}

// join takes the prefills and preemptions from the logs, unless they cannot speak
// for every request: a worker without steps would seem never to prefill.
func (r *run) join(logs *stepLogs, ids requestIDs) {
	const instead = "Prefills are estimated from the requests' times."
	if r.steps, r.skipped.Steps = logs.count(), logs.skipped.count; r.skipped.Steps > 0 {
		r.warn("Skipped %s of the step logs. The first: %v.", report.Plural(r.skipped.Steps, "line"), logs.skipped.first)
	}
	if r.steps == 0 {
		if logs.elsewhere > 0 {
			r.warn("No logged step lies in the run's window; check the clocks. " + instead)
		}
		return
	}
	served, logged, joined := make([]bool, r.workers), make([][]span, r.workers), false
	r.preempted = map[int32]bool{}
	for q := range r.successes {
		if q.worker != noWorker {
			served[q.worker] = true
		}
	}
	var silent []string
	for i := range r.workers {
		steps := logs.byWorker[workerName(i)]
		if served[i] && len(steps) == 0 {
			silent = append(silent, workerName(i))
		}
		for _, s := range steps {
			for _, e := range s.events {
				number := ids.find(e.id.Value())
				if joined = joined || number != stranger; !e.preempted {
					logged[i] = append(logged[i], instant(s.at, number))
				} else {
					r.preempted[number] = true
				}
			}
		}
	}
	switch {
	case len(silent) > 0:
		r.warn("No step was logged for %s. "+instead, report.List(silent, 3))
	case !joined:
		r.warn("No id in the step logs is a record's request_id or proxy_request_id. " + instead)
	default:
		r.logged = logged
	}
}
