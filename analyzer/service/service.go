// Package service serves reports as a page, as JSON and as metrics, and posts
// them to Slack on a schedule.
package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/ledger"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/listen"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// An Analyzer is the part of analyzer.Analyzer that a service uses.
type Analyzer interface {
	Report(context.Context, analyzer.Query) (*analyzer.Result, error)
	Forecast(context.Context, analyzer.Query, planning.Question) (*planning.Answer, error)
	Ledger(context.Context, analyzer.Query, ledger.Question) (*ledger.Ledger, error)
	FirstScrape(context.Context, timespan.Span) (model.Time, error)
}

// Options configures a Service.
type Options struct {
	// Range is that of the metrics, of Slack, and of a page that names none.
	Range time.Duration
	// End, unless 0, stands for now.
	End model.Time
	// IsScraping says that the history may begin with the service. The page then
	// waits for the first scrape, and starts Range there.
	IsScraping bool
	// PageURL, unless empty, is the address at which readers of Slack reach the page. It has no slash at its end.
	PageURL string
	// Post, unless nil, is given the report at each time of Schedule.
	Post     func(context.Context, report.Document) error
	Schedule Schedule
	Logger   *slog.Logger
}

// A Service is an http.Handler.
type Service struct {
	http.Handler
	analyzer Analyzer
	opts     Options
	clock    func() time.Time
	store    *store
	posts    *prometheus.CounterVec
}

// New returns a service whose analyses end with ctx.
func New(ctx context.Context, a Analyzer, opts Options) *Service {
	s := &Service{analyzer: a, opts: opts, clock: time.Now, posts: newPostCounter()}
	s.store = newStore(ctx, question{length: opts.Range}, s.analyze)
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s.store}, s.posts)
	alive := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "OK") }

	mux := http.NewServeMux()
	for _, route := range s.routes() {
		mux.HandleFunc("GET /"+cmp.Or(route.name, "{$}"), s.servePage(route))
	}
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
