package tap_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/prometheus/common/promslog"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"gpubooster/exporter/tap"
)

const (
	chat         = "/v1/chat/completions"
	role         = `data: {"choices":[{"delta":{"role":"assistant","content":""}}]}` + "\n\n"
	token        = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	second       = `data: {"choices":[{"delta":{"content":"b"},"index":1}]}` + "\n\n"
	finish       = `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}` + "\n\n"
	finishSecond = `data: {"choices":[{"delta":{},"finish_reason":"stop","index":1}]}` + "\n\n"
	usage        = `data: {"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":3}}` + "\n\n"
	done         = "data: [DONE]\n\n"
)

// A rig is a tap between a client and an engine.
type rig struct {
	*tap.Tap
	front, engine *httptest.Server
}

func newRig(t *testing.T, engine http.HandlerFunc) *rig {
	r := &rig{engine: httptest.NewServer(engine)}
	base, _ := url.Parse(r.engine.URL)
	r.Tap = tap.New(tap.Options{Engine: base, Allow: []string{"/version"}, Logger: promslog.NewNopLogger()})
	r.front = httptest.NewServer(r.Tap)
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	r.front.Close()
	r.engine.Close()
}

// counts waits for the requests to end, and returns each outcome and each
// histogram that has samples.
func (r *rig) counts(t *testing.T) string {
	r.close()
	families, err := r.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, f := range families {
		for _, m := range f.GetMetric() {
			name := strings.TrimPrefix(f.GetName(), "booster_tap_")
			if len(m.GetLabel()) > 0 {
				name = m.GetLabel()[0].GetValue()
			}
			if n := m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount()); n > 0 {
				found = append(found, fmt.Sprint(strings.NewReplacer("_seconds", "", "_total", "", "time_to_first_token", "ttft", "inter_token_latency", "itl",
					"time_per_output_token", "tpot", "request_duration", "e2e").Replace(name), "=", n))
			}
		}
	}
	return strings.Join(found, " ")
}

func stream(w http.ResponseWriter, events ...string) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range events {
		fmt.Fprint(w, e)
		w.(http.Flusher).Flush()
	}
}

func TestOutcomes(t *testing.T) {
	event := func(data string) string { return "event: any\ndata: " + data + "\n\n" }
	responseDelta := event(`{"delta":"a","type":"response.output_text.delta"}`)
	messageDelta := event(`{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}`)
	streams := func(events ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { stream(w, events...) }
	}
	answers := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for name, c := range map[string]struct {
		engine http.HandlerFunc
		want   string
	}{
		"stream":                  {streams(role, ": ping\n\n", token, token, finish, usage, done), "itl=1 output_tokens=3 e2e=1 ok=1 tpot=1 ttft=1"},
		"two choices":             {streams(token, second, token, second, second, finish, finishSecond, usage, done), "extra_choices=1 itl=1 output_tokens=3 e2e=1 ok=1 ttft=1"},
		"one of two choices ends": {streams(token, second, finish), "output_tokens=2 cut_short=1 ttft=1"},
		"Responses": {streams(responseDelta, responseDelta, event(`{"type":"response.incomplete","response":{"status":"incomplete","error":null,"usage":{"input_tokens":1,"output_tokens":3}}}`)),
			"itl=1 output_tokens=3 e2e=1 ok=1 tpot=1 ttft=1"},
		"Responses fails":         {streams(responseDelta, event(`{"type":"response.failed","response":{"status":"failed","error":{"message":"x"}}}`)), "output_tokens=1 stream_error=1 ttft=1"},
		"Responses ends early":    {streams(responseDelta), "output_tokens=1 cut_short=1 ttft=1"},
		"Responses, not streamed": {answers(200, `{"object":"response","status":"completed","error":null,"usage":{"input_tokens":1,"output_tokens":3}}`), "output_tokens=3 e2e=1 ok=1"},
		"Messages": {streams(event(`{"type":"message_start","message":{"usage":{"input_tokens":1,"output_tokens":0}}}`), messageDelta, messageDelta,
			event(`{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":3}}`), event(`{"type":"message_stop"}`)),
			"itl=1 output_tokens=3 e2e=1 ok=1 tpot=1 ttft=1"},
		"Messages fails":         {streams(messageDelta, event(`{"type":"error","error":{"type":"internal_error","message":"x"}}`)), "output_tokens=1 stream_error=1 ttft=1"},
		"Messages, not streamed": {answers(200, `{"type":"message","stop_reason":"end_turn","usage":{"input_tokens":1,"output_tokens":3}}`), "output_tokens=3 e2e=1 ok=1"},
		"without usage":          {streams(token, token, finish, done), "itl=1 output_tokens=2 e2e=1 ok=1 ttft=1"},
		"not streamed": {answers(200, `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":3}}`),
			"output_tokens=3 e2e=1 ok=1"},
		"error in a 200": {streams(token, `data: {"error":{"message":"x"}}`+"\n\n", done), "output_tokens=1 stream_error=1 ttft=1"},
		"ends early":     {streams(token), "output_tokens=1 cut_short=1 ttft=1"},
		"breaks off": {func(w http.ResponseWriter, _ *http.Request) {
			stream(w, token)
			panic(http.ErrAbortHandler)
		}, "output_tokens=1 cut_short=1 ttft=1"},
		"unreadable": {streams("data: ???\n\n"), "e2e=1 ok=1 unparsed_replies=1"},
		"400":        {answers(400, "{}"), "client_error=1"},
		"500":        {answers(500, "{}"), "server_error=1"},
		"no answer":  {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "server_error=1"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls atomic.Int64
			r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
				calls.Add(1)
				c.engine(w, r)
			})
			resp, err := http.Post(r.front.URL+chat, "application/json", strings.NewReader("{}"))
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			if _, err := io.ReadAll(resp.Body); (err != nil) != (name == "breaks off") {
				t.Errorf("reading the reply: %v", err)
			}
			if got := r.counts(t); got != c.want || calls.Load() != 1 {
				t.Errorf("%d calls gave %q, want %q", calls.Load(), got, c.want)
			}
		})
	}
}

func TestOnlyListedRoutesPass(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			w.WriteHeader(http.StatusTeapot)
		}
	})
	for request, want := range map[string]int{
		"POST " + chat: 200, "OPTIONS " + chat: 200, "GET /v1/models": 200, "GET /health": 200, "POST /v1/embeddings": 200, "POST /tokenize": 200,
		"GET /version": 200, "POST /v1/messages/count_tokens": 200, "GET /v1/responses/resp_1": 200, "POST /v1/responses/resp_1/cancel": 200, "POST /v2/rerank": 200,
		"GET /v1/responses/..": 404, "GET /v1/responses/a%2F..%2F..%2Fmetrics": 404, "POST /v1/responses/resp_1": 404,
		"POST /v1/load_lora_adapter": 404, "POST /sleep": 404, "GET /metrics": 404, "DELETE /v1/models": 404, "GET " + chat: 404,
		"POST /v1/completions/../load_lora_adapter": 404, "POST /v1/completions%2F..%2F..%2Fsleep": 404, "POST //v1/completions": 404,
	} {
		conn, err := net.Dial("tcp", r.front.Listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n", request)
		resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != want {
			t.Errorf("%s got %d, want %d", request, resp.StatusCode, want)
		}
	}
}

func TestBytesAndHeadersPassUnchanged(t *testing.T) {
	var pieces atomic.Pointer[[]string]
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, err := io.Copy(sum, r.Body)
		w.Header().Set("X-Saw", fmt.Sprintf("%x %s %s %q %v", sum.Sum(nil), r.Host, r.URL.RawQuery, r.Header["X-Forwarded-For"], err))
		stream(w, *pieces.Load()...)
	})
	rapid.Check(t, func(t *rapid.T) {
		reply := strings.Join(rapid.SliceOf(rapid.OneOf(rapid.SampledFrom([]string{role, token, finish, usage, done, strings.Repeat(token, 500)}), rapid.String())).Draw(t, "events"), "")
		var split []string
		for rest := reply; rest != ""; {
			n := rapid.IntRange(1+len(rest)/20, len(rest)).Draw(t, "piece")
			split, rest = append(split, rest[:n]), rest[n:]
		}
		pieces.Store(&split)
		upload := make([]byte, rapid.SampledFrom([]int{0, 1, 5000, 5000, 5000, 4 << 20}).Draw(t, "upload"))
		_, _ = rand.NewChaCha8([32]byte{}).Read(upload)

		req, _ := http.NewRequest(http.MethodPost, r.front.URL+chat+"?a=1;b=%zz", bytes.NewReader(upload))
		req.Host, req.Header["X-Forwarded-For"] = "gateway", []string{"192.0.2.1"}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		got, err := io.ReadAll(iotest.OneByteReader(resp.Body))
		want := fmt.Sprintf(`%x gateway a=1;b=%%zz ["192.0.2.1"] <nil>`, sha256.Sum256(upload))
		if saw := resp.Header.Get("X-Saw"); err != nil || string(got) != reply || saw != want {
			t.Fatalf("%d of %d bytes (%v); the engine saw %s, want %s", len(got), len(reply), err, saw, want)
		}
	})
}

// The engine here ends a request only when its cancel arrives.
func TestCancelsReachTheEngineAndLeakNothing(t *testing.T) {
	http.DefaultClient.CloseIdleConnections()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const clients, each = 10, 1000
	arrived := make([]chan struct{}, clients)
	for i := range arrived {
		arrived[i] = make(chan struct{})
	}
	var open sync.WaitGroup
	open.Add(clients * each)
	r := newRig(t, func(w http.ResponseWriter, r *http.Request) {
		defer open.Done()
		var client, i int
		body, _ := io.ReadAll(r.Body)
		if _, _ = fmt.Sscan(string(body), &client, &i); i%2 == 1 {
			stream(w, role, token)
		} else {
			arrived[client] <- struct{}{}
		}
		<-r.Context().Done()
	})
	var sending sync.WaitGroup
	for client := range clients {
		sending.Go(func() {
			for i := range each {
				ctx, cancel := context.WithCancel(t.Context())
				if i%2 == 0 {
					go func() {
						<-arrived[client]
						cancel()
					}()
				}
				req, _ := http.NewRequestWithContext(ctx, http.MethodPost, r.front.URL+chat, strings.NewReader(fmt.Sprint(client, i)))
				if resp, err := r.front.Client().Do(req); err == nil {
					_, _ = io.ReadFull(resp.Body, make([]byte, len(role+token)))
					_ = resp.Body.Close()
				}
				cancel()
			}
		})
	}
	sending.Wait()
	open.Wait()
	if got, want := r.counts(t), "output_tokens=5000 abandoned_after_first_token=5000 abandoned_before_first_token=5000 ttft=5000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
