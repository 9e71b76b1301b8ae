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
		RequestID: q.id, SessionID: r.sessions[q.session], Outcome: [...]string{succeeded: "ok", failed: "failed", cut: "cut"}[q.outcome], Input: q.input,
		Dispatch: q.dispatch, Decided: r.decided[q], TTFT: known(&q.ttft), TPOT: known(&q.tpot), E2E: known(&q.e2e), Preempted: q.preempted,
	}
	if q.worker != noWorker {
		l.Worker = workers[q.worker].Name
	}
	if r.reportsCached && q.outcome == succeeded {
		l.Cached = &q.cached
	}
	if q.overlap != undecided {
		l.Overlapped = new(q.overlap == overlapped)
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
		linesFile(in("joined.jsonl"), r.requests, func(q *request) joinedLine { return r.line(q, workers) }),
		linesFile(in("failure_label.jsonl"), r.slow, func(s slowRequest) joinedLine {
			l := r.line(s.request, workers)
			l.Label = s.cause
			return l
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

func linesFile[T any](path string, items []T, line func(T) joinedLine) files.Output {
	return files.Output{Path: path, Recognize: files.Prefix(`{"request_id":"`), Write: func(w io.Writer) (err error) {
		encoder := json.NewEncoder(w)
		var l joinedLine
		for i := 0; i < len(items) && err == nil; i++ {
			l = line(items[i])
			err = encoder.Encode(&l)
		}
		return err
	}}
}
