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
	probesDesc   = describe(catalog.LauncherProbes, "The launcher's own requests: probes of an engine that showed no progress, and those that verify its cache.", catalog.ResultLabel)
	tokensDesc   = describe(catalog.LauncherProbeTokens, "Tokens of probes, as the engine counted them.", catalog.KindLabel)
	verdictDesc  = describe(catalog.LauncherCacheVerdict, "1 for the verdict on whether the second cache tier changes the model's answers.", catalog.VerdictLabel)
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
	// verdict is empty until a second cache tier has been checked.
	verdict catalog.CacheVerdict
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

func (s *status) setVerdict(verdict catalog.CacheVerdict) { s.locked(func() { s.verdict = verdict }) }

func (s *status) countProbe(result string, u openai.Usage) {
	s.locked(func() {
		s.probes[result]++
		s.tokens.Prompt += u.Prompt
		s.tokens.Completion += u.Completion
	})
}

// Describe implements [prometheus.Collector].
func (s *status) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{stateDesc, restartsDesc, startupDesc, probesDesc, tokensDesc, verdictDesc} {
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
	oneIf := map[bool]float64{true: 1}
	for _, state := range catalog.LaunchStates {
		add(stateDesc, prometheus.GaugeValue, oneIf[state == s.state], string(state))
	}
	if s.verdict != "" {
		for _, verdict := range catalog.CacheVerdicts {
			add(verdictDesc, prometheus.GaugeValue, oneIf[verdict == s.verdict], string(verdict))
		}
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
	return s.routes(registry)
}

// Planning serves the routes of a launcher that does not know yet what it will start.
func Planning() http.Handler {
	s := &status{state: catalog.StateStarting, phase: "planning"}
	return s.routes(prometheus.NewRegistry())
}

func (s *status) routes(registry *prometheus.Registry) http.Handler {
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
