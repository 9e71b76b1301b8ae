package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/config"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// sourceFlags say where history and objectives are. They override the file.
type sourceFlags struct {
	Config        string `help:"Configuration file. Default: booster.yaml, if there is one." placeholder:"FILE" env:"BOOSTER_CONFIG"`
	PrometheusURL string `help:"Address of Prometheus or a compatible server, with any path prefix. Default: http://127.0.0.1:9090, but rules and dashboards ask only a server that you name." placeholder:"URL" env:"BOOSTER_PROMETHEUS_URL"`
	Tenant        string `help:"Tenant to send as X-Scope-OrgID." placeholder:"NAME"`
	Selector      string `help:"Label matchers that choose the replicas, such as namespace=\"prod\"." placeholder:"MATCHERS"`
	GPUSelector   string `name:"gpu-selector" help:"Label matchers that choose the GPUs, if they differ." placeholder:"MATCHERS"`
}

func (f *sourceFlags) load() (*config.Config, error) {
	cfg, err := config.Load(f.Config)
	if err != nil {
		return nil, err
	}
	cfg.Prometheus.URL = cmp.Or(f.PrometheusURL, cfg.Prometheus.URL)
	cfg.Prometheus.Tenant = cmp.Or(f.Tenant, cfg.Prometheus.Tenant)
	cfg.Prometheus.Selector = cmp.Or(config.Located{Text: f.Selector}, cfg.Prometheus.Selector)
	cfg.GPUs.Selector = cmp.Or(config.Located{Text: f.GPUSelector}, cfg.GPUs.Selector)
	return cfg, nil
}

// writer returns the configuration and a writer of PromQL for it. If a server
// was named, the PromQL fits what that server holds in the range.
func (f *sourceFlags) writer(ctx context.Context, r rangeFlags) (*config.Config, query.Writer, error) {
	cfg, err := f.load()
	if err != nil {
		return nil, query.Writer{}, err
	}
	span, err := r.span()
	if err != nil {
		return nil, query.Writer{}, err
	}
	client, _, err := inventory.Connect(cfg)
	if err != nil {
		return nil, query.Writer{}, err
	}
	if f.PrometheusURL == "" && cfg.Prometheus.URL == config.DefaultPrometheusURL {
		w, err := inventory.Writer(cfg, inventory.Expected())
		return cfg, w, err
	}
	w, err := inventory.Fit(ctx, client, cfg, span)
	if warnings, partial := client.Warnings(); err == nil && partial {
		// What is fitted to a part of the metrics would lack alerts and panels for good.
		err = fmt.Errorf("%s may have listed only a part of its metrics, since it warned %q; try again when it is well", client, warnings)
	}
	return cfg, w, err
}

// rangeFlags choose a span of history.
type rangeFlags struct {
	Range string `help:"Length of the range, from 1m to 400d, such as 90m, 24h or 7d. Default: 24h, or all of a log." placeholder:"DURATION"`
	Start string `help:"Start of the range, written as --end is. It goes with --range or with --end." placeholder:"TIME"`
	End   string `help:"End of the range, such as 2027-01-31T12:00:00Z. Without a zone it is in UTC. Default: now, or the end of a log." placeholder:"TIME"`
}

// given returns what the flags say, with no defaults.
func (f rangeFlags) given() (part serverlog.Range, err error) {
	if part.Start, err = parseTime("--start", f.Start); err != nil {
		return part, err
	}
	if part.End, err = parseTime("--end", f.End); err != nil {
		return part, err
	}
	hasBothEnds := f.Start != "" && f.End != ""
	switch {
	case hasBothEnds && f.Range != "":
		return part, errors.New("give at most two of --start, --end and --range")
	case hasBothEnds && !part.Start.Before(part.End):
		return part, errors.New("--start must be before --end")
	case f.Range != "":
		span, err := timespan.Last(f.Range, 0)
		if err != nil {
			return part, fmt.Errorf("--range %w", err)
		}
		part.Length = span.Duration()
	}
	return part, nil
}

// parseTime returns the zero time for a flag that was not given.
func parseTime(flag, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range append([]string{time.RFC3339}, report.LocalLayouts...) {
		if t, err := time.Parse(layout, strings.TrimSuffix(text, " UTC")); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%s %q is not a time; write it like 2027-01-31T12:00:00Z, or like \"2027-01-31 12:00\" for UTC", flag, text)
}

// span returns the range of Prometheus' history: by default, the last 24 hours.
func (f rangeFlags) span() (timespan.Span, error) {
	part, err := f.given()
	if err != nil {
		return timespan.Span{}, err
	}
	end, length := cmp.Or(part.End, time.Now().Truncate(time.Second)), cmp.Or(part.Length, 24*time.Hour)
	if f.Start != "" && f.Range != "" {
		end = part.Start.Add(length)
	} else if f.Start != "" {
		length = max(0, end.Sub(part.Start))
	}
	span, err := timespan.Last(model.Duration(length).String(), model.TimeFromUnixNano(end.UnixNano()))
	if err != nil {
		return span, fmt.Errorf("the time from --start to the end, %w", err)
	}
	return span, nil
}
