//go:build peers

package peertest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/enginepage"
)

func TestPeerStoresServeHistory(t *testing.T) {
	const scrapes = 3 * 24 * 60
	// The range crosses midnights, and is far older than any default retention.
	end := time.Date(2025, 3, 10, 12, 0, 0, 0, time.UTC)
	blocks := embeddedtest.Blocks(t, func(h *embedded.History) error {
		page := prometheus.NewRegistry()
		latency := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "latency_seconds", Buckets: []float64{1}})
		page.MustRegister(latency)
		for ago := scrapes - 1; ago >= 0; ago-- {
			latency.Observe(0.5)
			if err := h.Scrape(end.Add(-time.Duration(ago)*time.Minute), "engine", "a", ago != 100, page); err != nil {
				return err
			}
		}
		return nil
	})

	for _, store := range Stores() {
		t.Run(store.Name, func(t *testing.T) {
			url := store.Start(t, blocks)
			for query, want := range map[string]float64{
				`latency_seconds_bucket{le="1.0",job="engine",instance="a"}`: scrapes,
				`count_over_time(up[4d])`:                                    scrapes,
				`sum_over_time(up[4d])`:                                      scrapes - 1,
				`count_over_time(latency_seconds_count[4d])`:                 scrapes - 1,
			} {
				if got := embeddedtest.Query(t, url, query, end); len(got) != 1 || float64(got[0].Value) != want {
					t.Errorf("%s = %v, want %v", query, got, want)
				}
			}
		})
	}
}

func TestPeerLlamaServerCountsItsTokens(t *testing.T) {
	const tokens = 25
	url := LlamaServer(t)

	prompt := fmt.Sprintf(`{"model":%q,"prompt":"Hello","max_tokens":%d,"ignore_eos":true}`, LlamaModel, tokens)
	text, err := request(t.Context(), http.MethodPost, url+"/v1/completions", strings.NewReader(prompt))
	if err != nil {
		t.Fatal(err)
	}
	var reply struct{ Choices []struct{ Text string } }
	if err := json.Unmarshal(text, &reply); err != nil || len(reply.Choices) != 1 || len(strings.Fields(reply.Choices[0].Text)) != tokens {
		t.Fatalf("want %d words, got %s (%v)", tokens, text, err)
	}

	endpoint, err := enginepage.ParseEndpoint(url)
	if err != nil {
		t.Fatal(err)
	}
	server := embeddedtest.Start(t, embedded.Options{DataDir: t.TempDir(), Targets: []embedded.Target{{Job: embedded.EngineJob, Endpoint: endpoint}}, ScrapeInterval: 250 * time.Millisecond})
	embeddedtest.Await(t, server.URL(), fmt.Sprintf("llamacpp:tokens_predicted_total == %d", tokens))
}
