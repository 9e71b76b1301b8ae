package supervise_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/sim"
	"gpubooster/launcher/supervise"
)

// serve runs the simulator behind routes of the test's own.
func serve(t *testing.T, key string, routes map[string]http.HandlerFunc) *supervise.HTTPEngine {
	t.Helper()
	config := sim.DefaultServerConfig()
	config.APIKey = "right"
	engine, err := sim.NewServer(config)
	if err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", engine)
	for path, handler := range routes {
		mux.Handle(path, handler)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	endpoint, err := enginepage.ParseEndpoint(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	return supervise.NewHTTPEngine(endpoint, key, nil)
}

func TestProbe(t *testing.T) {
	sleeping := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"is_sleeping":true}`) }
	for name, c := range map[string]struct {
		key    string
		routes map[string]http.HandlerFunc
		want   error
	}{
		"with the key":  {"right", nil, nil},
		"only chat":     {"right", map[string]http.HandlerFunc{"/v1/completions": http.NotFound}, nil},
		"wrong key":     {"wrong", nil, supervise.ErrRefused},
		"no generation": {"right", map[string]http.HandlerFunc{"/v1/completions": http.NotFound, "/v1/chat/completions": http.NotFound}, supervise.ErrRefused},
		"asleep":        {"right", map[string]http.HandlerFunc{"/is_sleeping": sleeping}, supervise.ErrAsleep},
	} {
		engine := serve(t, c.key, c.routes)
		usage, err := engine.Probe(t.Context())
		if !errors.Is(err, c.want) || (usage.Completion == 1) != (c.want == nil) {
			t.Errorf("%s: got %+v, %v", name, usage, err)
		}
		for _, want := range []bool{c.want == nil, false} {
			if got, err := engine.Observe(t.Context()); err != nil || got != (supervise.Activity{Progressed: want}) {
				t.Errorf("%s: observed %+v, %v", name, got, err)
			}
		}
	}
	broken := serve(t, "right", map[string]http.HandlerFunc{"/v1/completions": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }})
	if _, err := broken.Probe(t.Context()); err == nil || errors.Is(err, supervise.ErrRefused) {
		t.Errorf("a 500 gave %v", err)
	}
}

func TestSleepIsReadFromTheMetrics(t *testing.T) {
	var awake atomic.Int32
	engine := serve(t, "", map[string]http.HandlerFunc{"/metrics": func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `vllm:generation_tokens_total{engine="0",model_name="m"} 0
vllm:engine_sleep_state{engine="0",model_name="m",sleep_state="awake"} %d
vllm:engine_sleep_state{engine="0",model_name="m",sleep_state="weights_offloaded"} %d
vllm:engine_sleep_state{engine="0",model_name="m",sleep_state="discard_all"} 0
`, awake.Load(), 1-awake.Load())
	}})
	for _, want := range []supervise.Activity{{Asleep: true}, {Woke: true}, {}} {
		if got, err := engine.Observe(t.Context()); err != nil || got != want {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		awake.Store(1)
	}
}
