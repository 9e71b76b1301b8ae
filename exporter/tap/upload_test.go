package tap_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/promslog"

	"gpubooster/exporter/tap"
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

// pipes is a listener whose connections are in memory, so that they follow a fake clock.
type pipes chan net.Conn

func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error   { close(p); return nil }
func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

// slowEngine reads a whole request, and then takes an hour to answer.
type slowEngine struct{}

func (slowEngine) RoundTrip(r *http.Request) (*http.Response, error) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return nil, err
	}
	time.Sleep(time.Hour)
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody, Request: r}, r.Context().Err()
}

func TestOnlyAStalledUploadIsGivenUp(t *testing.T) {
	for body, want := range map[string]struct {
		status int
		after  time.Duration
	}{"{": {http.StatusRequestTimeout, time.Minute}, "{}": {http.StatusOK, time.Hour}} {
		synctest.Test(t, func(t *testing.T) {
			defer time.Sleep(time.Second) // On the fake clock, for a server that lingers over a connection with an unread body.
			listener := make(pipes, 1)
			server := http.Server{Handler: tap.New(tap.Options{Engine: &url.URL{}, Transport: slowEngine{}, Logger: promslog.NewNopLogger()})}
			go func() { _ = server.Serve(listener) }()
			defer server.Close()
			client, served := net.Pipe()
			defer client.Close()
			listener <- served

			began := time.Now()
			fmt.Fprintf(client, "POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n%s", chat, body)
			resp, err := http.ReadResponse(bufio.NewReader(client), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if resp.StatusCode != want.status || time.Since(began) != want.after {
				t.Errorf("%q got %d after %s", body, resp.StatusCode, time.Since(began))
			}
		})
	}
}
