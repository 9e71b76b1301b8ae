// Package client sends streamed requests and times their replies, so that the
// times describe the server and not the machine that measures it.
//
// It speaks HTTP/1.1, one connection for each open stream. On Linux a reply is
// timed by the kernel's receive stamps, which a busy process cannot delay. The
// kernel merges unread segments under the newest stamp, so reading is kept apart
// from parsing: a poller moves bytes and their stamps to each socket's inbox,
// and a stream's goroutine parses them whenever it gets to run.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Options configure a Client.
type Options struct {
	// URL gives the scheme, http or https, and the host. No proxy is used.
	URL *url.URL
	// Header goes with every request. Its values are kept out of messages.
	Header http.Header
	// Query is that of the paths. Its values are kept out of messages too.
	Query string
	// Pooling says that the requests are for embeddings or reranking.
	Pooling bool
	// TLS may be nil for the defaults.
	TLS *tls.Config
	// IdleTimeout limits connection set-up, and each wait for a byte of the
	// reply, the first included. Timeout limits a whole request. Zero is no limit.
	IdleTimeout, Timeout time.Duration
}

// A Client sends requests to one server. It is safe for concurrent use, and opens
// as many connections as there are streams.
type Client struct {
	limits  limits
	header  []byte // The header lines that all requests share.
	secrets *strings.Replacer
	dialer  *dialer
	pool    *pool
	pooling bool
}

// New returns a Client, which must be closed.
func New(o Options) *Client {
	header := http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"text/event-stream, application/json"},
		"User-Agent":   {"booster-loadtest"},
		"Host":         {o.URL.Host},
	}
	for name, values := range o.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	// The framing is ours, and a compressor would hold tokens back.
	header.Del("Content-Length")
	header.Del("Transfer-Encoding")
	header.Set("Accept-Encoding", "identity")
	var lines bytes.Buffer
	_ = header.Write(&lines) // A Buffer takes every write.
	return &Client{
		limits:  limits{idle: o.IdleTimeout, total: o.Timeout},
		header:  lines.Bytes(),
		secrets: redactor(o.Header, o.Query),
		pooling: o.Pooling,
		dialer:  newDialer(o.URL, o.TLS),
		pool:    newPool(lines.Bytes()),
	}
}

// Close closes the connections. Every call of Stream must have returned.
func (c *Client) Close() {
	c.pool.close()
	c.dialer.network.close()
}

// CatchUp takes in what has arrived, if that is due. A goroutine that works for
// milliseconds without waiting must call it, or on one core chunks would lie
// unread and share a time.
func (c *Client) CatchUp() { c.dialer.network.catchUp() }

// Stream posts body to path, which is in its escaped form, and reads the reply
// until it ends or ctx does. It overwrites into and reuses the memory of its
// Gaps. A request is sent at most once.
func (c *Client) Stream(ctx context.Context, path string, body []byte, keepText bool, into *Exchange) {
	*into = Exchange{Gaps: into.Gaps[:0]}
	c.CatchUp()
	start := time.Now()
	conn, err := c.connect(ctx, into)
	if err != nil {
		into.End = time.Now()
		into.Sent = into.End
		into.Connect = into.End.Sub(start)
		into.Cause, into.Message = connectFailure(ctx, err)
		return
	}

	conn.watchdog.start(ctx, start, c.limits)
	request := requests.Get().(*[]byte)
	*request = c.appendRequest((*request)[:0], path, body)
	into.Sent = conn.send(*request)
	requests.Put(request)
	conn.stream.Pooling = c.pooling
	reusable := conn.receive(keepText, into)
	reusable = conn.watchdog.stop() && reusable
	into.Message, into.Error = c.redact(into.Message), c.redact(into.Error)

	if into.Connect == 0 && into.Status == 0 && into.Cause == CutShort {
		c.pool.distrust()
	}
	if reusable {
		c.pool.put(conn, into.Cause == "")
	} else {
		conn.close()
	}
}

func (c *Client) connect(ctx context.Context, into *Exchange) (*conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if conn := c.pool.get(); conn != nil {
		return conn, nil
	}
	start := time.Now()
	conn, err := c.dialer.dial(ctx, c.limits.shortest())
	into.Connect = max(time.Since(start), 1) // A coarse clock must not make it look reused.
	return conn, err
}

// requests holds buffers in which a request is joined, to leave in one write.
var requests = sync.Pool{New: func() any { return new([]byte) }}

func (c *Client) appendRequest(b []byte, path string, body []byte) []byte {
	b = append(append(append(b, "POST "...), path...), " HTTP/1.1\r\n"...)
	b = append(append(b, c.header...), "Content-Length: "...)
	b = strconv.AppendInt(b, int64(len(body)), 10)
	return append(append(b, "\r\n\r\n"...), body...)
}

func (c *Client) redact(message string) string {
	if message == "" {
		return ""
	}
	return c.secrets.Replace(message)
}

// redactor hides the header and query values that could be keys, since some servers quote
// a key when they refuse it.
func redactor(header http.Header, query string) *strings.Replacer {
	const shortestKey = 8
	var secrets []string
	for name, values := range header {
		for _, value := range values {
			secret := value[strings.LastIndexByte(value, ' ')+1:] // Without a scheme such as Bearer.
			if len(secret) >= shortestKey || secret != "" && strings.EqualFold(name, "Authorization") {
				secrets = append(secrets, secret)
			}
		}
	}
	for parameter := range strings.SplitSeq(query, "&") {
		if _, value, _ := strings.Cut(parameter, "="); len(value) >= shortestKey {
			plain, _ := url.QueryUnescape(value) // It is empty if the value is not well escaped.
			secrets = append(secrets, value, cmp.Or(plain, value))
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "<secret>")
	}
	return strings.NewReplacer(pairs...)
}
