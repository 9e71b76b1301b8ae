// Package projection forecasts load tests that were not run, from the results of those that were.
package projection

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/modelspec"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
)

// A Question is some levels of load on a server that may differ from the measured one.
type Question struct {
	Levels []Level
	// Settings are those that the measured server had, as far as its results do not tell. Changes are made to it.
	Settings, Changes []engine.Change
	// Spec is the model's configuration, or nil.
	Spec       *modelspec.Spec
	Objectives func(model string) []slo.Objective
}

// A Level is one amount of load, with the name that its run would have.
type Level struct {
	Name    string
	Traffic forecast.Traffic
}

// predict forecasts the level. The streams of a steady closed loop that has no ramp-up of its
// own start over the time that a request takes, as those of a run do.
func (l Level) predict(model *forecast.Model, server forecast.Server) (*forecast.Forecast, error) {
	t := l.Traffic
	f, err := model.Forecast(server, t)
	if needsSpread := t.Streams > 1 && t.Requests == 0 && t.RampUp == 0; err != nil || !needsSpread {
		return f, err
	}
	request, _ := f.Figure(figure.Mean(catalog.E2E))
	t.RampUp = time.Duration(request.Value * float64(time.Second))
	return model.Forecast(server, t)
}

// An Answer is a forecast for each level. Its JSON has the form of a load test's, and is refused where a measurement is needed.
type Answer struct {
	Schema    int             `json:"schema"`
	Runs      []Run           `json:"runs"`
	Check     forecast.Check  `json:"check"`
	Changes   []engine.Change `json:"changes,omitempty"`
	Simulated bool            `json:"simulated"`
	Warnings  []string        `json:"warnings"`

	measured   []forecast.Observation
	objectives []slo.Objective
	// model is the fit, and server the one that was asked about.
	model  *forecast.Model
	server forecast.Server
}

// A Run has the likeliest values under the names of a measured run's, and their ranges under Forecast.
type Run struct {
	Name        string          `json:"name"`
	Tool        string          `json:"tool"`
	Scenario    result.Scenario `json:"scenario"`
	OutputRate  float64         `json:"output_tokens_per_second"`
	TotalRate   float64         `json:"total_tokens_per_second"`
	RequestRate float64         `json:"requests_per_second"`
	result.Latencies
	// Forecast holds each figure by its name in a report.
	Forecast map[string]forecast.Range `json:"forecast"`
	Verdict  slo.Verdict               `json:"verdict"`
}

// Project fits the runs, which must be of one server, and answers the question.
func Project(runs []*result.Run, q Question) (*Answer, error) {
	if err := checkOneServer(runs); err != nil {
		return nil, err
	}
	scenario := runs[0].Scenario
	a := &Answer{Schema: result.Schema, Changes: q.Changes, Warnings: []string{}, objectives: q.Objectives(scenario.Model)}
	server, hardware, err := describe(scenario, q)
	if err != nil {
		return nil, err
	}
	for _, c := range q.Settings {
		if _, err := server.With(c, hardware); errors.Is(err, forecast.ErrNotModelled) {
			a.Warnings = append(a.Warnings, "--had "+c.Setting+" changes nothing, since the model has no term for it.")
		}
	}
	for _, r := range runs {
		if a.Simulated = a.Simulated || r.Simulated; !isFaithful(r) {
			a.Warnings = append(a.Warnings, r.Name+" is left out of the fit, since it had failures, was cut short or was limited by its client.")
			continue
		}
		if s := r.Scenario; s.IsPooling() || s.Content.ThinkTime != "" || s.Plan.RampTo > 0 || r.Doubts[result.Buffered] > r.Requests.OK/20 {
			a.Warnings = append(a.Warnings, r.Name+" is left out of the fit, which cannot model embeddings, reranking, think time, a ramp or buffered replies.")
			continue
		}
		seen := Observe(r, server)
		if err := checkRoom(server, seen.Traffic); err != nil {
			return nil, fmt.Errorf("%s was served, so the size of the KV cache is wrong: %w", r.Name, err)
		}
		a.measured = append(a.measured, seen)
	}
	model, err := forecast.Fit(a.measured, hardware)
	if err != nil {
		return nil, err
	}
	for _, c := range q.Changes {
		if server, err = server.With(c, hardware); err != nil {
			return nil, err
		}
	}
	a.model, a.server = model, server
	if a.Check = model.Check; !server.KnowsKVSize() {
		a.Warnings = append(a.Warnings, "The size of the KV cache is not known, so it is taken never to fill. Give --kv-cache-tokens, which vLLM logs at start.")
	}
	for _, level := range q.Levels {
		if err := checkRoom(server, level.Traffic); err != nil {
			return nil, fmt.Errorf("%s: %w", level.Name, err)
		}
		f, err := level.predict(model, server)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", level.Name, err)
		}
		a.Runs = append(a.Runs, runOf(level, scenario, f, a.objectives))
	}
	return a, nil
}

// checkRoom refuses requests that vLLM would. The model would cut them to the size of the KV cache.
func checkRoom(s forecast.Server, t forecast.Traffic) error {
	if tokens, room := t.Prompt.Mean+t.Output.Mean, s.KVBlocks*s.BlockSize; tokens > float64(room) {
		return fmt.Errorf("a request of %.0f tokens does not fit in a KV cache of %d", tokens, room)
	}
	return nil
}

func checkOneServer(runs []*result.Run) error {
	var servers []string
	for _, r := range runs {
		s := r.Scenario
		if s.PrefillGPUs > 0 {
			return errors.New("the results do not say how many prefill and decode engines there were, so they cannot be fitted")
		}
		if name := strings.Join(strings.Fields(fmt.Sprint(s.Model, " ", s.GPU, " ", s.Engine.Framework, " ", s.Engine.Precision)), " ") + fmt.Sprintf(" on %d GPUs", s.GPUs); !slices.Contains(servers, name) {
			servers = append(servers, name)
		}
	}
	if len(servers) > 1 {
		return fmt.Errorf("the results are of %d servers, such as %s and %s; give those of one", len(servers), servers[0], servers[1])
	}
	return nil
}

func describe(s result.Scenario, q Question) (server forecast.Server, h forecast.Hardware, err error) {
	server = forecast.NewServer()
	server.Engines = max(len(s.URLs), 1)
	server.TensorParallel = s.GPUs / server.Engines
	var kvDType string
	for _, c := range q.Settings {
		if c.Setting == "--kv-cache-dtype" {
			kvDType = c.Proposed
		}
	}
	h = forecast.HardwareOf(q.Spec, s.GPU, kvDType)
	for _, c := range q.Settings {
		if server, err = server.Had(c, h); err != nil {
			break
		}
	}
	return server, h, err
}

// isFaithful reports whether a run shows what the server can do.
func isFaithful(r *result.Run) bool {
	hadFailures := r.Requests.Failed != nil && *r.Requests.Failed > r.Requests.OK/20
	return !hadFailures && !r.Interrupted && r.ClientLimited == "" && r.StalledSeconds == 0
}

// Observe turns a run into what a fit reads.
func Observe(r *result.Run, server forecast.Server) forecast.Observation {
	s, seen := r.Scenario, map[figure.Figure]float64{}
	for _, f := range append(latencyFigures(), figure.Throughput) {
		if value, isKnown := r.Figure(f); isKnown && value.IsExact() {
			seen[f] = value.Value
		}
	}
	prompt, output := meanLengths(r, seen)
	t := forecast.Traffic{
		Streams: s.Concurrency, RampUp: time.Duration(s.RampUpSeconds * float64(time.Second)), Requests: r.Requests.OK,
		Prompt: lengthsOf(s.InputTokens, prompt), Output: lengthsOf(s.OutputTokens, output),
	}
	if r.Steady != nil {
		t.Requests = 0
	}
	if s.Rate > 0 || s.Concurrency == 0 {
		t.Streams, t.Rate = 0, cmp.Or(s.Rate, *cmp.Or(r.RequestRate, new(0.0)))
	}
	if t.Requests == 0 && r.Tool == "inferencemax" {
		t.Requests = 10 * s.Concurrency // Its scripts send so many.
	}
	if hits, isKnown := r.Figure(figure.CacheHitRatio); isKnown {
		t.Reuse = hits.Value
	}
	return forecast.Observation{Server: server, Traffic: t, Seen: seen}
}

// meanLengths takes them from the counts or, in a file without any, from the latencies and the rates.
func meanLengths(r *result.Run, seen map[figure.Figure]float64) (prompt, output float64) {
	if r.Requests.OK > 0 && r.Requests.Cut == 0 && r.InputTokens != nil && r.OutputTokens != nil {
		return float64(*r.InputTokens) / float64(r.Requests.OK), float64(*r.OutputTokens) / float64(r.Requests.OK)
	}
	decoding, perToken := seen[figure.Mean(catalog.E2E)]-seen[figure.Mean(catalog.TTFT)], seen[figure.Mean(catalog.TPOT)]
	if decoding <= 0 || perToken == 0 || r.TotalRate == nil || r.OutputRate == nil || *r.OutputRate == 0 {
		return float64(r.Scenario.InputTokens), float64(r.Scenario.OutputTokens)
	}
	output = decoding/perToken + 1
	return output * (*r.TotalRate / *r.OutputRate - 1), output
}

// lengthsOf takes a stated length above the mean for the top of an even range, as the tools draw them.
func lengthsOf(stated int, mean float64) forecast.Lengths {
	if stated == 0 {
		return forecast.Lengths{Mean: mean, Spread: 0.5} // A trace or a prompt file, of whose lengths only the mean is kept.
	}
	return forecast.Lengths{Mean: mean, Reach: min(max(float64(stated)-mean, 0), mean)}
}

var latencies = []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E}

func latencyFigures() (all []figure.Figure) {
	for _, signal := range latencies {
		all = append(all, figure.Mean(signal))
		for _, p := range figure.Percentiles {
			all = append(all, figure.Percentile(signal, p))
		}
	}
	return all
}

func runOf(level Level, measured result.Scenario, f *forecast.Forecast, objectives []slo.Objective) Run {
	t := level.Traffic
	r := Run{Name: level.Name, Tool: result.ForecastTool, Forecast: map[string]forecast.Range{}, Verdict: f.Judge(objectives), Scenario: result.Scenario{
		Model: measured.Model, GPU: measured.GPU, Concurrency: t.Streams, Rate: t.Rate,
		InputTokens: int(t.Prompt.Mean + t.Prompt.Reach), OutputTokens: int(t.Output.Mean + t.Output.Reach),
	}}
	value := func(of figure.Figure) (float64, bool) {
		got, isGiven := f.Figure(of)
		if isGiven {
			r.Forecast[of.Name] = got
		}
		return got.Value, isGiven
	}
	r.OutputRate, _ = value(figure.Throughput)
	r.TotalRate, _ = value(figure.TotalThroughput)
	if t.Replay != nil {
		value(figure.CacheHitRatio)
	}
	r.RequestRate, _ = value(figure.Rate(catalog.Requests))
	for i, place := range []**result.Latency{&r.TTFT, &r.ITL, &r.TPOT, &r.E2E} {
		if mean, isGiven := value(figure.Mean(latencies[i])); isGiven {
			*place = &result.Latency{Mean: &mean, Percentiles: map[float64]float64{}}
			for _, p := range figure.Percentiles {
				(*place).Percentiles[p], _ = value(figure.Percentile(latencies[i], p))
			}
		}
	}
	return r
}
