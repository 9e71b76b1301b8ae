// Package rules turns objectives and the catalog into Prometheus alerting and
// recording rules, and into the unit tests that promtool runs on them.
//
// Each alert, or family of alerts, has a file that holds its expression, its
// text, a story in which it fires and a story in which it stays quiet. To add
// one, write such a file, list it in [Generate] and give it an entry in
// docs/runbook.md.
package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/rulefmt"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/query"
)

// The groups of a rule file.
const (
	recordsGroup    = "gpu-booster.records"
	objectivesGroup = "gpu-booster.rules"
	budgetsGroup    = "gpu-booster.budgets"
	healthGroup     = "gpu-booster.health"
	dashboardsGroup = "gpu-booster.dashboards"
	historyGroup    = "gpu-booster.history"
	gpuHistoryGroup = "gpu-booster.history.gpus"
)

// interval is how often alerts and their records are evaluated. Long windows
// count events by adding up one recorded rate per interval.
const interval = time.Minute

// A Set is the content of a rule file.
type Set struct {
	// Silent lists the alerts that could never fire, which the file leaves out.
	Silent []Silent

	// groups are in the order in which they are best evaluated.
	groups    []group
	alerts    []alert
	writer    query.Writer
	unfit     []UnfitDefault
	generator *generator
}

// Silent names an alert that could never fire, and why.
type Silent struct{ Alert, Reason string }

// Generate returns the rules for cfg's objectives on the metrics that w knows.
// The unfit defaults do not page. The rules have passed Prometheus' own checks of a rule file.
func Generate(cfg *config.Config, w query.Writer, unfit ...UnfitDefault) (*Set, error) {
	g := &generator{Writer: w, cfg: cfg, unfit: unfit}
	g.Recorder, g.ForRules = g, true
	g.recordBudgets()
	for _, family := range []func(){
		g.highTTFT, g.lowThroughput, g.lowHitRate, g.highGPUUsage, g.highGPUMemory,
		g.budgetBurn,
		g.engineDown, g.modelDown, g.engineNeverUp, g.engineSlowStart, g.engineStalled, g.engineCrashLooping, g.cacheCorrupt, g.metricsAbsent, g.kvPressure,
		g.tapDown, g.clientsGivingUp,
		g.gpusMissing, g.fatalXID, g.uncorrectableECC, g.thermalThrottling,
	} {
		family()
	}
	g.pageOnce()

	s := &Set{Silent: g.silent, alerts: g.alerts, writer: w, unfit: unfit, generator: g}
	s.addGroup(recordsGroup, interval, "What the alerts read.", g.recordsReadBy(g.expressions()))
	s.addGroup(objectivesGroup, interval, "The objectives.", g.alertsOf(objectivesGroup))
	s.addGroup(budgetsGroup, interval, "Error budgets. A long window proves the burn, and a short one that it goes on.", g.alertsOf(budgetsGroup))
	s.addGroup(healthGroup, interval, "Faults of engines and GPUs.", g.alertsOf(healthGroup))
	history := map[time.Duration][]rule{}
	for _, r := range w.History() {
		history[r.Interval] = append(history[r.Interval], rule{Record: r.Name, Expr: r.Expr})
	}
	s.addGroup(historyGroup, query.HistoryInterval, "What long reports read. No alert needs it. Its windows must equal its interval.", history[query.HistoryInterval])
	s.addGroup(gpuHistoryGroup, query.GPUHistoryInterval, "The same for GPUs.", history[query.GPUHistoryInterval])
	if err := s.validate(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Set) addGroup(name string, every time.Duration, comment string, rules []rule) {
	if len(rules) > 0 {
		s.groups = append(s.groups, group{Name: commented(name, comment), Interval: model.Duration(every), Rules: rules})
	}
}

// RecordFor adds the recording rules that some queries read and no alert does.
// write gets the writer to write those queries with.
func (s *Set) RecordFor(write func(query.Writer) []string) error {
	g := s.generator
	forAlerts := g.recordsReadBy(g.expressions())
	records := slices.DeleteFunc(g.recordsReadBy(write(g.Writer)), func(r rule) bool {
		return slices.ContainsFunc(forAlerts, func(other rule) bool { return other.Record == r.Record })
	})
	s.addGroup(dashboardsGroup, interval, "What dashboards read, beside the records of the alerts.", records)
	return s.validate()
}

// Alerting returns the alerts with the records that they read.
func (s *Set) Alerting() *Set {
	return s.only(recordsGroup, objectivesGroup, budgetsGroup, healthGroup)
}

// Reporting returns the rest: what long reports and dashboards read.
func (s *Set) Reporting() *Set { return s.only(dashboardsGroup, historyGroup, gpuHistoryGroup) }

// History returns the rules of long reports alone. They read no other rule, so
// promtool can compute their past.
func (s *Set) History() *Set { return s.only(historyGroup, gpuHistoryGroup) }

func (s *Set) only(groups ...string) *Set {
	part := *s
	part.groups = slices.DeleteFunc(slices.Clone(s.groups), func(g group) bool { return !slices.Contains(groups, g.Name.Value) })
	if !slices.Contains(groups, objectivesGroup) {
		part.Silent, part.alerts, part.unfit = nil, nil, nil
	}
	return &part
}

// Count returns the numbers of alerting and recording rules.
func (s *Set) Count() (alerts, records int) {
	for _, g := range s.groups {
		records += len(g.Rules)
	}
	return len(s.alerts), records - len(s.alerts)
}

type severity string

const (
	critical severity = "critical" // Clients suffer, or are about to.
	warning  severity = "warning"  // It can wait for working hours.
)

// An alert is an alerting rule with its tests.
type alert struct {
	name, group string
	severity    severity
	component   string
	subject     subject
	// goals are the objectives that the alert guards, if any.
	goals []goal
	// labels are further ones, beside those of its expression.
	labels model.LabelSet
	// isSymptom says that it stays quiet if another alert has paged for its deployment or GPU.
	isSymptom bool
	expr      string
	// The alert fires once expr has held for wait, and until it has not for linger.
	wait, linger time.Duration
	// summary and description are Prometheus templates.
	summary, description string
	fires                func(*story) firing
	quiet                func(*story)
	// firesAtTap, unless nil, is a story in which only the tap sees the fault.
	firesAtTap func(*story) firing
}

// A subject is what an alert is about, and so says which labels it has.
type subject int

const (
	aDeployment subject = iota // A deployment, or one of its replicas.
	aTarget                    // A target, or none, whose model may not be known.
	aHost                      // The GPUs of an exporter, or one of them.
)

func (g *generator) rule(a alert) rulefmt.Rule {
	annotations := g.links(a)
	annotations["summary"], annotations["description"] = a.summary, a.description
	return rulefmt.Rule{
		Alert: a.name, Expr: a.expr, For: model.Duration(a.wait), KeepFiringFor: model.Duration(a.linger),
		Labels: g.labels(a), Annotations: annotations,
	}
}

// Pieces of templates.
const (
	theTarget  = "{{ $labels.instance }}"
	theGPU     = "GPU {{ or $labels.gpu $labels.uuid }} on " + theTarget
	percentage = "{{ $value | humanizePercentage }}"
	multiple   = `{{ $value | printf "%.1f" }}`
	whole      = `{{ $value | printf "%.0f" }}`
)

// theDeployment is a template for a name such as "llama-8b in prod".
func (g *generator) theDeployment() string {
	text := `{{ or $labels.model_name "the model" }}`
	if len(g.Identity) > 0 {
		text += fmt.Sprintf("{{ with $labels.%s }} in {{ . }}{{ end }}", g.Identity[len(g.Identity)-1])
	}
	return text
}

// theReplica is a template for a pod's name, or else an address.
func (g *generator) theReplica() string {
	return fmt.Sprintf("{{ or $labels.%s $labels.instance }}", g.Pod)
}

// A generator collects the rules of each family of alerts.
type generator struct {
	query.Writer
	cfg                  *config.Config
	records, lateRecords []rule
	alerts               []alert
	silent               []Silent
	unfit                []UnfitDefault
}

func (g *generator) add(a alert) { g.alerts = append(g.alerts, g.spareUnfit(a)) }

func (g *generator) alertsOf(group string) (rules []rule) {
	for _, a := range g.alerts {
		if a.group == group {
			rules = append(rules, rule{Rule: g.rule(a)})
		}
	}
	return rules
}

func (g *generator) silence(name, reason string) {
	if s := (Silent{name, reason}); !slices.Contains(g.silent, s) {
		g.silent = append(g.silent, s)
	}
}

// needs reports whether all the signals exist, and otherwise silences the alert.
func (g *generator) needs(name string, signals ...*catalog.Signal) bool {
	for _, s := range signals {
		if !g.Has(s) {
			g.silence(name, noMetric(s))
			return false
		}
	}
	return true
}

func noMetric(s *catalog.Signal) string {
	return fmt.Sprintf("the server has no metric for %q, such as %s", s.Title, s.Sources[0][0].Metric)
}
