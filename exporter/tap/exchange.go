package tap

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
)

// An exchange follows one request. It is the body of the engine's reply, of which
// it reads each byte on the way.
type exchange struct {
	io.ReadCloser
	meters     *meters
	recorder   *Recorder
	began      time.Time
	generation bool
	upload     upload

	// status is 0 until the engine answers, or the upload proves malformed.
	status int
	// readable says that the stream reader gets the body, and streamed that it is events.
	readable, streamed bool
	stream             openai.Stream
	// gotBytes says that the body has begun. ended is how it ended, if it has.
	gotBytes bool
	ended    error
}

func (x *exchange) watch(resp *http.Response) {
	x.status, x.streamed = resp.StatusCode, strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	x.readable = x.generation && resp.StatusCode == http.StatusOK && resp.Header.Get("Content-Encoding") == ""
	x.ReadCloser, resp.Body = resp.Body, x
	x.upload.closeIfUnread(resp.Header)
}

func (x *exchange) Read(p []byte) (n int, err error) {
	n, x.ended = x.ReadCloser.Read(p)
	if x.gotBytes = x.gotBytes || n > 0; x.readable && n > 0 {
		before := x.stream.Chunks
		if x.stream.Feed(p[:n], time.Now()); x.streamed && before == 0 && x.stream.Chunks > 0 {
			x.meters.ttft.Observe(x.stream.First.Sub(x.began).Seconds())
		}
		for _, gap := range x.stream.Gaps {
			x.meters.itl.Observe(gap.Seconds())
		}
		x.stream.Gaps = x.stream.Gaps[:0]
	}
	return n, x.ended
}

// finish counts the request. client is its context.
func (x *exchange) finish(client context.Context) {
	x.stream.End()
	reply, outcome := &x.stream.Reply, x.outcome(client.Err() != nil)
	x.meters.requests[outcome].Inc()
	if x.upload.captured != nil {
		x.record(outcome)
	}
	if reply.Usage != nil {
		x.meters.tokens.Add(float64(max(reply.Usage.Completion, 0)))
	} else if x.streamed {
		x.meters.tokens.Add(float64(reply.Chunks))
	}
	if outcome != catalog.OutcomeOK || !x.generation {
		return
	}
	if !x.isUnderstood() {
		x.meters.unparsed.Inc()
	}
	x.meters.choices.Add(float64(reply.ExtraChoices))
	x.meters.e2e.Observe(time.Since(x.began).Seconds())
	if tpot, known := reply.TPOT(); known && x.streamed {
		x.meters.tpot.Observe(tpot.Seconds())
	}
}

// record passes on a request that the engine worked on, whether or not its client stayed for the end.
func (x *exchange) record(outcome catalog.Outcome) {
	wasAbandoned := outcome == catalog.OutcomeAbandonedBefore || outcome == catalog.OutcomeAbandonedAfter
	if wasServed := outcome == catalog.OutcomeOK || wasAbandoned; !wasServed || !x.upload.whole.Load() {
		x.upload.captured.release()
		return
	}
	reply := &x.stream.Reply
	// Chat templates drop the reasoning of earlier turns.
	hasReasoning := !reply.FirstAnswer.Equal(reply.First)
	x.recorder.add(served{
		body: x.upload.captured, began: x.began, ended: time.Now(), usage: reply.Usage, chunks: reply.Chunks,
		reply: reply.Text, isRepeatable: !hasReasoning && reply.ExtraChoices == 0,
	})
}

func (x *exchange) isUnderstood() bool {
	return x.readable && x.stream.Malformed == 0 && (x.stream.FinishReason != "" || x.stream.Chunks > 0 || x.streamed)
}

func (x *exchange) outcome(clientLeft bool) catalog.Outcome {
	reply := &x.stream.Reply
	// Clients hang up on seeing the finish, without waiting for the body to end.
	finished := x.stream.IsFinished() || errors.Is(x.ended, io.EOF)
	left := clientLeft || x.status != 0 && x.ended == nil // The copy stopped at a write.
	switch {
	case x.status >= http.StatusInternalServerError || x.status == 0 && !left:
		return catalog.OutcomeServerError
	case x.status >= http.StatusBadRequest:
		return catalog.OutcomeClientError
	case reply.Error != "":
		return catalog.OutcomeStreamError
	case left && !finished && (reply.Chunks > 0 || x.gotBytes && !x.isUnderstood()):
		return catalog.OutcomeAbandonedAfter
	case left && !finished:
		return catalog.OutcomeAbandonedBefore
	case !finished, x.streamed && x.isUnderstood() && !x.stream.IsFinished():
		return catalog.OutcomeCutShort
	default:
		return catalog.OutcomeOK
	}
}
