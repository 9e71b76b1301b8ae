package embedded

import (
	"context"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	commonconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/discovery/targetgroup"
	"github.com/prometheus/prometheus/scrape"
	"github.com/prometheus/prometheus/storage"

	"gpubooster/internal/enginepage"
)

// scrapeConfig returns the Prometheus configuration that scrapes targets.
func scrapeConfig(targets []Target, interval time.Duration, log *slog.Logger) (*config.Config, error) {
	cfg, err := config.Load("", log)
	if err != nil {
		return nil, err
	}
	if len(targets) > 0 && interval < time.Millisecond {
		return nil, fmt.Errorf("scrape interval %s is under 1ms", interval)
	}
	seen := make(map[string]bool)
	for _, t := range targets {
		if seen[t.pool()] {
			return nil, fmt.Errorf("%s %s is given twice", t.Job, t.Name)
		}
		seen[t.pool()] = true

		pool := config.DefaultScrapeConfig
		pool.JobName = t.pool()
		pool.Scheme = t.URL.Scheme
		pool.MetricsPath = t.URL.Path
		pool.ScrapeInterval = model.Duration(interval)
		pool.BodySizeLimit, pool.SampleLimit = enginepage.MaxPageBytes, maxTargetSeries
		// Prometheus 3 otherwise refuses a page with a missing or odd content type.
		pool.ScrapeFallbackProtocol = config.PrometheusText0_0_4
		pool.HTTPClientConfig.Authorization = authorization(t.Credentials)
		if err := pool.Validate(cfg.GlobalConfig); err != nil {
			return nil, err
		}
		cfg.ScrapeConfigs = append(cfg.ScrapeConfigs, &pool)
	}
	return cfg, nil
}

// authorization returns a user's basic auth as one secret. The API shows a
// BasicAuth's user name, and some gateways take their token in that field.
func authorization(user *url.Userinfo) *commonconfig.Authorization {
	if user == nil {
		return nil
	}
	password, _ := user.Password()
	pair := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
	return &commonconfig.Authorization{Type: "Basic", Credentials: commonconfig.Secret(pair)}
}

// scraper scrapes a fixed list of targets and reports on their health.
type scraper struct {
	*scrape.Manager

	done    chan struct{}
	running sync.WaitGroup
}

func newScraper(db storage.AppendableV2, log *slog.Logger, reg prometheus.Registerer) (*scraper, error) {
	manager, err := scrape.NewManager(&scrape.Options{DiscoveryReloadOnStartup: true}, log, nil, nil, db, reg)
	if err != nil {
		return nil, err
	}
	return &scraper{Manager: manager, done: make(chan struct{})}, nil
}

// start returns once every target has a scrape loop. The manager makes them in
// the background, and would miss any that it made after being told to stop.
func (s *scraper) start(ctx context.Context, cfg *config.Config, targets []Target, log *slog.Logger) error {
	if len(targets) == 0 {
		return nil
	}
	if err := s.ApplyConfig(cfg); err != nil {
		return fmt.Errorf("configure scraping: %w", err)
	}
	updates := make(chan map[string][]*targetgroup.Group, 1)
	updates <- targetGroups(targets)
	close(updates)
	if err := s.Run(updates); err != nil {
		return fmt.Errorf("start scraping: %w", err)
	}
	for len(s.active()) < len(targets) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Millisecond):
		}
	}
	s.running.Go(func() { watchHealth(s.done, s.active(), log) })
	return nil
}

func targetGroups(targets []Target) map[string][]*targetgroup.Group {
	groups := make(map[string][]*targetgroup.Group, len(targets))
	for _, t := range targets {
		groups[t.pool()] = []*targetgroup.Group{{
			Source: t.pool(),
			Targets: []model.LabelSet{{
				model.AddressLabel:  model.LabelValue(t.URL.Host),
				model.JobLabel:      model.LabelValue(t.Job),
				model.InstanceLabel: model.LabelValue(t.Name),
			}},
		}}
	}
	return groups
}

func (s *scraper) active() []*scrape.Target {
	var all []*scrape.Target
	for _, pool := range s.TargetsActive() {
		all = append(all, pool...)
	}
	return all
}

// close stops the reports first, so that a scrape it cuts short is not blamed
// on the target.
func (s *scraper) close() error {
	close(s.done)
	s.running.Wait()
	s.Stop()
	return nil
}
