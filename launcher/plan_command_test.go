package launcher

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"gpubooster/internal/cli"
	"gpubooster/launcher/plan"
)

// parsePlan reads a command line in an empty folder that holds file as booster.yaml.
func parsePlan(t *testing.T, file string, args ...string) *PlanCommand {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("HF_HOME", ".")
	t.Setenv("HF_HUB_OFFLINE", "1")
	var c PlanCommand
	_, err := kong.Must(&c).Parse(args)
	if err := errors.Join(err, os.WriteFile("booster.yaml", []byte(file), 0o600)); err != nil {
		t.Fatal(err)
	}
	return &c
}

func runPlan(t *testing.T, file, args string) (string, error) {
	t.Helper()
	var out strings.Builder
	err := parsePlan(t, file, strings.Fields("--vllm ./absent "+args)...).Run(t.Context(), cli.Streams{Out: &out}, slog.New(slog.DiscardHandler))
	return out.String(), err
}

func TestPlanReadsFileVariablesAndFlags(t *testing.T) {
	for name, value := range map[string]string{"MODEL_NAME": "org/name", "TENSOR_PARALLEL_SIZE": "2", "BOOSTERCACHE_CHUNK_SIZE": "512", "CUDA_VISIBLE_DEVICES": "4,5"} {
		t.Setenv(name, value)
	}
	out, err := runPlan(t, "engine: {model: other, tensor_parallel_size: 8, port: 9000, download_dir: /weights}",
		"--format json --gpu-type h100 --drain-timeout 0s --vllm-arg=--seed=1 -- --port 9001 -q fp8")
	var got struct {
		Engine plan.Process
		Cache  plan.Process
		GPUs   []string
	}
	if err := errors.Join(err, json.Unmarshal([]byte(out), &got)); err != nil {
		t.Fatal(err, out)
	}
	const want = "serve org/name --host 127.0.0.1 --download-dir /weights --tensor-parallel-size 2 --seed 1 --port 9001 --quantization fp8 --kv"
	if !strings.Contains(got.Engine.String(), want) || !strings.Contains(got.Cache.String(), "--chunk-size 512") ||
		!slices.Equal(got.GPUs, []string{"4", "5"}) || !strings.Contains(out, `"drain_timeout_seconds": 0,`) {
		t.Errorf("got %s", out)
	}
}

func TestPlanFailsOnlyIfACheckDoes(t *testing.T) {
	if out, err := runPlan(t, "", "--profile deepseek-r1-8xh100 --gpu-type h100 --gpu-count 8"); err != nil {
		t.Error(err, out)
	}
	out, err := runPlan(t, "", "--profile deepseek-r1-8xh200 --gpu-type h100 --gpu-count 8")
	if _, failed := errors.AsType[cli.CheckError](err); !failed || !strings.Contains(out, "absent serve") {
		t.Error(err, out)
	}
}

func TestNoModelIsImplied(t *testing.T) {
	t.Setenv("MODEL_NAME", "")
	t.Setenv("TENSOR_PARALLEL_SIZE", "")
	for file, want := range map[string]bool{"": false, "engine: {port: 1}": false, "engine: {model: m}": true, "engine: {profile: p}": true} {
		if got, err := parsePlan(t, file).Configured(); got != want || err != nil {
			t.Errorf("%q: got %t, %v", file, got, err)
		}
	}
	if _, err := runPlan(t, "", ""); err == nil || !strings.Contains(err.Error(), "no model is named") {
		t.Error(err)
	}
}
