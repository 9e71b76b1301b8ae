package tune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/measure"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/config"
	"gpubooster/internal/forecast"
	"gpubooster/internal/timespan"
	"gpubooster/loadtest/workload"
)

// historyFlags take the workload from what a deployment has served.
type historyFlags struct {
	PrometheusURL string         `name:"prometheus-url" placeholder:"URL" help:"Take the lengths and the shared share of prompts from this Prometheus."`
	Range         model.Duration `default:"24h" help:"How much of its history to read."`
	Selector      string         `placeholder:"MATCHERS" help:"Label matchers that choose one deployment there, such as namespace=\"prod\"."`
}

// apply makes a synthetic workload like the traffic of the deployment that serves a model.
func (f historyFlags) apply(ctx context.Context, cfg config.Config, served string, w *workload.Options) error {
	if f.PrometheusURL == "" {
		return nil
	}
	if w.PromptFile != "" || w.TraceFile != "" {
		return errors.New("--prometheus-url gives the workload, so it goes with neither --prompt-file nor --trace")
	}
	t, err := f.traffic(ctx, &cfg, served)
	if err != nil {
		return fmt.Errorf("--prometheus-url: %w", err)
	}
	w.InputDistribution, w.LeastInputTokens, w.InputTokens = drawn(t.Prompt)
	w.OutputDistribution, w.LeastOutputTokens, w.OutputTokens = drawn(t.Output)
	w.SharedPrefix, w.OutputIsStated = t.Reuse, true
	return nil
}

func (f historyFlags) traffic(ctx context.Context, cfg *config.Config, served string) (t forecast.Traffic, err error) {
	if cfg.Prometheus.URL = f.PrometheusURL; f.Selector != "" {
		cfg.Prometheus.Selector = config.Located{Text: f.Selector}
	}
	a, err := analyzer.New(cfg)
	if err != nil {
		return t, err
	}
	now := model.Now()
	m, err := a.Measure(ctx, timespan.Span{From: now.Add(-time.Duration(f.Range)), To: now})
	if err != nil {
		return t, err
	}
	deployments := m.Deployments
	if len(deployments) > 1 {
		deployments = slices.DeleteFunc(slices.Clone(deployments), func(g *measure.Group) bool { return g.Model != served })
	}
	if len(deployments) != 1 {
		return t, fmt.Errorf("%d deployments served %s in that range; choose one with --selector", len(deployments), served)
	}
	return planning.UsualTraffic(m, deployments[0])
}

// drawn returns the log-normal distribution of some lengths, and the shortest and longest to draw.
func drawn(l forecast.Lengths) (_ workload.Distribution, least, most int) {
	if l.Spread == 0 {
		return workload.Distribution{}, 0, int(math.Round(l.Mean))
	}
	d := workload.Distribution{Family: workload.LogNormal, Mean: l.Mean, Deviation: l.Mean * math.Sqrt(math.Expm1(l.Spread*l.Spread))}
	return d, 1, d.UsualMost()
}
