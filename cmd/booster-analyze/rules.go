package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"gpubooster/analyzer"
	"gpubooster/dashboards"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
)

type rulesCommand struct {
	rangeFlags
	Out           string            `default:"prometheus_rules.yml" help:"File for the alerts, or - for standard output. Beside NAME.yml goes NAME.reporting.yml, with the records that reports and dashboards read." placeholder:"FILE"`
	Tests         string            `help:"Also write unit tests for \"promtool test rules\" here." placeholder:"FILE"`
	Format        string            `default:"prometheus" enum:"prometheus,kubernetes" help:"A rule file (prometheus) or a PrometheusRule (kubernetes)."`
	ReportingOnly bool              `xor:"only" help:"Write only the records that reports and dashboards read, to --out."`
	HistoryOnly   bool              `xor:"only" help:"Write only the recording rules of long reports, for a backfill with promtool."`
	RunbookURL    config.Link       `help:"Address of your copy of runbook.md, for each alert to link to." placeholder:"URL"`
	PageURL       config.Link       `help:"Address of the report page, for each alert to link to." placeholder:"URL"`
	GrafanaURL    config.Link       `help:"Address of the Grafana that has the dashboards, for each alert to link to." placeholder:"URL"`
	AlertLabels   map[string]string `name:"label" mapsep:"none" help:"Label to set on every alert, such as team=inference. Repeatable." placeholder:"KEY=VALUE"`
	Name          string            `name:"kubernetes.name" default:"gpu-booster" help:"Name of the PrometheusRule."`
	Namespace     string            `name:"kubernetes.namespace" help:"Namespace of the PrometheusRule." placeholder:"NAME"`
	Labels        map[string]string `name:"kubernetes.label" help:"Label of the PrometheusRule, for the operator's ruleSelector. Repeatable." placeholder:"KEY=VALUE"`
}

func (c *rulesCommand) Run(ctx context.Context, g *grammar, streams cli.Streams) error {
	kubernetes := c.Format == "kubernetes"
	if !kubernetes && (c.Namespace != "" || len(c.Labels) > 0) {
		return errors.New("the --kubernetes flags need --format kubernetes")
	}
	fromTests, err := c.pathFromTests(kubernetes)
	if err != nil {
		return err
	}
	set, err := c.generate(ctx, g, streams.Err)
	if err != nil {
		return err
	}
	parts := c.parts(set)
	first := parts[0]
	for _, s := range first.set.Silent {
		fmt.Fprintf(streams.Err, "%s could never fire and is left out: %s.\n", s.Alert, s.Reason)
	}
	if c.hasAlerts() && len(parts) == 1 {
		fmt.Fprintln(streams.Err, "These are the alerts. --reporting-only writes the records that reports and dashboards read.")
	}
	if c.Out == "-" {
		return c.writer(first)(streams.Out)
	}
	var outputs []files.Output
	for _, p := range parts {
		outputs = append(outputs, rules.File(p.path, c.writer(p)))
	}
	if c.Tests != "" {
		outputs = append(outputs, rules.File(c.Tests, func(w io.Writer) error { return first.set.WriteTests(w, fromTests) }))
	}
	if _, err := files.Save(outputs...); err != nil {
		return err
	}
	for _, p := range parts {
		alerts, records := p.set.Count()
		fmt.Fprintf(streams.Err, "Wrote %s: %s and %s\n", p.path, report.Plural(alerts, "alerting rule"), report.Plural(records, "recording rule"))
	}
	if c.Tests != "" {
		fmt.Fprintln(streams.Err, "Wrote", c.Tests)
	}
	return nil
}

func (c *rulesCommand) hasAlerts() bool { return !c.HistoryOnly && !c.ReportingOnly }

// generate returns all rules, and writes to warnings which default targets will not page.
func (c *rulesCommand) generate(ctx context.Context, g *grammar, warnings io.Writer) (*rules.Set, error) {
	cfg, w, err := g.writer(ctx, c.rangeFlags)
	if err != nil {
		return nil, err
	}
	alerts := &cfg.Alerts
	alerts.RunbookURL = cmp.Or(c.RunbookURL, alerts.RunbookURL)
	alerts.PageURL = cmp.Or(c.PageURL, alerts.PageURL)
	alerts.GrafanaURL = cmp.Or(c.GrafanaURL, alerts.GrafanaURL)
	if err := cfg.AddAlertLabels(c.AlertLabels); err != nil {
		return nil, fmt.Errorf("--label: %w", err)
	}
	var unfit []rules.UnfitDefault
	if w.Fitted && c.hasAlerts() {
		span, _ := c.span() // The writer has checked it.
		var lines []string
		unfit, lines = unfitDefaults(ctx, cfg, span)
		for _, line := range lines {
			fmt.Fprintln(warnings, line)
		}
	}
	set, err := rules.Generate(cfg, w, unfit...)
	if err != nil {
		return nil, err
	}
	return set, set.RecordFor(func(w query.Writer) []string { return dashboards.Queries(cfg, w) })
}

// A rulesPart is the content of one file, with the name that it has as a PrometheusRule.
type rulesPart struct {
	set        *rules.Set
	path, name string
}

// parts returns what to write, beginning with what goes to --out.
func (c *rulesCommand) parts(set *rules.Set) []rulesPart {
	alerting := rulesPart{set.Alerting(), c.Out, c.Name}
	reporting := rulesPart{set.Reporting(), rules.ReportingPath(c.Out), c.Name + "-reporting"}
	switch {
	case c.HistoryOnly:
		return []rulesPart{{set.History(), c.Out, c.Name}}
	case c.ReportingOnly:
		reporting.path = c.Out
		return []rulesPart{reporting}
	case reporting.path == "":
		return []rulesPart{alerting}
	default:
		return []rulesPart{alerting, reporting}
	}
}

func (c *rulesCommand) writer(p rulesPart) func(io.Writer) error {
	if c.Format != "kubernetes" {
		return p.set.Write
	}
	return func(w io.Writer) error {
		return p.set.WriteKubernetes(w, rules.Metadata{Name: p.name, Namespace: c.Namespace, Labels: c.Labels})
	}
}

// unfitDefaults returns the default targets that must not page, with a warning for each. If the
// history cannot be measured, the rules are still of use: all targets page, and a warning says so.
func unfitDefaults(ctx context.Context, cfg *config.Config, span timespan.Span) (unfit []rules.UnfitDefault, warnings []string) {
	var found []analyzer.UnfitDefault
	a, err := analyzer.New(cfg)
	if err == nil {
		found, err = a.UnfitDefaults(ctx, span)
	}
	if err != nil {
		return nil, []string{fmt.Sprintf("Every default target pages, since the history could not be checked against them: %v.", err)}
	}
	for _, u := range found {
		unfit, warnings = append(unfit, rules.UnfitDefault(u)), append(warnings, rules.UnfitDefault(u).String())
	}
	return unfit, warnings
}

// pathFromTests returns the rule file's path as promtool resolves it: from the
// folder of the tests.
func (c *rulesCommand) pathFromTests(kubernetes bool) (string, error) {
	if c.Tests == "" {
		return "", nil
	}
	if !c.hasAlerts() {
		return "", errors.New("--history-only and --reporting-only write no alert to test; remove --tests")
	}
	if kubernetes || c.Out == "-" || c.Tests == "-" {
		return "", errors.New("promtool tests a plain rule file; use --tests with --format prometheus and two file names")
	}
	out, err := filepath.Abs(c.Out)
	if err != nil {
		return "", err
	}
	tests, err := filepath.Abs(c.Tests)
	if err != nil {
		return "", err
	}
	if out == tests {
		return "", fmt.Errorf("--out and --tests both name %s; choose another file for the tests", c.Out)
	}
	if rules.ReportingPath(out) == tests {
		return "", fmt.Errorf("%s is for the records that reports and dashboards read; choose another file for the tests", c.Tests)
	}
	path, err := filepath.Rel(filepath.Dir(tests), out)
	return filepath.ToSlash(path), err
}
