package sim

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newServer(t *testing.T, c ServerConfig) *Server {
	t.Helper()
	s, err := NewServer(c)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// call posts body, or gets if there is none.
func call(ctx context.Context, s *Server, path, body string) *httptest.ResponseRecorder {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)))
	return w
}

func scrape(t *testing.T, s *Server) families {
	t.Helper()
	return parsePage(t, call(t.Context(), s, "/metrics", "").Body.String())
}

func TestWireFormat(t *testing.T) {
	const (
		text  = `{"id":"cmpl-0000000000000001","object":"text_completion","created":946684800,"model":"sim-32b","choices":`
		chat  = `{"id":"chatcmpl-0000000000000001","object":"chat.completion","created":946684800,"model":"sim-32b","choices":`
		chunk = `data: {"id":"chatcmpl-0000000000000001","object":"chat.completion.chunk","created":946684800,"model":"sim-32b","choices":`
		usage = `"usage":{"prompt_tokens":4,"total_tokens":6,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":0}}}`
	)
	for name, tc := range map[string]struct {
		path, body string
		want       []string
	}{
		"completion": {"/v1/completions", `{"prompt":[1,2,3,4],"max_tokens":2}`, []string{
			text + `[{"index":0,"text":" this reply","logprobs":null,"finish_reason":"length"}],` + usage,
		}},
		"streamed completion": {"/v1/completions", `{"prompt":["a b c d"],"max_tokens":2,"stream":true}`, []string{
			"data: " + text + `[{"index":0,"text":" this","logprobs":null,"finish_reason":null}]}`,
			"data: " + text + `[{"index":0,"text":" reply","logprobs":null,"finish_reason":"length"}]}`,
			"data: [DONE]",
		}},
		"chat": {chatPath, `{"model":"sim-32b","messages":[{"role":"user","content":[{"type":"text","text":"hi"}]}],"max_completion_tokens":2}`, []string{
			chat + `[{"index":0,"message":{"role":"assistant","content":" this reply"},"logprobs":null,"finish_reason":"length"}],` + usage,
		}},
		"streamed chat": {chatPath, `{"messages":[{"role":"user","content":"hi"}],"max_tokens":2,"stream":true,"stream_options":{"include_usage":true}}`, []string{
			chunk + `[{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}]}`,
			chunk + `[{"index":0,"delta":{"content":" this"},"logprobs":null,"finish_reason":null}]}`,
			chunk + `[{"index":0,"delta":{"content":" reply"},"logprobs":null,"finish_reason":"length"}]}`,
			chunk + `[],` + usage,
			"data: [DONE]",
		}},
		"running usage": {"/v1/completions", `{"prompt":"a b c d","max_tokens":2,"stream":true,"stream_options":{"include_usage":true,"continuous_usage_stats":true}}`, []string{
			"data: " + text + `[{"index":0,"text":" this","logprobs":null,"finish_reason":null}],"usage":{"prompt_tokens":4,"total_tokens":5,"completion_tokens":1}}`,
			"data: " + text + `[{"index":0,"text":" reply","logprobs":null,"finish_reason":"length"}],"usage":{"prompt_tokens":4,"total_tokens":6,"completion_tokens":2}}`,
			"data: " + text + `[],` + usage,
			"data: [DONE]",
		}},
		"models": {"/v1/models", "", []string{
			`{"object":"list","data":[{"id":"sim-32b","object":"model","created":946684800,"owned_by":"vllm","root":"sim-32b","max_model_len":32768}]}`,
		}},
		"tokenize": {"/tokenize", `{"prompt":[7,8]}`, []string{`{"count":2,"max_model_len":32768,"tokens":[7,8]}`}},
		"health":   {"/health", "", []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := call(t.Context(), newServer(t, DefaultServerConfig()), tc.path, tc.body)
				wantEqual(t, "status", w.Code, http.StatusOK)
				if diff := cmp.Diff(tc.want, strings.Split(strings.TrimSpace(w.Body.String()), "\n\n")); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	s := newServer(t, DefaultServerConfig())
	wantEqual(t, "HTTP series before any request", scrape(t, s)["http_requests_total"], nil)
	cases := []struct {
		body   string
		status int
		want   string
	}{
		{`{"model":"other","prompt":"a"}`, 404, "`other` does not exist"},
		{`{"prompt":`, 400, "not valid"},
		{`{"prompt":""}`, 400, "cannot be empty"},
		{`{"prompt":["a","b"]}`, 400, "one string"},
		{`{"prompt":[-1]}`, 400, "token ids"},
		{`{"prompt":"a","n":2}`, 400, "n=1"},
		{`{"prompt":"a","max_tokens":0}`, 400, "at least 1"},
		{`{"prompt":"a","max_tokens":32768}`, 400, "maximum context length is 32768"},
		{`{"prompt":"a","max_tokens":9223372036854775807}`, 400, "maximum context length"},
		{`{"prompt":"a","min_tokens":17}`, 400, "max_tokens=16"},
		{`{"prompt":"a","stream_options":{}}`, 400, "stream=True"},
	}
	for _, tc := range cases {
		w := call(t.Context(), s, "/v1/completions", tc.body)
		e := gjson.Get(w.Body.String(), "error")
		if w.Code != tc.status || e.Get("code").Int() != int64(tc.status) || !strings.Contains(e.Get("message").Str, tc.want) {
			t.Errorf("%s: got %d %s", tc.body, w.Code, w.Body)
		}
	}
	p := scrape(t, s)
	wantEqual(t, "4xx", p.sum("http_requests_total", "4xx", "/v1/completions"), float64(len(cases)))
	wantEqual(t, "HTTP series", len(p["http_requests_total"].GetMetric()), 1)
}

func TestAPIKeyGuardsOnlyV1(t *testing.T) {
	c := DefaultServerConfig()
	c.APIKey = "key"
	s := newServer(t, c)
	for _, tc := range []struct {
		path, header string
		want         int
	}{
		{"/v1/models", "", 401}, {"/v1/models", "Bearer no", 401}, {"/v1/models", "Bearer key", 200},
		{"/health", "", 200}, {"/metrics", "", 200},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, tc.path, nil)
		r.Header.Set("Authorization", tc.header)
		s.ServeHTTP(w, r)
		wantEqual(t, tc.path+" with "+tc.header, w.Code, tc.want)
	}
}

func TestRepliesAndCachedTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer(t, DefaultServerConfig())
		complete := func(extra string) gjson.Result {
			body := `{"prompt":"` + strings.Repeat("word ", 40) + `","max_tokens":5000` + extra + `}`
			return gjson.Parse(call(t.Context(), s, "/v1/completions", body).Body.String())
		}
		const cached, tokens = "usage.prompt_tokens_details.cached_tokens", "usage.completion_tokens"
		first, again := complete(""), complete("")
		wantEqual(t, "finish reason", first.Get("choices.0.finish_reason").Str, "stop")
		wantEqual(t, "words", int64(len(strings.Fields(first.Get("choices.0.text").Str))), first.Get(tokens).Int())
		wantEqual(t, "length of a repeat", again.Get(tokens).Int(), first.Get(tokens).Int())
		wantEqual(t, "cached in a repeat", again.Get(cached).Int(), 32)
		wantEqual(t, "cached with a salt", complete(`,"cache_salt":"x"`).Get(cached).Int(), 0)
		wantEqual(t, "length with min_tokens", complete(`,"min_tokens":4000`).Get(tokens).Int(), 4000)
		wantEqual(t, "length with ignore_eos", complete(`,"ignore_eos":true`).Get(tokens).Int(), 5000)
	})
}

func TestMetricsMatchWhatClientsSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := DefaultServerConfig()
		c.MaxModelLen, c.NumGPUBlocksOverride = 256, 32
		s := newServer(t, c)
		var clients sync.WaitGroup
		waits := make([]time.Duration, 20)
		for i := range waits {
			clients.Go(func() {
				began := time.Now()
				call(t.Context(), s, "/v1/completions", `{"prompt":"a b c","max_tokens":100,"ignore_eos":true,"stream":true}`)
				waits[i] = time.Since(began)
			})
		}
		clients.Wait()

		var waited time.Duration
		for _, w := range waits {
			waited += w
		}
		p := scrape(t, s)
		wantNear(t, "latency", p["vllm:e2e_request_latency_seconds"].GetMetric()[0].GetHistogram().GetSampleSum(), waited.Seconds(), 1e-6)
		wantEqual(t, "tokens", p.sum("vllm:generation_tokens_total"), 2000)
		wantEqual(t, "prompt tokens", p.sum("vllm:prompt_tokens_total"), 60)
		wantEqual(t, "preempted", p.sum("vllm:num_preemptions_total") > 0, true)
	})
}

func TestHangUpFreesTheRequest(t *testing.T) {
	s := newServer(t, DefaultServerConfig())
	server := httptest.NewServer(s)
	response, err := server.Client().Post(server.URL+"/v1/completions", "application/json",
		strings.NewReader(`{"prompt":"a","max_tokens":30000,"ignore_eos":true,"stream":true}`))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(response.Body).ReadString('\n'); err != nil {
		t.Error(err)
	}
	wantEqual(t, "running", scrape(t, s).sum("vllm:num_requests_running"), 1)
	_ = response.Body.Close()
	server.Close() // Waits for the handler.

	p := scrape(t, s)
	for _, name := range []string{"vllm:num_requests_running", "vllm:kv_cache_usage_perc", "vllm:request_success_total", "vllm:e2e_request_latency_seconds"} {
		wantEqual(t, name, p.sum(name), 0)
	}
	wantEqual(t, "tokens still count", p.sum("vllm:generation_tokens_total") > 0, true)
}
