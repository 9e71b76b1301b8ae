// Package tap is a pass-through to an engine that measures what clients get. It
// changes, delays and retries nothing, and stores no text.
package tap

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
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
	// Recorder, unless nil, gets every generation.
	Recorder *Recorder
	Logger   *slog.Logger
	// Transport, unless nil, replaces the network.
	Transport http.RoundTripper
}

// A Tap is an http.Handler and a prometheus.Collector.
type Tap struct {
	*meters
	allow    []string
	recorder *Recorder
	proxy    httputil.ReverseProxy
}

// A route says how much of a request can be measured.
type route int

const (
	forbidden  route = iota
	unmeasured       // It is no inference.
	counted          // Its outcome is known, and not its latencies.
	generation       // The stream reader knows its replies.
)

// postRoutes are the routes that ordinary clients POST to.
var postRoutes = map[string]route{
	"/v1/chat/completions": generation, "/v1/completions": generation, "/v1/responses": generation, "/v1/messages": generation,

	"/v1/chat/completions/batch": counted, "/v1/embeddings": counted, "/v2/embed": counted, "/pooling": counted, "/classify": counted,
	"/rerank": counted, "/v1/rerank": counted, "/v2/rerank": counted, "/score": counted, "/v1/score": counted,
	"/v1/audio/transcriptions": counted, "/v1/audio/translations": counted,

	"/tokenize": unmeasured, "/detokenize": unmeasured, "/v1/messages/count_tokens": unmeasured,
}

var (
	// An id has no dot, slash or escape with which it could lead to another route.
	storedResponse = regexp.MustCompile(`^/v1/responses/[\w-]+$`)
	cancelResponse = regexp.MustCompile(`^/v1/responses/[\w-]+/cancel$`)
)

// routeOf matches the path as it was sent, so that no spelling of another route
// can pass for one of these.
func (t *Tap) routeOf(r *http.Request) route {
	path := r.URL.EscapedPath()
	posted := postRoutes[path]
	if cancelResponse.MatchString(path) {
		posted = unmeasured
	}
	isReadable := path == "/v1/models" || path == "/health" || storedResponse.MatchString(path)
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	isPreflight := r.Method == http.MethodOptions && (isReadable || posted != forbidden)
	switch {
	case r.Method == http.MethodPost && posted != forbidden:
		return posted
	case isRead && isReadable, isPreflight, slices.Contains(t.allow, path):
		return unmeasured
	default:
		return forbidden
	}
}

// New returns a tap to one engine.
func New(opts Options) *Tap {
	t := &Tap{meters: newMeters(opts.Objectives), allow: opts.Allow, recorder: opts.Recorder}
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
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header()["Content-Type"] = nil // The server would guess one where the engine gives none.
	x := &exchange{meters: t.meters, began: time.Now(), generation: route == generation, upload: upload{ReadCloser: r.Body, setDeadline: control.SetReadDeadline}}
	x.upload.whole.Store(r.ContentLength == 0)
	if x.generation {
		x.recorder, x.upload.captured = t.recorder, t.recorder.capture()
		x.stream.KeepText = x.upload.captured != nil
	}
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
	if x.upload.stalled.Load() {
		x.status = http.StatusRequestTimeout
		refuse(w, x.status, "the request's body stopped arriving")
		return
	}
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
