package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"gpubooster/internal/openai"
)

// An Exchange is one request and what came of it. All its times carry a monotonic
// reading, so their differences hold when the wall clock is set.
type Exchange struct {
	openai.Reply
	// Connect is the time for name look-up, TCP and TLS. It is 0 on a reused connection.
	Connect time.Duration
	// Sent is when the request was written, after connection set-up. End is when
	// the reply's last bytes arrived, or when the request was given up. For a
	// request that never left they are equal.
	Sent, End time.Time
	// Behind is the longest that received bytes waited unread; where a stall may
	// have merged chunks, it is the length of that stall. Times are exact while it
	// is below the gap between chunks. It is 0 without kernelStamps.
	Behind time.Duration
	// Status is the HTTP status, or 0 if none came.
	Status int
	// Cause is empty for a success. Message explains a failure.
	Cause   Cause
	Message string
}

// A Cause says why a request did not succeed.
type Cause string

// The causes.
const (
	Connect     Cause = "connect"      // No connection could be set up.
	HTTP4xx     Cause = "http_4xx"     // The server refused the request.
	HTTP5xx     Cause = "http_5xx"     // The server failed before it replied.
	StreamError Cause = "stream_error" // The server reported an error inside a reply.
	CutShort    Cause = "cut_short"    // The reply ended early.
	Malformed   Cause = "malformed"    // The reply was not one of this API.
	IdleTimeout Cause = "idle_timeout" // The server went silent.
	Timeout     Cause = "timeout"      // The request took too long in all.
	ClientFault Cause = "client_fault" // This machine ran out of descriptors, ports or memory.
	Cancelled   Cause = "cancelled"    // The context ended. The Reply holds what had arrived.
)

// An interruptedError is the error of a connection that the client gave up.
type interruptedError struct {
	cause   Cause
	message string
}

func (e *interruptedError) Error() string { return e.message }

var errCancelled = &interruptedError{Cancelled, "the request was cancelled"}

func connectFailure(ctx context.Context, err error) (Cause, string) {
	switch {
	case ctx.Err() != nil:
		return Cancelled, errCancelled.message
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return ClientFault, "out of file descriptors: raise the limit with ulimit -n"
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		return ClientFault, "out of local ports: widen their range, or spread the load over more machines"
	case errors.Is(err, syscall.ENOBUFS), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.ENOSPC):
		return ClientFault, "out of kernel memory for sockets: " + err.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return Connect, "timed out while connecting"
	}
	return Connect, err.Error()
}

// readFailure explains an error from reading a reply. broken says that the
// connection failed, and not the parsing of what it carried.
func readFailure(err error, broken bool) (Cause, string) {
	if interrupted, ok := errors.AsType[*interruptedError](err); ok {
		return interrupted.cause, interrupted.message
	}
	switch {
	case !broken:
		return Malformed, "the reply is not valid HTTP: " + openai.ErrorMessage([]byte(err.Error()))
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return CutShort, "the server closed the connection before the reply ended"
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // Without the ports, equal failures have equal messages.
	}
	return CutShort, "the connection broke before the reply ended: " + err.Error()
}

// statusFailure explains a reply whose status is not a success.
func statusFailure(response *http.Response, body []byte) (Cause, string) {
	message := openai.ErrorMessage(body)
	if message == "" {
		message = "HTTP " + strconv.Itoa(response.StatusCode) + " " + http.StatusText(response.StatusCode)
	}
	switch {
	case response.StatusCode >= http.StatusInternalServerError:
		return HTTP5xx, message
	case response.StatusCode >= http.StatusBadRequest:
		return HTTP4xx, message
	}
	return Malformed, "HTTP " + strconv.Itoa(response.StatusCode) + " is no reply: if the server redirects, give the URL that it redirects to"
}

// replyFailure judges a reply that was read to its end.
func replyFailure(r *openai.Reply) (Cause, string) {
	switch {
	case r.Malformed > 0:
		return Malformed, "the reply holds data that is not a JSON object"
	case r.FinishReason != "", r.Results > 0:
		return "", ""
	case r.Chunks == 0 && r.ID == "" && !r.Done:
		return Malformed, "the reply holds no completion: check the URL"
	}
	return CutShort, "the reply ended without a finish reason"
}
