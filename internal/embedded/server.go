// Package embedded runs Prometheus' own scraper, storage, query engine, rules
// manager and HTTP API inside this process, so that someone with only a model
// server has something to query. It also writes history for such a server to serve.
package embedded

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	commonconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/promslog"

	"gpubooster/internal/cli"
	"gpubooster/internal/listen"
)

// Options configures a Server. Only DataDir is required: with nothing else, the
// server offers the history in that folder on a free loopback port.
type Options struct {
	// DataDir holds a Prometheus TSDB. It is created if it is missing.
	DataDir string
	// Retention is how far behind the newest block older ones are kept, and
	// MaxBytes how large DataDir may grow before the oldest go. Zero means no limit.
	Retention time.Duration
	MaxBytes  int64
	// RetentionNotice is the time from the warning that history will be deleted to its deletion.
	RetentionNotice time.Duration

	// ListenAddress is a host and port. Empty means a free loopback port.
	ListenAddress string
	// WebConfigFile is an exporter-toolkit file that turns on TLS or basic auth.
	WebConfigFile string

	// Targets are scraped every ScrapeInterval, which they require.
	Targets        []Target
	ScrapeInterval time.Duration

	// Alertmanagers each get every alert of the rules given to SetRules.
	Alertmanagers []Alertmanager

	// Logger is told when a target starts or stops answering and when an alert
	// starts or ends, and gets the warnings and errors of Prometheus' packages.
	// Nil discards them.
	Logger *slog.Logger
}

// Server is a running Prometheus. Its admin and write APIs are off.
type Server struct {
	web       *listen.Server
	api       http.Handler
	evaluator *evaluator
	// closers stop the parts that have started, and run last to first.
	closers []func() error
}

// Start returns a server that is already answering queries and scraping. The
// context bounds only the start; the server runs until Close.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Logger == nil {
		opts.Logger = promslog.NewNopLogger()
	}
	s := &Server{}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// start checks the options and takes the port before it opens the data folder,
// so that a mistake in either leaves nothing on disk.
func (s *Server) start(ctx context.Context, opts Options) error {
	quiet := cli.Quiet(opts.Logger)
	registry := prometheus.NewRegistry()

	cfg, err := scrapeConfig(opts.Targets, opts.ScrapeInterval, quiet)
	if err != nil {
		return err
	}
	if s.web, err = listen.Open(ctx, opts.ListenAddress, opts.WebConfigFile); err != nil {
		return err
	}
	s.closers = append(s.closers, s.web.Close)

	db, err := openStore(opts, quiet, registry)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, db.Close)

	engine, err := newEngine(opts.DataDir, quiet, registry)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, engine.Close)

	scraper, err := newScraper(limitedStore{db}, quiet, registry)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, scraper.close)
	if err := scraper.start(ctx, cfg, opts.Targets, opts.Logger); err != nil {
		return err
	}

	sender, err := startDispatcher(cfg, opts.Alertmanagers, quiet, registry)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, sender.close)

	if s.evaluator, err = startEvaluator(db, engine, sender, s.URL(), opts.Logger, registry); err != nil {
		return err
	}
	s.closers = append(s.closers, s.evaluator.close)

	// A server that only offers history has nothing to record.
	ready := func() error { return nil }
	if len(opts.Targets) > 0 {
		ready = db.checkRecording
	}
	if err := ready(); err != nil {
		opts.Logger.Error("Not ready, and alerts are blind", "err", err)
	}
	s.api = withProbes(newHandler(cfg, db, engine, scraper.Manager, s.evaluator.Manager, sender.Manager, quiet, registry), ready)
	s.web.Serve(s.api, quiet)
	// Requests read from the storage, so they must end before it does.
	s.closers = append(s.closers, s.web.Close)
	return nil
}

// URL returns the base URL at which a client on this host reaches the server.
func (s *Server) URL() string { return s.web.URL() }

// OpenPrivate serves the API at a second address, for this process to query a
// server whose web configuration asks for a password that it does not know. The
// address is on loopback and needs the token in the returned configuration.
// Call it before the server is shared between goroutines.
func (s *Server) OpenPrivate(ctx context.Context) (address string, client commonconfig.HTTPClientConfig, err error) {
	private, err := listen.Open(ctx, "", "")
	if err != nil {
		return "", client, err
	}
	s.closers = append(s.closers, private.Close)
	token := rand.Text()
	private.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.api.ServeHTTP(w, r)
	}), promslog.NewNopLogger())
	client.Authorization = &commonconfig.Authorization{Type: "Bearer", Credentials: commonconfig.Secret(token)}
	return private.URL(), client, nil
}

// Wait blocks until ctx ends, and returns nil, or until the server can no
// longer accept connections, and returns why. Either way, call Close.
func (s *Server) Wait(ctx context.Context) error { return s.web.Wait(ctx) }

// Close cancels running queries, stops rules and scraping, and releases the data
// folder and the port. A second call does nothing.
func (s *Server) Close() error {
	var errs []error
	for _, stop := range slices.Backward(s.closers) {
		errs = append(errs, stop())
	}
	s.closers = nil
	return errors.Join(errs...)
}
