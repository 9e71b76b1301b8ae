package stack

import (
	"bytes"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/inventory"
	"gpubooster/internal/promapi"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
	"gpubooster/rules/backtest"
)

const (
	// ownRules is the file name that the rules API shows for our rules.
	ownRules = "(built in)"
	// scrapesPerFit is how often the rules are checked against what was scraped.
	scrapesPerFit = 6
	// fitMemory is how much of an earlier run's history the rules are fitted to.
	fitMemory = 24 * time.Hour
)

// alerting keeps the embedded Prometheus supplied with the user's rules and with
// ours, fitted to the engines and GPUs that it has scraped.
type alerting struct {
	cfg   *config.Config
	scope query.Scope
	log   *slog.Logger
	// theirs are the files given with --rules.
	theirs []backtest.File

	server *embedded.Server
	client *promapi.Client
	// since is where the history that counts begins. It stays put, so that an
	// engine that is gone keeps the alerts that say so.
	since model.Time
	// loaded is the text of our rules as the server has them.
	loaded []byte
}

// newAlerting reads and checks every file, so that a mistake in one stops the
// command before anything has started.
func newAlerting(configFile string, ruleFiles []string, log *slog.Logger) (*alerting, error) {
	cfg, err := config.Load(configFile)
	if err != nil {
		return nil, err
	}
	scope, err := inventory.ScopeOf(cfg)
	if err != nil {
		return nil, err
	}
	theirs, err := backtest.ReadFiles(ruleFiles...)
	if err != nil {
		return nil, err
	}
	return &alerting{cfg: cfg, scope: scope, log: log, theirs: theirs.Files, since: model.Now().Add(-fitMemory)}, nil
}

// start points the configuration at server, and gives that its first rules.
// They fit the history of an earlier run if
// there is one, since only those can take up that run's alerts.
func (a *alerting) start(ctx context.Context, server *embedded.Server) error {
	ctx = context.WithoutCancel(ctx) // A signal now is a stop, not a failure.
	address, access, err := server.OpenPrivate(ctx)
	if err != nil {
		return err
	}
	if a.client, err = promapi.NewClient(address, "", access); err != nil {
		return err
	}
	a.server, a.cfg.Prometheus.URL, a.cfg.Prometheus.Tenant, a.cfg.Prometheus.HTTP = server, address, "", access
	found, err := a.inventory(ctx)
	if err != nil {
		found = inventory.Expected()
	}
	return a.load(found)
}

func (a *alerting) inventory(ctx context.Context) (*query.Inventory, error) {
	return inventory.Read(ctx, a.client, a.scope, timespan.Span{From: a.since, To: model.Now()})
}

// keepFitted fits the rules again at every interval until ctx ends. If it cannot,
// the rules stay as they are.
func (a *alerting) keepFitted(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		found, err := a.inventory(ctx)
		if err == nil {
			err = a.load(found)
		}
		switch {
		case err == nil, failing, ctx.Err() != nil:
		case found == nil:
			a.log.Info("No engine's metrics were found to fit the alert rules to; will keep looking", "selector", a.cfg.Prometheus.Selector.Text)
		default:
			a.log.Warn("Cannot fit the alert rules; keeping the earlier ones", "err", err)
		}
		failing = err != nil
	}
}

// load gives the server the rules for an inventory, unless it has them.
func (a *alerting) load(found *query.Inventory) error {
	w, err := inventory.Writer(a.cfg, found)
	if err != nil {
		return err
	}
	set, err := rules.Generate(a.cfg, w)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := set.Write(&text); err != nil || bytes.Equal(text.Bytes(), a.loaded) {
		return err
	}
	ours, err := backtest.Load(ownRules, text.Bytes())
	if err != nil {
		return err
	}
	files := embedded.RuleFiles{}
	for _, file := range append(ours.Files, a.theirs...) {
		files[file.Name] = file.Groups
	}
	if err := a.server.SetRules(files); err != nil {
		return err
	}
	a.loaded = text.Bytes()

	if found.Fitted {
		alerts, _ := set.Count()
		var leftOut []string
		for _, s := range set.Silent {
			leftOut = append(leftOut, s.Alert)
		}
		a.log.Info("Fitted the alert rules to the scraped metrics", "alerts", alerts, "left_out", leftOut)
	}
	return nil
}
