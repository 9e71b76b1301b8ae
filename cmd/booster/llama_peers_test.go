//go:build peers && unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/internal/timespan"
)

// receiveTokens asks llama-server for a completion and counts the tokens in the
// reply's text, each of which is a word.
func receiveTokens(engine string, limit int, stream bool) (int, error) {
	body := fmt.Sprintf(`{"model":%q,"prompt":"Hello","max_tokens":%d,"ignore_eos":true,"stream":%t}`, peertest.LlamaModel, limit, stream)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	resp, err := client.Post(engine+"/v1/completions", "application/json", strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("completion: %s", resp.Status)
	}
	var text strings.Builder
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		line := strings.TrimPrefix(lines.Text(), "data: ")
		if !strings.HasPrefix(line, "{") {
			continue
		}
		var reply struct{ Choices []struct{ Text string } }
		if err := json.Unmarshal([]byte(line), &reply); err != nil {
			return 0, err
		}
		for _, choice := range reply.Choices {
			text.WriteString(choice.Text)
		}
	}
	return len(strings.Fields(text.String())), lines.Err()
}

func TestPeerLlamaReportCountsWhatClientsReceived(t *testing.T) {
	engine := peertest.LlamaServer(t)
	// These tokens come before the first scrape, so they belong to no range.
	if _, err := receiveTokens(engine, 17, false); err != nil {
		t.Fatal(err)
	}
	cfg := config.Default()
	cfg.Prometheus.URL = startUp(t, upProcess(t, "--engine-url", engine, "--data-dir", t.TempDir()))
	awaitScrape := func() {
		embeddedtest.Await(t, cfg.Prometheus.URL, fmt.Sprintf("timestamp(llamacpp:tokens_predicted_total) > %v", model.Now()))
	}
	awaitScrape()

	received := 0
	for round := range 3 {
		var counts [6]int
		var clients sync.WaitGroup
		for i := range counts {
			clients.Go(func() {
				var err error
				if counts[i], err = receiveTokens(engine, 20+31*i+round, i%2 == 0); err != nil || counts[i] == 0 {
					t.Errorf("client %d received %d tokens: %v", i, counts[i], err)
				}
			})
		}
		clients.Wait()
		for _, n := range counts {
			received += n
		}
		awaitScrape()
	}

	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	for _, length := range []string{"5m", "1h", "24h"} {
		span, err := timespan.Last(length, model.Now())
		if err != nil {
			t.Fatal(err)
		}
		r, err := a.Analyze(t.Context(), span)
		if err != nil {
			t.Errorf("%s: %v", length, err)
			continue
		}
		got := r.Figures["output_tokens"].Value
		if math.Abs(got-float64(received)) > 1e-6 {
			t.Errorf("%s: the report has %g output tokens, and clients received %d", length, got, received)
		}
		if len(r.Models) != 1 || len(r.Models[0].Replicas) != 1 || r.Models[0].Replicas[0].Engine != catalog.LlamaCpp || r.Simulated {
			t.Errorf("%s: want one real llama.cpp replica, got %d models, simulated %t", length, len(r.Models), r.Simulated)
		}
	}
	t.Logf("clients received %d tokens", received)
}
