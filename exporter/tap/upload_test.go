package tap_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
)

// send writes a request, and returns the reply once it has been read.
func send(t *testing.T, r *rig, framing string, body []byte) (status int, closes bool) {
	t.Helper()
	conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n%s", chat, framing, body)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil {
		t.Error(err)
	}
	return resp.StatusCode, resp.Close
}

func TestAConnectionIsKeptOnlyAfterAWholeUpload(t *testing.T) {
	r := newRig(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	if status, closes := send(t, r, "Content-Length: 2", []byte("{}")); status != http.StatusOK || closes {
		t.Errorf("with the engine up: %d, closes: %t", status, closes)
	}
	r.engine.Close()
	if status, closes := send(t, r, "Content-Length: 2", []byte("{}")); status != http.StatusBadGateway || !closes {
		t.Errorf("with the engine down: %d, closes: %t", status, closes)
	}
}

func TestARefusalDuringTheUploadArrives(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			fmt.Fprint(conn, "HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\n{}")
			_ = conn.Close()
		}
	})
	body := bytes.Repeat([]byte("x"), 200_000)
	for range 200 {
		send(t, r, fmt.Sprint("Content-Length: ", len(body)), body)
	}
	if got := r.counts(t); got != "client_error=200" {
		t.Error(got)
	}
}

func TestAMalformedUploadIsTheClientsError(t *testing.T) {
	r := newRig(t, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) })
	status, _ := send(t, r, "Transfer-Encoding: chunked", []byte("zz\r\n"))
	if got := r.counts(t); status != http.StatusBadRequest || got != "client_error=1" {
		t.Error(status, got)
	}
}
