package projection

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/report"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

// measured returns a run of a server whose step takes 10 ms and 0.1 ms for each stream, with next to no prefill.
func measured(streams int) *result.Run {
	gap, requests := 0.01+0.0001*float64(streams), 10*streams
	return &result.Run{
		Scenario: result.Scenario{Model: "m", Concurrency: streams, InputTokens: 10, OutputTokens: 500},
		Requests: result.Requests{OK: requests}, InputTokens: new(int64(10 * requests)), OutputTokens: new(int64(500 * requests)),
		TPOT: &result.Latency{Mean: &gap}, E2E: &result.Latency{Mean: new(500 * gap)},
	}
}

func ask(streams int, changes ...engine.Change) Question {
	traffic := forecast.Traffic{Streams: streams, Requests: 10 * streams, Prompt: forecast.Between(10, 10), Output: forecast.Between(500, 500)}
	return Question{Levels: []Level{{"asked", traffic}}, Changes: changes, Objectives: config.Default().ForLoadTest}
}

func TestAForecastFollowsTheLoadAndAChange(t *testing.T) {
	runs := []*result.Run{measured(4), measured(16), measured(32), measured(64)}
	for want, q := range map[float64]Question{
		128 / 0.0228: ask(128),
		16 / 0.0116:  ask(128, engine.Change{Setting: "--max-num-seqs", Proposed: "16"}),
		128 / 0.0164: ask(128, engine.Change{Setting: "replicas", Proposed: "2"}),
	} {
		a, err := Project(runs, q)
		if err != nil {
			t.Fatal(err)
		}
		if got := a.Runs[0].Forecast["output_tokens_per_second"]; math.Abs(got.Value/want-1) > 0.07 || got.Low > want || got.High < want {
			t.Errorf("%v: got %+v, want %g", q.Changes, got, want)
		}
	}
}

func TestTooLittleDataNamesALoadTest(t *testing.T) {
	far := ask(1024)
	far.Levels[0].Traffic.Prompt = forecast.Between(8000, 8000)
	for q, runs := range map[*Question][]*result.Run{new(ask(8)): {measured(4)}, &far: {measured(1), measured(2)}} {
		_, err := Project(runs, *q)
		if _, isRefusal := errors.AsType[*forecast.RefusalError](err); !isRefusal || !strings.Contains(err.Error(), "booster-loadtest run --concurrency") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMisspeltSettingIsNamed(t *testing.T) {
	q := ask(16)
	q.Settings = []engine.Change{{Setting: "--max-num-sqs", Proposed: "64"}, {Setting: "--max-num-batched-tokens", Proposed: "4096"}}
	a, err := Project([]*result.Run{measured(4), measured(8)}, q)
	if err != nil {
		t.Fatal(err)
	}
	if said := strings.Join(a.Warnings, " "); !strings.Contains(said, "--max-num-sqs") || strings.Contains(said, "--max-num-batched-tokens") {
		t.Errorf("the warnings are %q", said)
	}
}

func TestARequestMustFitInTheKVCache(t *testing.T) {
	tiny := engine.Change{Setting: "--num-gpu-blocks-override", Proposed: "10"}
	had := ask(16)
	had.Settings = []engine.Change{tiny}
	for _, q := range []Question{had, ask(16, tiny)} {
		_, err := Project([]*result.Run{measured(4), measured(8)}, q)
		if err == nil || !strings.Contains(err.Error(), "510 tokens does not fit in a KV cache of 160") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAForecastIsNotReadAsAResult(t *testing.T) {
	a, err := Project([]*result.Run{measured(4), measured(8)}, ask(16))
	if err != nil {
		t.Fatal(err)
	}
	var text bytes.Buffer
	path := filepath.Join(t.TempDir(), "forecast.json")
	if err := errors.Join(report.Write(&text, report.FormatJSON, a), os.WriteFile(path, text.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if _, err := resultfile.Load(path); err == nil || !strings.Contains(err.Error(), "this is a forecast") {
		t.Errorf("got %v", err)
	}
}
