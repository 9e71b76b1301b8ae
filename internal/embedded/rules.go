package embedded

import (
	"context"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/prometheus/prometheus/rules"

	"gpubooster/internal/cli"
)

// Prometheus' defaults.
const (
	ruleInterval    = time.Minute
	resendDelay     = time.Minute
	outageTolerance = time.Hour
)

// RuleFiles holds valid rule groups by the name of their file, which need not exist.
type RuleFiles map[string][]rulefmt.RuleGroup

// SetRules replaces the rules that the server evaluates. Alerts that keep their
// file, group, name and labels keep their state. Those of the first call take up
// the state that they had when a server last used the data folder, if that was
// within the hour. It is safe for concurrent use.
func (s *Server) SetRules(files RuleFiles) error { return s.evaluator.set(files) }

// evaluator evaluates rules that it is handed, where Prometheus would read files.
type evaluator struct {
	*rules.Manager

	address string
	cancel  context.CancelFunc

	mu    sync.Mutex
	files RuleFiles
}

// startEvaluator returns a running evaluator with no rules, for the server at address.
func startEvaluator(db *store, engine *promql.Engine, sender rules.Sender, address string, log *slog.Logger, reg prometheus.Registerer) (*evaluator, error) {
	external, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	e := &evaluator{address: address, cancel: cancel}
	send, journal := rules.SendAlerts(sender, address), &alertLog{log: log, firing: map[string]bool{}}
	// There is no grace period, with which a pending alert would begin its wait anew.
	e.Manager = rules.NewManager(&rules.ManagerOptions{
		Context:      ctx,
		GroupLoader:  e,
		QueryFunc:    rules.EngineQueryFunc(engine, db),
		Queryable:    db,
		AppendableV2: db,
		NotifyFunc: func(ctx context.Context, expr string, alerts ...*rules.Alert) {
			journal.note(alerts)
			send(ctx, expr, alerts...)
		},
		ExternalURL:     external,
		ResendDelay:     resendDelay,
		OutageTolerance: outageTolerance,
		Logger:          cli.Quiet(log),
		Registerer:      reg,
	})
	go e.Run()
	return e, nil
}

func (e *evaluator) set(files RuleFiles) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.files = files
	return e.Update(ruleInterval, slices.Sorted(maps.Keys(files)), labels.EmptyLabels(), e.address, nil)
}

// Load implements rules.GroupLoader. Only set leads here, and it holds the lock.
func (e *evaluator) Load(name string, _ bool, _ model.ValidationScheme) (*rulefmt.RuleGroups, []error) {
	return &rulefmt.RuleGroups{Groups: e.files[name]}, nil
}

// Parse implements rules.GroupLoader.
func (*evaluator) Parse(query string) (parser.Expr, error) {
	return parser.NewParser(parser.Options{}).ParseExpr(query)
}

func (e *evaluator) close() error {
	e.cancel()
	e.Stop()
	return nil
}

// alertLog logs each alert when it starts and when it ends, although the rules
// manager repeats both.
type alertLog struct {
	log *slog.Logger

	mu     sync.Mutex
	firing map[string]bool
}

func (l *alertLog) note(alerts []*rules.Alert) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range alerts {
		key, name := a.Labels.String(), a.Labels.Get(model.AlertNameLabel)
		others := labels.NewBuilder(a.Labels).Del(model.AlertNameLabel).Labels().String()
		switch ended := !a.ResolvedAt.IsZero(); {
		case !ended && !l.firing[key]:
			l.firing[key] = true
			l.log.Warn("Alert started", "alert", name, "labels", others, "summary", a.Annotations.Get("summary"), "description", a.Annotations.Get("description"))
		case ended && l.firing[key]:
			delete(l.firing, key)
			l.log.Info("Alert ended", "alert", name, "labels", others, "after", a.ResolvedAt.Sub(a.FiredAt).Round(time.Second))
		}
	}
}
