// Package tap is a pass-through to an engine that measures what clients get. It
// changes, buffers, retries and stores nothing.
package tap

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"gpubooster/internal/slo"
)

// Options configures a Tap.
type Options struct {
	// Engine is the base URL to forward to.
	Engine *url.URL
	// Allow lists paths to forward besides the inference routes.
	Allow []string
	// Objectives get a bucket edge at each of their targets.
	Objectives []slo.Objective
	Logger     *slog.Logger
	// Transport, unless nil, replaces the network.
	Transport http.RoundTripper
}

// A Tap is an http.Handler and a prometheus.Collector.
type Tap struct {
	*meters
	allow []string
	proxy httputil.ReverseProxy
}

// A route says how much of a request can be measured.
type route int

const (
	forbidden  route = iota
	unmeasured       // It is no inference.
	counted          // Its outcome is known, and not its latencies.
	generation       // The stream reader knows its replies.
)

// routeOf matches the path as it was sent, so that no spelling of another route
// can pass for one of these.
func (t *Tap) routeOf(r *http.Request) route {
	var inference route
	switch path := r.URL.EscapedPath(); path {
	case "/v1/chat/completions", "/v1/completions":
		inference = generation
	case "/v1/responses", "/v1/messages", "/v1/embeddings", "/v1/rerank", "/v1/score", "/v1/audio/transcriptions", "/v1/audio/translations":
		inference = counted
	case "/v1/models", "/health":
		if r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions {
			return unmeasured
		}
	default:
		if slices.Contains(t.allow, path) {
			return unmeasured
		}
	}
	switch {
	case r.Method == http.MethodPost:
		return inference
	case r.Method == http.MethodOptions && inference != forbidden:
		return unmeasured // A browser's preflight.
	default:
		return forbidden
	}
}

// New returns a tap to one engine.
func New(opts Options) *Tap {
	t := &Tap{meters: newMeters(opts.Objectives), allow: opts.Allow}
	if opts.Transport == nil {
		// A kept connection can be closed just as a request is written to it, as
		// llama.cpp does after every stream, and that request could not be sent again.
		opts.Transport = &http.Transport{DialContext: dialPatiently, DisableKeepAlives: true, DisableCompression: true, TLSHandshakeTimeout: 10 * time.Second}
	}
	t.proxy = httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(opts.Engine)
			r.Out.Host, r.Out.URL.RawQuery = r.In.Host, r.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, sent := r.In.Header[name]; sent {
					r.Out.Header[name] = values
				}
			}
			// A tunnel would lead to every route.
			r.Out.Header.Del("Connection")
			r.Out.Header.Del("Upgrade")
		},
		Transport:      opts.Transport,
		FlushInterval:  -1,
		BufferPool:     &bufferPool{},
		ModifyResponse: watch,
		ErrorHandler:   fail,
		ErrorLog:       slog.NewLogLogger(opts.Logger.Handler(), slog.LevelDebug), // The outcomes count these.
	}
	return t
}

type exchangeKey struct{}

// ServeHTTP implements http.Handler.
func (t *Tap) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := t.routeOf(r)
	if route == forbidden {
		refuse(w, http.StatusNotFound, "this route is not forwarded")
		return
	}
	// Else an early reply would wait for the rest of an upload.
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header()["Content-Type"] = nil // The server would guess one where the engine gives none.
	x := &exchange{meters: t.meters, began: time.Now(), generation: route == generation, upload: upload{ReadCloser: r.Body}}
	x.upload.whole.Store(r.ContentLength == 0)
	if route != unmeasured {
		// The proxy ends a reply that breaks off with a panic.
		defer x.finish(r.Context())
	}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.Body = &x.upload
	t.proxy.ServeHTTP(w, r)
}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func watch(resp *http.Response) error {
	exchangeOf(resp.Request).watch(resp)
	return nil
}

// fail answers a request to which the engine gave no reply.
func fail(w http.ResponseWriter, r *http.Request, _ error) {
	x := exchangeOf(r)
	x.upload.closeIfUnread(w.Header())
	if x.upload.broken.Load() && r.Context().Err() == nil {
		x.status = http.StatusBadRequest
		refuse(w, x.status, "the request's body is malformed")
		return
	}
	refuse(w, http.StatusBadGateway, "the engine did not answer")
}

// refuse answers in the shape of an engine's errors. message needs no escaping.
func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(`{"error":{"message":"booster tap: ` + message + `"}}` + "\n")) // The client has gone.
}

// A bufferPool holds buffers that fit many chunks. The proxy's own are four times as large.
type bufferPool struct{ pool sync.Pool }

const bufferBytes = 8 << 10

func (p *bufferPool) Get() []byte {
	if b, ok := p.pool.Get().(*[bufferBytes]byte); ok {
		return b[:]
	}
	return make([]byte, bufferBytes)
}

func (p *bufferPool) Put(b []byte) { p.pool.Put((*[bufferBytes]byte)(b)) }
