package supervise

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
)

func describe(name, help string, labels ...model.LabelName) *prometheus.Desc {
	names := []string{string(catalog.EngineLabel), string(catalog.ModelLabel)}
	for _, l := range labels {
		names = append(names, string(l))
	}
	return prometheus.NewDesc(name, help, names, nil)
}

var (
	stateDesc    = describe(catalog.LauncherState, "1 for the engine's present state.", catalog.StateLabel)
	restartsDesc = describe(catalog.LauncherRestarts, "Restarts of the engine.", catalog.CauseLabel)
	startupDesc  = describe(catalog.LauncherStartup, "Time from the last successful launch to readiness.")
	probesDesc   = describe(catalog.LauncherProbes, "One-token generations sent to an engine that showed no progress.", catalog.ResultLabel)
	tokensDesc   = describe(catalog.LauncherProbeTokens, "Tokens of probes, as the engine counted them.", catalog.KindLabel)
)

// status is what the routes show of a supervisor.
type status struct {
	address string

	mu       sync.Mutex
	model    string
	state    catalog.LaunchState
	phase    string
	startup  time.Duration
	restarts map[catalog.RestartCause]int
	probes   map[string]int
	tokens   openai.Usage
}

func newStatus(address, model string) *status {
	return &status{address: address, model: model, state: catalog.StateStarting, restarts: map[catalog.RestartCause]int{}, probes: map[string]int{}}
}

func (s *status) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *status) enter(state catalog.LaunchState) (before catalog.LaunchState) {
	s.locked(func() { before, s.state, s.phase = s.state, state, "" })
	return before
}

func (s *status) started(took time.Duration) {
	s.locked(func() { s.state, s.phase, s.startup = catalog.StateReady, "", took })
}

func (s *status) setPhase(phase string)                   { s.locked(func() { s.phase = phase }) }
func (s *status) setModel(name string)                    { s.locked(func() { s.model = name }) }
func (s *status) countRestart(cause catalog.RestartCause) { s.locked(func() { s.restarts[cause]++ }) }

func (s *status) knowsModel() (known bool) {
	s.locked(func() { known = s.model != "" })
	return known
}

func (s *status) countProbe(result string, u openai.Usage) {
	s.locked(func() {
		s.probes[result]++
		s.tokens.Prompt += u.Prompt
		s.tokens.Completion += u.Completion
	})
}

// Describe implements [prometheus.Collector].
func (s *status) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{stateDesc, restartsDesc, startupDesc, probesDesc, tokensDesc} {
		ch <- d
	}
}

// Collect implements [prometheus.Collector].
func (s *status) Collect(ch chan<- prometheus.Metric) {
	s.mu.Lock()
	defer s.mu.Unlock()
	add := func(d *prometheus.Desc, kind prometheus.ValueType, value float64, label ...string) {
		ch <- prometheus.MustNewConstMetric(d, kind, value, append([]string{s.address, strings.ToValidUTF8(s.model, "?")}, label...)...)
	}
	for _, state := range catalog.LaunchStates {
		present := 0.0
		if state == s.state {
			present = 1
		}
		add(stateDesc, prometheus.GaugeValue, present, string(state))
	}
	for _, cause := range catalog.RestartCauses {
		add(restartsDesc, prometheus.CounterValue, float64(s.restarts[cause]), string(cause))
	}
	if s.startup > 0 {
		add(startupDesc, prometheus.GaugeValue, s.startup.Seconds())
	}
	for _, result := range []string{catalog.ProbeOK, catalog.ProbeFailed, catalog.ProbeRefused} {
		add(probesDesc, prometheus.CounterValue, float64(s.probes[result]), result)
	}
	add(tokensDesc, prometheus.CounterValue, float64(s.tokens.Prompt), catalog.ProbePrompt)
	add(tokensDesc, prometheus.CounterValue, float64(s.tokens.Completion), catalog.ProbeOutput)
}

// Handler serves liveness, readiness and the metrics. Liveness is the launcher's
// own, so that nothing above it restarts an engine that is loading.
func (s *status) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	mux.HandleFunc("GET /-/healthy", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy.") })
	mux.HandleFunc("GET /-/ready", s.serveReady)
	return mux
}

// serveReady counts a sleeping engine as ready: a call to wake it must get through.
func (s *status) serveReady(w http.ResponseWriter, _ *http.Request) {
	var state catalog.LaunchState
	var phase string
	s.locked(func() { state, phase = s.state, s.phase })
	if state != catalog.StateReady && state != catalog.StateSleeping {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, strings.TrimSuffix(string(state)+": "+phase, ": "))
}
