package client

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"gpubooster/internal/openai"
)

const (
	// bufferSize holds a usual chunk. Every open stream has two such buffers.
	bufferSize    = 384
	maxHeadBytes  = 1 << 20
	maxErrorBytes = 64 << 10
	// lingerTime is how long the end of the HTTP body may trail the end of the
	// stream. The request is a success either way, but the connection is lost.
	lingerTime = 50 * time.Millisecond
	// minStall is more than a timer is late on an idle machine.
	minStall = 2 * time.Millisecond
)

var errLongHead = errors.New("its header is longer than 1 MiB")

// A conn is a connection that carries one request at a time.
type conn struct {
	socket    *socket
	wire      wire
	in        *bufio.Reader
	watchdog  watchdog
	stream    openai.Stream
	idleSince time.Time
	buffer    [bufferSize]byte
}

// A wire is the socket, or TLS over it. It remembers the error that the HTTP
// parser would blur, and bounds the header, which that parser does not.
type wire struct {
	net.Conn
	err    error
	inHead bool
	read   int
}

func (w *wire) Read(p []byte) (n int, err error) {
	if w.inHead && w.read > maxHeadBytes {
		return 0, errLongHead
	}
	n, w.err = w.Conn.Read(p)
	w.read += n
	return n, w.err
}

func newConn(s *socket, transport net.Conn) *conn {
	c := &conn{socket: s, wire: wire{Conn: transport}, watchdog: watchdog{socket: s}}
	c.in = bufio.NewReaderSize(&c.wire, bufferSize)
	return c
}

func (c *conn) close() { c.socket.abort(net.ErrClosed) }

// send writes a request and returns when it began to. A failed write shows when
// the reply is read: the server may have refused the request before its end.
func (c *conn) send(request []byte) time.Time {
	sent := time.Now()
	c.socket.begin(sent)
	_, _ = c.wire.Write(request)
	return sent
}

// readHead reads up to the body of the final response.
func (c *conn) readHead() (*http.Response, error) {
	c.wire.inHead, c.wire.read = true, 0
	defer func() { c.wire.inHead = false }()
	for {
		response, err := http.ReadResponse(c.in, nil)
		if err != nil || response.StatusCode >= http.StatusOK {
			return response, err
		}
	}
}

// receive reads and judges a reply, and reports whether c can carry another.
func (c *conn) receive(keepText bool, into *Exchange) (reusable bool) {
	response, err := c.readHead() //nolint:bodyclose // Close would read on; the connection is closed instead.
	if err != nil {
		c.giveUp(err, into)
		return false
	}
	into.Status = response.StatusCode
	if into.Status >= http.StatusMultipleChoices {
		var body []byte
		body, err = io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		into.End, into.Behind = c.socket.current.at, c.socket.behind
		into.Cause, into.Message = statusFailure(response, body)
		return err == nil && len(body) < maxErrorBytes && !response.Close
	}

	err = c.readStream(response.Body, keepText, into)
	switch {
	case into.Error != "":
		into.Cause, into.Message = StreamError, into.Error
	case err != nil && !into.Done:
		c.giveUp(err, into)
	default:
		into.Cause, into.Message = replyFailure(&into.Reply)
	}
	return err == nil && !response.Close
}

// readStream fills in the Reply, End and Behind. It returns nil if the body ended in order.
func (c *conn) readStream(body io.Reader, keepText bool, into *Exchange) (err error) {
	s := &c.stream
	s.Reset()
	s.KeepText, s.Gaps = keepText, into.Gaps
	for over := false; err == nil; {
		var n int
		n, err = body.Read(c.buffer[:])
		if over {
			continue
		}
		arrival, known := &c.socket.current, len(s.Gaps)
		s.Feed(c.buffer[:n], arrival.at)
		into.End = arrival.at
		if len(s.Gaps) > known {
			// Chunks that a stall has merged say nothing of the server's pace.
			if gap := slices.Min(s.Gaps[known:]); gap == 0 && arrival.stall > minStall {
				into.Behind = max(into.Behind, arrival.stall)
			} else {
				c.socket.observe(gap)
			}
		}
		if over = s.Done || s.Error != ""; over && err == nil {
			c.watchdog.shorten(lingerTime)
		}
	}
	s.End()
	into.Reply, s.Gaps = s.Reply, nil
	into.Behind = max(into.Behind, c.socket.behind)
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *conn) giveUp(err error, into *Exchange) {
	broken := c.wire.err != nil
	if broken {
		err = c.wire.err
	}
	into.End = time.Now()
	into.Cause, into.Message = readFailure(err, broken)
}
