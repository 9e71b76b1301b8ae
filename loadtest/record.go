package loadtest

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

func (s *stage) unix(t time.Time) float64 { return result.Unix(s.origin.Add(t.Sub(s.origin))) }

func (s *stage) record(a *attempt) *result.Record {
	sent, end := cmp.Or(a.Sent, a.began), cmp.Or(a.End, a.began)
	r := &result.Record{
		RequestID: a.session + "/" + strconv.Itoa(a.Turn), SessionID: a.session, TurnID: a.Turn, RequestType: string(s.template.API),
		OutputLength: a.OutputTokens, RequestedOutputTokens: a.OutputTokens, RequestedInputTokens: a.InputTokens,
		Dispatch: s.unix(sent), Finish: s.unix(end), EndpointURL: s.tester.targets[a.server].url, BlockIDs: a.Blocks,
		FinishReason: text(a.FinishReason), ProxyID: text(a.ID),
	}
	since := func(t time.Time) *float64 {
		if t.IsZero() {
			return nil
		}
		return new(t.Sub(sent).Seconds())
	}
	if r.TTFT, r.FirstAnswer = since(a.First), since(a.FirstAnswer); r.TTFT != nil {
		r.FirstToken = new(s.unix(a.First))
	}
	if a.Connect > 0 {
		r.Connect = new(a.Connect.Seconds())
	}
	if !a.planned.IsZero() {
		r.TraceTimestamp, r.DispatchDelay = new(a.planned.Sub(s.origin).Seconds()), new(max(sent.Sub(a.planned)-a.Connect, 0).Seconds())
	}
	if u := a.Usage; u != nil {
		r.InputLength, r.ActualOutputTokens = u.Prompt, u.Completion
		if u.Cached != nil {
			r.CachedTokens, r.EffectiveInputLength = new(*u.Cached), new(u.Prompt-*u.Cached)
		}
	} else {
		r.InputLength, r.ActualOutputTokens, r.Estimated = s.tester.calibration.Estimate(a.Messages), a.Chunks, true
	}
	switch a.Cause {
	case "":
		r.Latency = since(end)
		s.timeTokens(r, a)
		r.Good = result.IsGood(r, s.tester.objectives)
	case client.Cancelled:
		r.Cause, r.Error = result.Cut, new("cut by the end of the run")
		r.Silence = new(end.Sub(cmp.Or(a.Last, a.began)).Seconds())
	default:
		r.Cause, r.Error = string(a.Cause), new(redact(cmp.Or(a.Message, string(a.Cause)), a))
	}
	return r
}

// timeTokens gives a successful request the figures that its stream supports, and drops the gaps that it does not.
func (s *stage) timeTokens(r *result.Record, a *attempt) {
	if s.template.API.IsPooling() {
		r.TTFT, r.FirstToken = r.Latency, new(r.Finish) // Its reply comes in one piece.
		return
	}
	asked := a.OutputTokens
	if s.template.SetsLength() {
		asked = 0
	}
	r.Doubt = doubt(&a.Exchange, asked)
	if tpot, ok := a.TPOT(); ok && !r.Doubt.Hides(catalog.TPOT) {
		r.TPOT = new(tpot.Seconds())
	}
	if r.Doubt.Hides(catalog.ITL) {
		a.Gaps = a.Gaps[:0]
	}
}

func text(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

// redact removes what a server's message quotes of the prompt. The client has
// removed any key.
func redact(message string, a *attempt) string {
	const quoted, longest = 16, 500
	message = message[:min(len(message), longest)]
	var texts []string
	for _, m := range a.Messages {
		texts = append(texts, m.Content)
		for _, value := range m.Fields {
			texts = append(texts, string(value))
		}
	}
	for _, value := range a.Fields {
		texts = append(texts, string(value))
	}
	for i := 0; i+quoted <= len(message); i++ {
		for _, text := range texts {
			if strings.Contains(text, message[i:i+quoted]) {
				return strings.ToValidUTF8(message[:i], "") + "(prompt)"
			}
		}
	}
	return strings.ToValidUTF8(message, "")
}
