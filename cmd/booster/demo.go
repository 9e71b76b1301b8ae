package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"gpubooster/analyzer"
	"gpubooster/analyzer/planning"
	"gpubooster/analyzer/service"
	"gpubooster/analyzer/view"
	"gpubooster/dashboards"
	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/files"
	"gpubooster/internal/inventory"
	"gpubooster/internal/listen"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/sim"
	"gpubooster/internal/timespan"
	"gpubooster/rules"
	"gpubooster/stack"
)

type demoCommand struct {
	OutDir        string `default:"out" help:"Folder for the demo's files." placeholder:"DIR"`
	Serve         bool   `help:"Then serve the report as a page, until Ctrl-C."`
	ListenAddress string `name:"web.listen-address" default:"127.0.0.1:9412" help:"Address of that page."`
}

func (c *demoCommand) Run(ctx context.Context, streams cli.Streams, log *slog.Logger) (err error) {
	if err := os.MkdirAll(c.OutDir, 0o755); err != nil {
		return err
	}
	data, err := os.MkdirTemp("", "booster-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(data)) }()

	end := time.Now().Truncate(time.Hour)
	day := sim.DemoDay(end.Add(-24 * time.Hour))
	fmt.Fprintf(streams.Err, "Simulating a day of %d vLLM replicas with one incident...\n", len(day.Replicas))
	// The tuning needs nothing of the history, so it runs beside the day.
	var cure *stack.Cure
	var tuning errgroup.Group
	tuning.Go(func() (err error) {
		cure, err = stack.CureIncident(ctx, day)
		return err
	})
	history := embedded.NewHistory(data)
	if err := errors.Join(record(ctx, day, history), history.Close()); err != nil {
		return err
	}
	server, err := embedded.Start(ctx, embedded.Options{DataDir: data})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	cfg := config.Default()
	cfg.Prometheus.URL = server.URL()
	a, err := analyzer.New(cfg)
	if err != nil {
		return err
	}
	span := timespan.Span{From: model.TimeFromUnix(day.Start.Unix()), To: model.TimeFromUnix(end.Unix())}
	result, err := a.Analyze(ctx, span)
	if err != nil {
		return err
	}
	fmt.Fprintln(streams.Err)
	shown := view.Report{Result: result}
	if err := shown.Write(streams.Out, report.FormatText); err != nil {
		return err
	}
	paths, err := shown.Save(c.OutDir)
	if err != nil {
		return err
	}
	forecasts, err := forecastDouble(ctx, a, cfg, span)
	if err = errors.Join(err, tuning.Wait()); err != nil {
		return err
	}
	for _, next := range []struct {
		name    string
		subject report.Subject
	}{{"forecast", forecasts}, {"tuning", cure}} {
		saved, err := c.show(streams.Out, next.name, next.subject)
		if paths = append(paths, saved...); err != nil {
			return err
		}
	}
	more, err := c.saveMonitoring(cfg)
	if err != nil {
		return err
	}
	fmt.Fprintf(streams.Err, "\nWrote %s\nFor your own server: booster up --engine-url http://localhost:8000\n", strings.Join(append(paths, more...), ", "))
	if !c.Serve {
		return nil
	}
	page, err := listen.Open(ctx, c.ListenAddress, "")
	if err != nil {
		return err
	}
	fmt.Fprintf(streams.Err, "\nOpen %s, and stop with Ctrl-C. Prometheus API, for Grafana too: %s\n", page.URL(), server.URL())
	return service.New(ctx, a, service.Options{Range: day.Duration, End: model.TimeFromUnix(end.Unix()), Logger: log}).Serve(ctx, page)
}

// forecastDouble forecasts twice the traffic of a span.
func forecastDouble(ctx context.Context, a *analyzer.Analyzer, cfg *config.Config, span timespan.Span) (report.Subject, error) {
	m, err := a.Measure(ctx, span)
	if err != nil {
		return nil, err
	}
	answer, err := planning.Plan(ctx, m, cfg, planning.Question{Traffic: 2})
	return view.Forecasts{Answer: answer}, err
}

// show prints a part of the story, and saves it.
func (c *demoCommand) show(w io.Writer, name string, s report.Subject) (paths []string, err error) {
	fmt.Fprintf(w, "\n--- The %s ---\n\n", name)
	if err := report.Write(w, report.FormatText, s); err != nil {
		return nil, err
	}
	return report.Save(c.OutDir, name, s)
}

// saveMonitoring writes the rules and dashboards that would watch such a fleet.
func (c *demoCommand) saveMonitoring(cfg *config.Config) (paths []string, err error) {
	w, err := inventory.Writer(cfg, inventory.Expected())
	if err != nil {
		return nil, err
	}
	set, err := rules.Generate(cfg, w)
	if err != nil {
		return nil, err
	}
	rulesPath, dashboardsPath := filepath.Join(c.OutDir, "prometheus_rules.yml"), filepath.Join(c.OutDir, "dashboards")
	if err := set.RecordFor(func(w query.Writer) []string { return dashboards.Queries(cfg, w) }); err != nil {
		return nil, err
	}
	if _, err := files.Save(rules.File(rulesPath, set.Alerting().Write), rules.File(rules.ReportingPath(rulesPath), set.Reporting().Write)); err != nil {
		return nil, err
	}
	_, err = dashboards.Save(dashboardsPath, cfg, dashboards.Recorded(w))
	return []string{rulesPath, dashboardsPath}, err
}
