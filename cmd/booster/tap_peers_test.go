//go:build peers && unix

package main

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/inventory"
	"gpubooster/internal/peertest"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

func TestPeerTheTapLosesNothingAndGivesLlamaATTFT(t *testing.T) {
	const clients, each, tokens = 6, 30, 8
	front, cfg := peertest.FreeAddress(t).String(), config.Default()
	cfg.Prometheus.URL = startUp(t, upProcess(t, "--engine-url", peertest.LlamaServer(t), "--data-dir", t.TempDir(),
		"--tap.listen-address", front, "--tap.metrics-address", peertest.FreeAddress(t).String()))
	awaitScrapes := func() {
		embeddedtest.Await(t, cfg.Prometheus.URL,
			fmt.Sprintf("timestamp(llamacpp:tokens_predicted_total) > %v and on () timestamp(booster_tap_requests_total) > %[1]v", model.Now()))
	}
	awaitScrapes()
	var sending sync.WaitGroup
	for range clients {
		sending.Go(func() {
			for range each {
				if n, err := receiveTokens("http://"+front, tokens, true); err != nil || n != tokens {
					t.Errorf("received %d tokens: %v", n, err)
				}
			}
		})
	}
	sending.Wait()
	embeddedtest.Await(t, cfg.Prometheus.URL, fmt.Sprintf(`booster_tap_requests_total{outcome="ok"} == %d`, clients*each))
	awaitScrapes()

	// What rules and dashboards ask must agree with the report.
	client, scope, err := inventory.Connect(cfg)
	if err != nil {
		t.Fatal(err)
	}
	span, err := timespan.Last("5m", model.Now())
	if err != nil {
		t.Fatal(err)
	}
	found, err := inventory.Read(t.Context(), client, scope, span)
	if err != nil {
		t.Fatal(err)
	}
	tapGivesTTFT := figure.TapGives(query.Writer{Inventory: found, Scheme: cfg.Scheme}, catalog.TTFT)
	if deployments := embeddedtest.Query(t, cfg.Prometheus.URL, tapGivesTTFT, time.Now()); len(deployments) != 1 {
		t.Errorf("%s gives %v", tapGivesTTFT, deployments)
	}

	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	r, err := a.Analyze(t.Context(), span)
	if err != nil {
		t.Fatal(err)
	}
	if o := ttftOf(r); r.Tap == nil || r.Tap.Share != 1 || !slices.Contains(r.Tap.UsedFor, catalog.TTFT.Name) || o.Value == nil || o.Verdict != slo.Met && o.Verdict != slo.Missed {
		t.Errorf("the tap is %+v, and TTFT %+v", r.Tap, o)
	}
	if len(r.Models) != 1 || r.Figures["output_tokens"].Value != clients*each*tokens || r.Figures["error_ratio"].Value != 0 {
		t.Errorf("%d models, %v tokens, an error ratio of %v", len(r.Models), r.Figures["output_tokens"], r.Figures["error_ratio"])
	}
}
