// Package promapi is a client of the Prometheus HTTP API.
package promapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/version"
	"github.com/tidwall/gjson"

	"gpubooster/internal/timespan"
)

const (
	// maxInFlight bounds the load that one Client puts on a server.
	maxInFlight = 4
	maxTries    = 4
	// requestTimeout is a little over Prometheus' own query timeout.
	requestTimeout = 130 * time.Second
	maxAnswerBytes = 512 << 20
)

// A Client talks to one server. It is safe for concurrent use.
type Client struct {
	base   *url.URL
	tenant string
	http   *http.Client
	slots  chan struct{}
	notes  *notes
	// shelf, unless nil, keeps the answers within finished.
	shelf    *shelf
	finished timespan.Span
}

// NewClient returns a client for the server at address, which may have a path
// prefix. A tenant is sent as X-Scope-OrgID.
func NewClient(address, tenant string, config promconfig.HTTPClientConfig) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		// The text may hold a password, so it is not repeated.
		return nil, errors.New("the Prometheus address is not an http or https URL; write it like http://localhost:9090")
	}
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/api/v1"), ""
	client, err := promconfig.NewClientFromConfig(config, "prometheus", promconfig.WithUserAgent("gpu-booster/"+version.Version))
	if err != nil {
		return nil, fmt.Errorf("setting up the Prometheus client: %w", err)
	}
	client.Timeout = requestTimeout
	return &Client{base: base, tenant: tenant, http: client, slots: make(chan struct{}, maxInFlight), notes: &notes{}}, nil
}

// Fresh returns a client with no warnings yet that shares c's connections and
// its limit on requests in flight.
func (c *Client) Fresh() *Client {
	fresh := *c
	fresh.notes = &notes{}
	return &fresh
}

// String returns the server's address without credentials or parameters.
func (c *Client) String() string {
	return (&url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: c.base.Path}).String()
}

type notes struct {
	sync.Mutex
	warnings []string
}

// Warnings returns the distinct warnings that the server has sent. partial says
// that one of them is not a remark on PromQL, and so may stand for a store that
// did not answer.
func (c *Client) Warnings() (warnings []string, partial bool) {
	c.notes.Lock()
	defer c.notes.Unlock()
	warnings = slices.Sorted(slices.Values(c.notes.warnings))
	return warnings, slices.ContainsFunc(warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") })
}

func (c *Client) note(warning string) {
	const most = 10
	c.notes.Lock()
	defer c.notes.Unlock()
	keep := len(c.notes.warnings) < most || len(c.notes.warnings) < 2*most && !strings.HasPrefix(warning, "PromQL ")
	if keep && !slices.Contains(c.notes.warnings, warning) {
		c.notes.warnings = append(c.notes.warnings, warning)
	}
}

// call sends form to an API endpoint and returns the answer's data.
func (c *Client) call(ctx context.Context, endpoint string, form url.Values) (gjson.Result, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return gjson.Result{}, ctx.Err()
	}
	form.Set("partial_response", "false")   // Thanos
	form.Set("max_source_resolution", "0s") // Or Thanos may answer with means of five minutes.
	form.Set("deny_partial_response", "1")  // VictoriaMetrics
	form.Set("nocache", "1")                // Or VictoriaMetrics moves the start and the end.

	wait := backoff.NewExponentialBackOff()
	wait.InitialInterval, wait.Multiplier = 200*time.Millisecond, 2
	var last error
	data, err := backoff.Retry(ctx, func() (gjson.Result, error) {
		data, err := c.try(ctx, endpoint, form)
		last = err
		if failure, ok := errors.AsType[transient](err); !ok {
			err = backoff.Permanent(err)
		} else if failure.after > 0 {
			err = backoff.RetryAfter(failure.after)
		}
		return data, err
	}, backoff.WithBackOff(wait), backoff.WithMaxTries(maxTries), backoff.WithMaxElapsedTime(time.Minute))
	if ctx.Err() != nil {
		return data, ctx.Err()
	}
	if err != nil {
		return data, last
	}
	return data, nil
}

// transient marks a failure that a later try may not meet.
type transient struct {
	error
	// after is the number of seconds that the server asked to be left alone.
	after int
}

func (c *Client) try(ctx context.Context, endpoint string, form url.Values) (gjson.Result, error) {
	address := c.base.JoinPath("api/v1", endpoint)
	// A GET survives redirects and read-only proxies, but only a short one.
	const longestGet = 2000
	method, encoded := http.MethodPost, form.Encode()
	if len(encoded) <= longestGet {
		method, address.RawQuery, encoded = http.MethodGet, strings.TrimPrefix(address.RawQuery+"&"+encoded, "&"), ""
	}
	req, err := http.NewRequestWithContext(ctx, method, address.String(), strings.NewReader(encoded))
	if err != nil {
		return gjson.Result{}, c.unreachable(err)
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.tenant != "" {
		req.Header.Set("X-Scope-OrgID", c.tenant)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return gjson.Result{}, c.unreachable(err)
	}
	defer resp.Body.Close()
	body, err := c.read(resp.Body)
	if err != nil {
		return gjson.Result{}, err
	}
	data, err := c.unwrap(resp, body)
	if failure, ok := errors.AsType[transient](err); ok {
		failure.after, _ = strconv.Atoi(resp.Header.Get("Retry-After")) // Without a number the back-off decides.
		return data, failure
	}
	return data, err
}

// read returns an answer's text. It reads in pieces, since one growing buffer
// would take over twice the limit before that was reached.
func (c *Client) read(body io.Reader) (string, error) {
	const pieceBytes = 4 << 20
	var pieces []string
	for len(pieces) <= maxAnswerBytes/pieceBytes {
		var piece strings.Builder
		if len(pieces) > 0 {
			piece.Grow(pieceBytes)
		}
		_, err := io.CopyN(&piece, body, pieceBytes)
		if pieces = append(pieces, piece.String()); errors.Is(err, io.EOF) {
			return strings.Join(pieces, ""), nil
		} else if err != nil {
			return "", transient{error: fmt.Errorf("the answer from %s broke off: %w; check the server and any proxy before it", c, err)}
		}
	}
	return "", fmt.Errorf("an answer from %s is over %d MiB; try a narrower selector", c, maxAnswerBytes>>20)
}
