package main

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"gpubooster/analyzer"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
)

// requireCounts holds a report to what the clients saw.
func requireCounts(t *testing.T, report *analyzer.Result, clients peertest.Counts) {
	t.Helper()
	for name, want := range map[string]float64{
		"requests": float64(clients.Requests), "output_tokens": float64(clients.OutputTokens), "prompt_tokens": float64(clients.PromptTokens),
		"cache_hit_ratio": float64(clients.CachedTokens) / float64(clients.PromptTokens),
		"error_ratio":     float64(clients.Failed) / float64(clients.Requests+clients.Failed),
	} {
		got, measured := report.Figures[name]
		// An embeddings model has no replies to count.
		if !measured && want == 0 {
			continue
		}
		if !measured || math.Abs(got.Value-want) > 1e-9*want {
			t.Errorf("the report has %v as %s, and the clients %g", got, name, want)
		}
	}
}

func TestReportsOnCapturedPagesHaveTheClientsCounts(t *testing.T) {
	t.Parallel()
	for _, c := range peertest.Captures(t) {
		t.Run(c.Name, func(t *testing.T) {
			const length = 2 * time.Minute
			url := embeddedtest.Serve(t, func(h *embedded.History) (err error) {
				for i, job := range []string{"engine", "lmcache"}[:len(c.After)] {
					page, after := grown(t, c.Before[i], 1), grown(t, c.After[i], 1)
					for at := morning; at.Sub(morning) <= length; at = at.Add(15 * time.Second) {
						if at.Sub(morning) > 30*time.Second {
							page = after
						}
						gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return page, nil })
						err = errors.Join(err, h.Scrape(at, job, fmt.Sprint("a:", 8000+80*i), true, gather))
					}
				}
				return err
			})
			report := analyzeFrom(t, url, "", morning, length)
			if requireCounts(t, report, c.Clients); len(report.Models[0].Replicas) != 1 {
				t.Errorf("the replicas are %+v", report.Models[0].Replicas)
			}
		})
	}
}
