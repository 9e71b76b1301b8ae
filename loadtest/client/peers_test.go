//go:build peers && unix

package client

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

func TestPeerLlamaLosesAndRepeatsNoRequest(t *testing.T) {
	const streams, each, tokens = 8, 40, 5
	address := peertest.LlamaServer(t)
	t.Cleanup(http.DefaultClient.CloseIdleConnections)
	c := newClient(t, address, Options{Timeout: time.Minute})
	var finished sync.WaitGroup
	for i := range streams {
		path, prompt := "/v1/completions", `"prompt":"Hello"`
		if i%2 == 0 {
			path, prompt = "/v1/chat/completions", `"messages":[{"role":"user","content":"Hello"}]`
		}
		body := fmt.Appendf(nil, `{%s,"max_tokens":%d,"ignore_eos":true,"stream":true,"stream_options":{"include_usage":true}}`, prompt, tokens)
		finished.Go(func() {
			var x Exchange
			for range each {
				c.Stream(t.Context(), path, body, true, &x)
				expect(t, &x, "", "")
				if x.Usage == nil || x.Usage.Completion != tokens || x.Usage.Cached == nil || x.Chunks != tokens || len(strings.Fields(x.Text)) != tokens {
					t.Errorf("%s: %d chunks of %q with usage %+v", path, x.Chunks, x.Text, x.Usage)
				}
			}
		})
	}
	finished.Wait()

	var x Exchange
	c.Stream(t.Context(), "/v1/completions", fmt.Appendf(nil, `{"prompt":%q,"stream":true}`, strings.Repeat("x", 5000)), false, &x)
	expect(t, &x, HTTP4xx, "context size")

	response, err := http.Get(address + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body)
	if want := fmt.Sprintf("\nllamacpp:tokens_predicted_total %d\n", streams*each*tokens); !strings.Contains(string(page), want) {
		t.Errorf("the server's page lacks %q:\n%s", want, page)
	}
}
