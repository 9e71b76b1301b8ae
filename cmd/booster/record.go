package main

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/promslog"

	"gpubooster/exporter"
	"gpubooster/exporter/gpus"
	"gpubooster/internal/embedded"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/gpu"
	"gpubooster/internal/sim"
)

// record plays a scenario into history, with the real exporter beside each
// engine on the scenario's clock.
func record(ctx context.Context, scenario sim.Scenario, history *embedded.History) error {
	sidecars := map[string]*sidecar{}
	_, err := sim.Play(ctx, scenario, func(s sim.Scrape) (err error) {
		if sidecars[s.Host] == nil {
			sidecars[s.Host] = newSidecar(4 * scenario.ScrapeInterval)
		}
		host := sidecars[s.Host]
		if s.Job == sim.EngineJob {
			if host.page, err = s.Gatherer.Gather(); err != nil {
				return err
			}
			return history.Scrape(s.Time, s.Job, s.Instance, s.Up, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return host.page, nil }))
		}
		host.driver.Set(s.GPUs)
		host.Poll(ctx, s.Time)
		return history.Scrape(s.Time, "exporter", s.Host+":9410", true, host)
	})
	return err
}

// A sidecar is an exporter with the simulated GPUs and engine page that it reads.
type sidecar struct {
	*exporter.Exporter
	driver sim.Driver
	page   []*dto.MetricFamily
}

func newSidecar(window time.Duration) *sidecar {
	s := &sidecar{}
	fetch := func(context.Context) (enginepage.Page, error) {
		if len(s.page) == 0 {
			return enginepage.Page{}, errors.New("the engine is down")
		}
		return enginepage.FromFamilies(s.page)
	}
	s.Exporter = exporter.New(exporter.Options{
		GPUs:    gpus.Options{Open: s.driver.Open},
		Engines: []exporter.Engine{{Name: "localhost:8000", Fetch: fetch, GPUs: new(gpu.Selection)}},
		Window:  window, Timeout: time.Minute, Logger: promslog.NewNopLogger(),
	})
	return s
}
