package policies

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"

	"gpubooster/internal/files"
	"gpubooster/loadtest/result"
)

// A joinedLine is a request with what the router and the engines logged of it.
type joinedLine struct {
	RequestID  string   `json:"request_id"`
	SessionID  string   `json:"session_id"`
	Worker     string   `json:"worker_id,omitempty"`
	Outcome    string   `json:"outcome"`
	Input      int32    `json:"input_length"`
	Cached     *int32   `json:"cached_tokens,omitempty"`
	Dispatch   float64  `json:"t_dispatch_unix"`
	Decided    *float64 `json:"t_decision_unix,omitempty"`
	TTFT       *float64 `json:"ttft_s,omitempty"`
	TPOT       *float64 `json:"tpot_s,omitempty"`
	E2E        *float64 `json:"latency_s,omitempty"`
	Overlapped *bool    `json:"overlapped,omitempty"`
	Preempted  bool     `json:"preempted,omitempty"`
	Label      Cause    `json:"label,omitempty"`
}

func known(v *float64) *float64 {
	if math.IsNaN(*v) {
		return nil
	}
	return v
}

func (r *run) line(q *request, workers []workerFigures) joinedLine {
	l := joinedLine{
		RequestID: string(q.id), SessionID: string(q.session), Outcome: [...]string{succeeded: "ok", failed: "failed", cut: "cut"}[q.outcome], Input: q.input,
		Dispatch: q.dispatch, Decided: known(&q.decided), Preempted: r.preempted[q.number],
	}
	if q.outcome != cut {
		l.TTFT, l.TPOT, l.E2E = known(&q.ttft), known(&q.tpot), known(&q.e2e)
	} else if !math.IsNaN(q.firstToken) {
		l.TTFT = known(&q.ttft)
	}
	if q.worker != noWorker {
		l.Worker = workers[q.worker].Name
	}
	if r.reportsCached && q.outcome == succeeded {
		l.Cached = &q.cached
	}
	if overlap := r.prefills.during(q, q.firstToken, q.finish); q.outcome == succeeded && overlap != undecided {
		l.Overlapped = new(overlap == overlapped)
	}
	return l
}

type windowSummary struct {
	result.Window
	Seconds float64 `json:"duration_s"`
	Total   int     `json:"n_total"`
	OK      int     `json:"n_ok"`
	Steps   int     `json:"n_steps"`
	Skipped skipped `json:"skipped"`
}

func (r *run) write(dir string, row *Row) error {
	in, workers := func(name string) string { return filepath.Join(dir, name) }, row.hotspot.Workers
	_, err := files.Save(
		r.linesFile(in("joined.jsonl"), func(q *request) (joinedLine, bool) { return r.line(q, workers), true }),
		r.linesFile(in("failure_label.jsonl"), func(q *request) (l joinedLine, isSlow bool) {
			if isSlow = q.outcome == succeeded && q.ttft > row.failures.Limit; isSlow {
				l = r.line(q, workers)
				l.Label = r.cause(q, row.hotspot)
			}
			return l, isSlow
		}),
		objectFile(in("interference_index.json"), row.interference),
		objectFile(in("hotspot_index.json"), row.hotspot),
		objectFile(in("reuse_decomposition.json"), row.reuse),
		objectFile(in("failure_breakdown.json"), row.failures),
		objectFile(in("window_summary.json"), windowSummary{r.window, r.window.End - r.window.Start, row.Total, row.OK, r.steps, r.skipped}),
	)
	return err
}

func objectFile[T interference | hotspot | reuse | failures | windowSummary](path string, v T) files.Output {
	text, err := json.MarshalIndent(v, "", "  ")
	firstKey, _, _ := strings.Cut(string(text), ":")
	return files.Output{Path: path, Recognize: files.Prefix(firstKey), Write: func(w io.Writer) error {
		if err == nil {
			_, err = fmt.Fprintf(w, "%s\n", text)
		}
		return err
	}}
}

// linesFile has a line for each request for which line returns true.
func (r *run) linesFile(path string, line func(*request) (joinedLine, bool)) files.Output {
	return files.Output{Path: path, Recognize: files.Prefix(`{"request_id":"`), Write: func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		var (
			l        joinedLine
			isWanted bool
		)
		for q := range r.requests.all {
			if l, isWanted = line(q); !isWanted {
				continue
			}
			if err := encoder.Encode(&l); err != nil {
				return err
			}
		}
		return r.requests.err
	}}
}
