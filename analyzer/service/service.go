// Package service serves reports as a page, as JSON and as metrics, and posts
// them to Slack on a schedule.
package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/view"
	"gpubooster/internal/listen"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// An Analyzer is the part of analyzer.Analyzer that a service uses.
type Analyzer interface {
	Analyze(context.Context, timespan.Span) (*analyzer.Result, error)
	Compare(ctx context.Context, r *analyzer.Result, span timespan.Span, earlier time.Duration) error
}

// Options configures a Service.
type Options struct {
	// Range is that of the metrics, of Slack, and of a page that names none.
	Range time.Duration
	// End, unless 0, stands for now.
	End model.Time
	// Post, unless nil, is given the report at each time of Schedule.
	Post     func(context.Context, report.Document) error
	Schedule Schedule
	Logger   *slog.Logger
}

// A Service is an http.Handler.
type Service struct {
	http.Handler
	opts  Options
	store *store
	posts *prometheus.CounterVec
}

// New returns a service whose analyses end with ctx.
func New(ctx context.Context, a Analyzer, opts Options) *Service {
	s := &Service{opts: opts, posts: newPostCounter()}
	s.store = newStore(ctx, question{length: opts.Range, end: opts.End}, func(ctx context.Context, q question) (*analyzer.Result, error) {
		end := cmp.Or(q.end, model.TimeFromUnix(time.Now().Unix()))
		span := timespan.Span{From: end.Add(-q.length), To: end}
		r, err := a.Analyze(ctx, span)
		if err == nil && q.earlier > 0 {
			err = a.Compare(ctx, r, span, q.earlier)
		}
		return r, err
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s.store}, s.posts)
	alive := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "OK") }

	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.servePage)
	mux.HandleFunc("GET /api/v1/report", s.serveJSON)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /-/healthy", alive)
	mux.HandleFunc("GET /-/ready", alive) // It is of use without Prometheus too.
	s.Handler = mux
	return s
}

// Serve answers on server and does the scheduled work, until ctx ends or the
// server fails. It closes the server.
func (s *Service) Serve(ctx context.Context, server *listen.Server) error {
	defer server.Close()
	ctx, stop := context.WithCancel(ctx)
	var posting sync.WaitGroup
	defer posting.Wait()
	defer stop()
	if s.opts.Post != nil {
		posting.Go(func() { s.postOnSchedule(ctx) })
	}
	server.Serve(s, s.opts.Logger)
	return server.Wait(ctx)
}

// answer returns what a request asks for, with its HTTP status.
func (s *Service) answer(w http.ResponseWriter, r *http.Request) (question, snapshot, int) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	q, err := parseQuestion(s.store.pinned, r.URL.Query())
	if err != nil {
		return s.store.pinned, snapshot{err: err}, http.StatusBadRequest
	}
	switch last := s.store.get(r.Context(), q); {
	case last.result != nil:
		return q, last, http.StatusOK
	case errors.Is(last.err, errBusy):
		w.Header().Set("Retry-After", "5")
		return q, last, http.StatusTooManyRequests
	default:
		return q, last, http.StatusServiceUnavailable
	}
}

// document lays out the report with its age if it is stale, or why there is none.
func (s snapshot) document() report.Document {
	if s.result == nil {
		return report.Document{Title: "Performance report", Headline: report.Text{Text: "There is no report.", Tone: report.Bad}, Warnings: []string{s.err.Error()}}
	}
	d := view.Report{Result: s.result}.Document()
	if s.err != nil {
		d.Warnings = slices.Insert(d.Warnings, 0, fmt.Sprintf("This report is %s old: %v.", report.Duration(time.Since(s.made)), s.err))
	}
	return d
}

func (s *Service) servePage(w http.ResponseWriter, r *http.Request) {
	q, last, status := s.answer(w, r)
	d := last.document()
	d.Controls = &report.Controls{Picker: *q.form()}
	var page bytes.Buffer
	if err := report.WriteHTML(&page, d); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // The reader has gone.
}

func (s *Service) serveJSON(w http.ResponseWriter, r *http.Request) {
	_, last, status := s.answer(w, r)
	body := struct {
		*analyzer.Result
		AgeSeconds *float64 `json:"age_seconds,omitempty"`
		Error      string   `json:"error,omitempty"`
	}{Result: last.result}
	if last.result != nil {
		body.AgeSeconds = new(time.Since(last.made).Seconds())
	}
	if last.err != nil {
		body.Error = last.err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The reader has gone.
}
