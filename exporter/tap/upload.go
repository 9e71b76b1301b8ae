package tap

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// An upload is the body of a request. The transport reads it on a goroutine of
// its own, even after the reply has begun.
type upload struct {
	io.ReadCloser
	// whole says that it was read to its end, and broken that it cannot be.
	whole, broken atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err == io.EOF {
		u.whole.Store(true)
	} else if err != nil {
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
