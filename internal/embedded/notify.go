package embedded

import (
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/config"
	"github.com/prometheus/prometheus/discovery/targetgroup"
	"github.com/prometheus/prometheus/notifier"

	"gpubooster/internal/enginepage"
)

// notificationQueue is Prometheus' default.
const notificationQueue = 10_000

// An Alertmanager is where alerts are sent.
type Alertmanager struct {
	// URL has any path prefix and no credentials, so it is safe to show.
	URL url.URL
	// Credentials, unless nil, are sent as basic auth.
	Credentials *url.Userinfo
}

// ParseAlertmanager accepts an Alertmanager's base URL or that of its alerts API.
// Errors never quote rawURL.
func ParseAlertmanager(rawURL string) (Alertmanager, error) {
	page, err := enginepage.ParseEndpoint(rawURL)
	page.URL.Path = strings.TrimSuffix(strings.TrimSuffix(page.URL.Path, "/metrics"), "/api/v2/alerts")
	return Alertmanager{page.URL, page.Credentials}, err
}

// dispatcher sends every alert to each of a fixed list of Alertmanagers.
type dispatcher struct {
	*notifier.Manager

	running sync.WaitGroup
}

// startDispatcher adds the Alertmanagers to cfg and returns a running dispatcher.
func startDispatcher(cfg *config.Config, alertmanagers []Alertmanager, log *slog.Logger, reg prometheus.Registerer) (*dispatcher, error) {
	addresses := map[*config.AlertmanagerConfig]model.LabelValue{}
	for _, am := range alertmanagers {
		set := config.DefaultAlertmanagerConfig
		set.Scheme, set.PathPrefix = am.URL.Scheme, am.URL.Path
		set.HTTPClientConfig.Authorization = authorization(am.Credentials)
		cfg.AlertingConfig.AlertmanagerConfigs = append(cfg.AlertingConfig.AlertmanagerConfigs, &set)
		addresses[&set] = model.LabelValue(am.URL.Host)
	}
	groups := map[string][]*targetgroup.Group{}
	for key, set := range cfg.AlertingConfig.AlertmanagerConfigs.ToMap() {
		groups[key] = []*targetgroup.Group{{Targets: []model.LabelSet{{model.AddressLabel: addresses[set]}}}}
	}

	d := &dispatcher{Manager: notifier.NewManager(&notifier.Options{QueueCapacity: notificationQueue, DrainOnShutdown: true, Registerer: reg}, model.UTF8Validation, log)}
	if err := d.ApplyConfig(cfg); err != nil {
		return nil, fmt.Errorf("configure Alertmanagers: %w", err)
	}
	updates := make(chan map[string][]*targetgroup.Group)
	d.running.Go(func() { d.Run(updates) })
	updates <- groups
	updates <- nil // Once this is taken, the first has been applied.
	return d, nil
}

// close returns when the alerts in the queue have been sent.
func (d *dispatcher) close() error {
	d.Stop()
	d.running.Wait()
	return nil
}
