package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/grafana/regexp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/route"
	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/notifier"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/rules"
	"github.com/prometheus/prometheus/scrape"
	"github.com/prometheus/prometheus/util/features"
	"github.com/prometheus/prometheus/util/notifications"
	v1 "github.com/prometheus/prometheus/web/api/v1"
)

// Prometheus' defaults.
const (
	remoteReadConcurrency   = 10
	remoteReadFrameBytes    = 1 << 20
	notificationSubscribers = 16
)

// newHandler serves Prometheus' API under /api/v1.
func newHandler(cfg *config.Config, db *store, engine *promql.Engine, scraper *scrape.Manager,
	evaluator *rules.Manager, sender *notifier.Manager, log *slog.Logger, reg *prometheus.Registry,
) http.Handler {
	notices := notifications.NewNotifications(notificationSubscribers, reg)
	api := v1.NewAPI(
		engine, db,
		nil, // Nothing is appended through the API.
		db,
		func(context.Context) v1.ScrapePoolsRetriever { return scraper },
		func(context.Context) v1.TargetRetriever { return scraper },
		func(context.Context) v1.AlertmanagerRetriever { return sender },
		func() config.Config { return *cfg },
		map[string]string{}, // Prometheus' command-line flags.
		v1.GlobalURLOptions{},
		func(ready http.HandlerFunc) http.HandlerFunc { return ready },
		db, db.Dir(),
		false,    // Admin API.
		false, 0, // Search API.
		log,
		func(context.Context) v1.RulesRetriever { return evaluator },
		querySamples, remoteReadConcurrency, remoteReadFrameBytes,
		false,                    // Agent mode.
		regexp.MustCompile("^$"), // No origin: a web page must not read a loopback server.
		runtimeInfo(time.Now(), db.retention),
		&v1.PrometheusVersion{Version: prometheusVersion(), GoVersion: runtime.Version()},
		notices.Get, notices.Sub,
		reg, reg,
		nil,        // Statistics renderer.
		false, nil, // Remote write.
		false, false, false, // OTLP.
		lookbackDelta,
		false, false, // Type and unit labels; metadata in the WAL.
		nil, // Error code overrides.
		features.NewRegistry(),
		v1.OpenAPIOptions{},
		parser.NewParser(parser.Options{}),
		false, // Query cost API.
		queryTimeout,
	)
	router := route.New()
	api.Register(router)

	return http.StripPrefix("/api/v1", router)
}

// withProbes adds Prometheus' two probes and a start page to its API.
func withProbes(api http.Handler, ready func() error) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/api/v1/", api)
	mux.Handle("GET /-/healthy", plainText("Healthy."))
	mux.HandleFunc("GET /-/ready", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, "Not ready: "+err.Error()+".", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "Ready.")
	})
	mux.Handle("GET /{$}", plainText("This is GPU Booster's Prometheus API. Point booster-analyze or Grafana at this address."))
	return mux
}

func plainText(line string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, line) }
}

func runtimeInfo(started time.Time, retention time.Duration) func() (v1.RuntimeInfo, error) {
	return func() (v1.RuntimeInfo, error) {
		return v1.RuntimeInfo{
			StartTime:           started,
			ServerTime:          time.Now(),
			ReloadConfigSuccess: true,
			LastConfigTime:      started,
			GoroutineCount:      runtime.NumGoroutine(),
			GOMAXPROCS:          runtime.GOMAXPROCS(0),
			GOMEMLIMIT:          debug.SetMemoryLimit(-1),
			StorageRetention:    model.Duration(retention).String(),
		}, nil
	}
}

// prometheusVersion returns the release of Prometheus that is linked in, which
// clients choose features by, or "" if the binary does not record it. Release
// 3.16.0 is module version v0.316.0.
func prometheusVersion() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, dep := range build.Deps {
		if dep.Path != "github.com/prometheus/prometheus" {
			continue
		}
		var release, patch int
		if _, err := fmt.Sscanf(dep.Version, "v0.%d.%d", &release, &patch); err == nil {
			return fmt.Sprintf("%d.%d.%d", release/100, release%100, patch)
		}
	}
	return ""
}
