package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"gpubooster/analyzer"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
)

type rulesCommand struct {
	rangeFlags
	Out         string            `default:"prometheus_rules.yml" help:"File to write, or - for standard output." placeholder:"FILE"`
	Tests       string            `help:"Also write unit tests for \"promtool test rules\" here." placeholder:"FILE"`
	Format      string            `default:"prometheus" enum:"prometheus,kubernetes" help:"A rule file (prometheus) or a PrometheusRule (kubernetes)."`
	HistoryOnly bool              `help:"Write only the recording rules of long reports, for a backfill with promtool."`
	Name        string            `name:"kubernetes.name" default:"gpu-booster" help:"Name of the PrometheusRule."`
	Namespace   string            `name:"kubernetes.namespace" help:"Namespace of the PrometheusRule." placeholder:"NAME"`
	Labels      map[string]string `name:"kubernetes.label" help:"Label of the PrometheusRule, for the operator's ruleSelector. Repeatable." placeholder:"KEY=VALUE"`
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
	cfg, w, err := g.writer(ctx, c.rangeFlags)
	if err != nil {
		return err
	}
	var unfit []rules.UnfitDefault
	if w.Fitted && !c.HistoryOnly {
		span, _ := c.span() // The writer has checked it.
		var warnings []string
		unfit, warnings = unfitDefaults(ctx, cfg, span)
		for _, warning := range warnings {
			fmt.Fprintln(streams.Err, warning)
		}
	}
	set, err := rules.Generate(cfg, w, unfit...)
	if err != nil {
		return err
	}
	if c.HistoryOnly {
		set = set.History()
	}
	for _, s := range set.Silent {
		fmt.Fprintf(streams.Err, "%s could never fire and is left out: %s.\n", s.Alert, s.Reason)
	}

	write := set.Write
	if kubernetes {
		write = func(w io.Writer) error {
			return set.WriteKubernetes(w, rules.Metadata{Name: c.Name, Namespace: c.Namespace, Labels: c.Labels})
		}
	}
	if c.Out == "-" {
		return write(streams.Out)
	}
	outputs := []files.Output{rules.File(c.Out, write)}
	if c.Tests != "" {
		outputs = append(outputs, rules.File(c.Tests, func(w io.Writer) error { return set.WriteTests(w, fromTests) }))
	}
	if _, err := files.Save(outputs...); err != nil {
		return err
	}
	alerts, records := set.Count()
	fmt.Fprintf(streams.Err, "Wrote %s: %s and %s\n", c.Out, report.Plural(alerts, "alerting rule"), report.Plural(records, "recording rule"))
	if c.Tests != "" {
		fmt.Fprintln(streams.Err, "Wrote", c.Tests)
	}
	return nil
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
	if c.HistoryOnly {
		return "", errors.New("--history-only writes no alert to test; remove --tests")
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
	path, err := filepath.Rel(filepath.Dir(tests), out)
	return filepath.ToSlash(path), err
}
