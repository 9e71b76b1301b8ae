package client

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	token  = `data: {"id":"c1","choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	finish = `data: {"choices":[{"delta":{},"finish_reason":"length"}],"usage":{"prompt_tokens":5,"completion_tokens":3}}` + "\n\n"
	done   = "data: [DONE]\n\n"
	head   = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
)

func chunk(data string) string { return fmt.Sprintf("%x\r\n%s\r\n", len(data), data) }

var wholeReply = head + chunk(token) + chunk(finish+done) + chunk("")

func newClient(t *testing.T, address string, o Options) *Client {
	t.Helper()
	var err error
	if o.URL, err = url.Parse(address); err != nil {
		t.Fatal(err)
	}
	c := New(o)
	t.Cleanup(c.Close)
	return c
}

// overBoth runs a test over HTTP and over HTTPS. serve returns a client of a new server.
func overBoth(t *testing.T, test func(t *testing.T, serve func(Options, http.HandlerFunc) *Client)) {
	t.Helper()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			test(t, func(o Options, handler http.HandlerFunc) *Client {
				server := httptest.NewUnstartedServer(handler)
				server.Config.ErrorLog = log.New(io.Discard, "", 0)
				if scheme == "http" {
					server.Start()
				} else {
					server.StartTLS()
					o.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
				}
				t.Cleanup(server.Close)
				return newClient(t, server.URL, o)
			})
		})
	}
}

// rawServer hands each connection to serve, which calls next to read a request.
func rawServer(t *testing.T, serve func(conn net.Conn, next func() (method string))) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var served sync.WaitGroup
	served.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			served.Go(func() {
				defer conn.Close()
				in := bufio.NewReader(conn)
				serve(conn, func() string {
					r, err := http.ReadRequest(in)
					if err != nil {
						return ""
					}
					_, _ = io.Copy(io.Discard, r.Body)
					return r.Method
				})
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		served.Wait()
	})
	return "http://" + listener.Addr().String()
}

func send(w io.Writer, data string) {
	fmt.Fprint(w, data)
	if f, ok := w.(http.Flusher); ok {
		f.Flush()
	}
}

func post(ctx context.Context, c *Client) *Exchange {
	x := new(Exchange)
	c.Stream(ctx, "/v1/chat/completions", []byte("{}"), true, x)
	return x
}

func expect(t *testing.T, x *Exchange, cause Cause, message string) {
	t.Helper()
	if x.Cause != cause || !strings.Contains(x.Message, message) || x.Sent.IsZero() || x.End.Before(x.Sent) {
		t.Errorf("got %q (%s) from %v to %v, want %q (%s)", x.Cause, x.Message, x.Sent, x.End, cause, message)
	}
}

func TestRequestArrivesWholeAndConnectionsAreReused(t *testing.T) {
	overBoth(t, func(t *testing.T, serve func(Options, http.HandlerFunc) *Client) {
		body := bytes.Repeat([]byte("0123456789"), 1<<20) // More than a socket takes at once.
		const chunks = 20_000                             // More than an inbox holds.
		header := http.Header{"X-Team": {"a"}, "host": {"model.test"}}
		c := serve(Options{Header: header}, func(w http.ResponseWriter, r *http.Request) {
			got, _ := io.ReadAll(r.Body)
			if !bytes.Equal(got, body) || r.RequestURI != "/a%20b?v=1" || r.Host != "model.test" || r.Header.Get("X-Team") != "a" {
				t.Errorf("got %d bytes for %s%s with %v", len(got), r.Host, r.RequestURI, r.Header)
			}
			send(w, strings.Repeat(token, chunks)+finish+done)
		})
		var x Exchange
		for i := range 3 {
			c.Stream(t.Context(), "/a%20b?v=1", body, i == 1, &x)
			c.pool.probes.Wait()
			expect(t, &x, "", "")
			if x.Chunks != chunks || len(x.Gaps) != chunks-1 || x.Usage.Completion != 3 || x.Status != 200 || (len(x.Text) == chunks) != (i == 1) {
				t.Errorf("request %d: %d chunks, %d gaps, %d bytes of text", i, x.Chunks, len(x.Gaps), len(x.Text))
			}
			if reused := x.Connect == 0; reused != (i == 2) {
				t.Errorf("request %d took %v to connect", i, x.Connect)
			}
			for _, at := range []time.Time{x.Sent, x.First, x.Last, x.End} {
				if !strings.Contains(at.String(), " m=") || at.Before(x.Sent) || at.After(x.End) {
					t.Errorf("%v is not monotonic, or not between %v and %v", at, x.Sent, x.End)
				}
			}
		}
	})
}

func TestCauses(t *testing.T) {
	status := func(line, body string) string {
		return fmt.Sprintf("HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s", line, len(body), body)
	}
	for name, c := range map[string]struct {
		reply   string
		cause   Cause
		message string
		chunks  int
	}{
		"an interim status":      {"HTTP/1.1 100 Continue\r\n\r\n" + wholeReply, "", "", 1},
		"a body ended by close":  {"HTTP/1.0 200 OK\r\n\r\n" + token + finish, "", "", 1},
		"a close after the mark": {head + chunk(token+finish+done), "", "", 1},
		"no stream":              {status("200 OK", `{"choices":[{"text":"a","finish_reason":"stop"}]}`), "", "", 1},
		"a refusal":              {status("400 Bad", `{"error":{"message":"maximum context length"}}`), HTTP4xx, "maximum context length", 0},
		"a quoted key":           {status("401 No", `{"error":"sk-123 is wrong"}`), HTTP4xx, "<secret> is wrong", 0},
		"an empty failure":       {status("503 No", ""), HTTP5xx, "503 Service Unavailable", 0},
		"an endless failure":     {status("500 No", strings.Repeat("x", 1<<20)), HTTP5xx, "xxx…", 0},
		"a redirect":             {status("307 There", ""), Malformed, "redirects", 0},
		"an error in a 200": {
			head + chunk(token+token+token+`data: {"error":{"message":"engine died"}}`+"\n\n"+done) + chunk(""), StreamError, "engine died", 3,
		},
		"no reply":             {"", CutShort, "closed the connection", 0},
		"half a header":        {"HTTP/1.1 200 OK\r\nTransfer-Enc", CutShort, "closed the connection", 0},
		"half a stream":        {head + chunk(token) + chunk(token)[:20], CutShort, "closed the connection", 1},
		"a close after finish": {head + chunk(token+finish), CutShort, "closed the connection", 1},
		"no finish reason":     {head + chunk(token+done) + chunk(""), CutShort, "finish reason", 1},
		"a broken event":       {head + chunk(token+"data: {\n\n"+finish+done) + chunk(""), Malformed, "JSON", 1},
		"a web page":           {status("200 OK", "<html>\n\n</html>"), Malformed, "check the URL", 0},
		"another protocol":     {"SSH-2.0-OpenSSH\r\n", Malformed, "not valid HTTP", 0},
		"broken framing":       {head + "zz\r\n", Malformed, "not valid HTTP", 0},
		"an endless header":    {"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("x", 2<<20), Malformed, "1 MiB", 0},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int64
			address := rawServer(t, func(conn net.Conn, next func() string) {
				next()
				requests.Add(1)
				send(conn, c.reply)
			})
			x := post(t.Context(), newClient(t, address, Options{Header: http.Header{"Authorization": {"Bearer sk-123"}}}))
			expect(t, x, c.cause, c.message)
			if x.Chunks != c.chunks || requests.Load() != 1 {
				t.Errorf("%d chunks from %d requests", x.Chunks, requests.Load())
			}
		})
	}
}

func TestConnectFailures(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	expect(t, post(t.Context(), newClient(t, server.URL, Options{})), Connect, "certificate")
	server.Close()
	expect(t, post(t.Context(), newClient(t, server.URL, Options{})), Connect, "refused")
	expect(t, post(t.Context(), newClient(t, "http://127.0.0.1:99999", Options{})), Connect, "not a port")

	mute := rawServer(t, func(conn net.Conn, _ func() string) { _, _ = io.Copy(io.Discard, conn) })
	o := Options{IdleTimeout: 20 * time.Millisecond, TLS: new(tls.Config)}
	expect(t, post(t.Context(), newClient(t, strings.Replace(mute, "http", "https", 1), o)), Connect, "timed out")
}

func TestHostNameIsResolved(t *testing.T) {
	address := rawServer(t, func(conn net.Conn, next func() string) {
		next()
		send(conn, wholeReply)
	})
	expect(t, post(t.Context(), newClient(t, strings.Replace(address, "127.0.0.1", "localhost", 1), Options{})), "", "")
}

func TestRefusalBeforeTheRequestEndsIsReported(t *testing.T) {
	overBoth(t, func(t *testing.T, serve func(Options, http.HandlerFunc) *Client) {
		c := serve(Options{}, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		})
		var x Exchange
		c.Stream(t.Context(), "/", make([]byte, 16<<20), false, &x)
		expect(t, &x, HTTP4xx, "too large")
	})
}

func TestTimeoutsAndCancellation(t *testing.T) {
	overBoth(t, func(t *testing.T, serve func(Options, http.HandlerFunc) *Client) {
		stall := func(data string, then func()) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				send(w, data)
				then()
				<-r.Context().Done()
			}
		}
		x := post(t.Context(), serve(Options{IdleTimeout: 300 * time.Millisecond, Timeout: time.Hour}, stall(token, func() {})))
		expect(t, x, IdleTimeout, "nothing for 300ms")

		// A reply that keeps coming outlasts the idle limit.
		x = post(t.Context(), serve(Options{IdleTimeout: 400 * time.Millisecond, Timeout: 600 * time.Millisecond}, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for tick := time.Tick(5 * time.Millisecond); r.Context().Err() == nil; <-tick {
				send(w, token)
			}
		}))
		expect(t, x, Timeout, "within 600ms")

		expect(t, post(t.Context(), serve(Options{}, stall(token+finish+done, func() {}))), "", "")

		ctx, cancel := context.WithCancel(t.Context())
		c := serve(Options{}, stall(token+token, cancel))
		x = post(ctx, c)
		expect(t, x, Cancelled, "cancelled")
		if kernelStamps && x.Text != "aa" {
			t.Errorf("the cancelled request kept %q of what had arrived", x.Text)
		}
		expect(t, post(ctx, c), Cancelled, "cancelled")
	})
}

func TestOpenStreamsHaveNoCap(t *testing.T) {
	const streams = 600
	if err := ReserveFiles(2 * streams); err != nil {
		t.Skip(err)
	}
	var open, finished sync.WaitGroup
	open.Add(streams)
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		next()
		open.Done()
		open.Wait()
		send(conn, wholeReply)
	}), Options{Timeout: time.Minute})
	for range streams {
		finished.Go(func() { expect(t, post(t.Context(), c), "", "") })
	}
	finished.Wait()
}

func TestServerThatClosesAfterEachStreamLosesNoRequest(t *testing.T) {
	var served atomic.Int64
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		next()
		served.Add(1)
		send(conn, wholeReply)
		next() // The close comes as late as it can: after the next request has left.
	}), Options{})
	for range 50 {
		expect(t, post(t.Context(), c), "", "")
	}
	if served.Load() != 50 {
		t.Errorf("the server got %d of 50 requests", served.Load())
	}
}

func TestRequestLostOnAReusedConnectionIsNotSentAgain(t *testing.T) {
	var posts atomic.Int64
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		for method := next(); method != ""; method = next() {
			if method == http.MethodPost && posts.Add(1) == 3 {
				return
			}
			send(conn, wholeReply)
		}
	}), Options{})
	for i, want := range []Cause{"", "", CutShort, "", ""} {
		x := post(t.Context(), c)
		c.pool.probes.Wait()
		expect(t, x, want, "")
		if reused := x.Connect == 0; reused != (i == 2) || posts.Load() != int64(i+1) {
			t.Errorf("request %d: reused is %v, and the server has %d", i, reused, posts.Load())
		}
	}
}
