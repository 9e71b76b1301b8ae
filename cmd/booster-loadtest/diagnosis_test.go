package main

import (
	"net/http"
	"strings"
	"testing"

	"gpubooster/internal/sim"
)

// cappedLoad keeps eight times as many requests open as cappedSimulator runs at once.
const cappedLoad = " --concurrency 16 --requests 32 --input-tokens 64 --output-tokens 48"

func cappedSimulator(t *testing.T) *sim.Server {
	config := sim.DefaultServerConfig()
	config.TensorParallelSize, config.MaxNumSeqs = 8, 2
	handler, err := sim.NewServer(config)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

func TestARunIsDiagnosedFromTheEnginesPageAndKeepsItsFindings(t *testing.T) {
	t.Parallel()
	run := mustLoad(t, "--url "+serve(t, cappedSimulator(t))+cappedLoad)[0]
	if len(run.Findings) == 0 || run.Findings[0].Change == nil || run.Findings[0].Change.Setting != "--max-num-seqs" {
		t.Fatalf("the findings are %+v", run.Findings)
	}
	_, advice, _ := strings.Cut(mustReport(t, run.Path), "What to try")
	if !strings.Contains(advice, "--max-num-seqs "+run.Findings[0].Change.Proposed) || strings.Contains(advice, "no diagnosis") {
		t.Errorf("the stored run's report says %s", advice)
	}
}

func TestARunThroughAGatewayGetsNoCauseUntilItIsGivenThePage(t *testing.T) {
	t.Parallel()
	engine, gateway := cappedSimulator(t), http.NewServeMux()
	gateway.Handle("/v1/", engine)
	args := "--url " + serve(t, gateway) + " --concurrency 16 --requests 16 --input-tokens 64 --output-tokens 16"

	run := mustLoad(t, args)[0]
	_, advice, _ := strings.Cut(mustReport(t, run.Path), "What to try")
	if run.Findings != nil || !strings.Contains(advice, "--metrics-url") || strings.Contains(advice, "--max-num") {
		t.Errorf("the findings are %+v, and the report says %s", run.Findings, advice)
	}
	if run := mustLoad(t, args+" --metrics-url "+serve(t, engine))[0]; run.Findings == nil {
		t.Error("the engine's own page gave no diagnosis")
	}
}
