package tap

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// An upload is the body of a request. The transport reads it on a goroutine of
// its own, even after the reply has begun.
type upload struct {
	io.ReadCloser
	// setDeadline limits the client's connection. It fails only where there is none, as in a test.
	setDeadline func(time.Time) error
	// whole says that it was read to its end, broken that it cannot be, and stalled
	// that this is because the client fell silent.
	whole, broken, stalled atomic.Bool
	// captured is nil unless the request is being recorded.
	captured *capture
}

// uploadPatience is how long a client may pause within a request's body. Each such
// request holds a connection to the engine.
const uploadPatience = time.Minute

func (u *upload) Read(p []byte) (int, error) {
	if u.whole.Load() {
		return 0, io.EOF
	}
	_ = u.setDeadline(time.Now().Add(uploadPatience))
	n, err := u.ReadCloser.Read(p)
	if u.captured != nil {
		u.captured.add(p[:n])
	}
	switch {
	case err == io.EOF:
		// From here the server reads only to learn whether the client has left, which may take any time.
		_ = u.setDeadline(time.Time{})
		u.whole.Store(true)
	case err != nil:
		u.stalled.Store(errors.Is(err, os.ErrDeadlineExceeded))
		u.broken.Store(true)
	}
	return n, err
}

// closeIfUnread tells the client not to use its connection again if the reply
// comes before the end of the upload. In full duplex net/http would keep the
// connection, and then panic at the next request on it.
func (u *upload) closeIfUnread(reply http.Header) {
	if !u.whole.Load() {
		reply.Set("Connection", "close")
	}
}

// A patientConn leaves it to reading to find that a connection has ended. An
// engine may refuse a request and hang up during the upload, and the transport
// would drop that answer for the error of its next write.
type patientConn struct{ net.Conn }

func (c patientConn) Write(p []byte) (int, error) {
	_, _ = c.Conn.Write(p)
	return len(p), nil
}

func dialPatiently(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return patientConn{conn}, nil
}
