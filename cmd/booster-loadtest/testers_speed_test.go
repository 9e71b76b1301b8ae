//go:build bench && linux

package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpubooster/internal/peertest"
)

// TestSpeedBesideOtherTesters gives each tool a load that all of them can keep up with. A short
// run before it takes the tool's start out of its CPU time. Our own reader takes the figures from its files.
func TestSpeedBesideOtherTesters(t *testing.T) {
	const streams, fewRequests, requests, tokens = 64, 192, 1024, 100
	program := peertest.Build(t, "booster-loadtest")
	tokenizer, err := filepath.Abs("../../internal/peertest/vllm/model")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("GUIDELLM__MAX_WORKER_PROCESSES", "1") // It has one core.
	// GuideLLM says that making its own prompts holds it back, so it gets a file.
	prompts := filepath.Join(t.TempDir(), "prompts.csv")
	row := fmt.Sprintf("Tell me a story about a GPU.,%d\n", tokens)
	if err := os.WriteFile(prompts, []byte("prompt,output_tokens_count\n"+strings.Repeat(row, requests)), 0o600); err != nil {
		t.Fatal(err)
	}
	// Each line takes the port, the requests, the tokenizer and the streams.
	others := map[string]string{
		"vllm bench serve": peertest.Program(t, "vllm/stand-in/vllm") + ` bench serve --backend openai-chat --endpoint /v1/chat/completions
			--base-url http://127.0.0.1:%d --model mock --num-prompts %d --tokenizer %s --max-concurrency %d
			--dataset-name random --random-input-len 32 --random-output-len ` + strconv.Itoa(tokens) + ` --disable-tqdm --save-result`,
		"GuideLLM": peertest.Program(t, "guidellm/bin/guidellm") + ` run --backend kind=openai_http,target=http://127.0.0.1:%d,model=mock
			--constraint kind=max_requests,count=%d --tokenizer kind=huggingface_auto,model=%s --profile kind=concurrent,streams=%d
			--data kind=csv_file,path=` + prompts + ` --disable-console-interactive`,
		"AIPerf": peertest.Program(t, "aiperf/bin/aiperf") + ` profile --url http://127.0.0.1:%d --model mock --request-count %d --tokenizer %s
			--concurrency %d --isl 32 --osl ` + strconv.Itoa(tokens) + ` --endpoint-type chat --streaming --use-server-token-count
			--workers-max 1 --record-processors 1 --ui-type none --no-gpu-telemetry --no-server-metrics`,
	}
	measure := func(t *testing.T, name string, client func(requests int) func(port int) []string) (timingError, cpuPerChunk float64) {
		start, whole := runTrial(t, "", client(fewRequests)), runTrial(t, "", client(requests))
		cpuPerChunk = (whole.cpuSeconds - start.cpuSeconds) / (whole.chunks - start.chunks)
		got, truth := whole.reported, whole.truth
		t.Logf("%-16s error in ms: TTFT %.3f / %.3f, ITL %.3f / %.3f; %.0f chunks per CPU-second", name,
			1e3*(got.TTFT.P50-truth.TTFT.P50), 1e3*(got.TTFT.P99-truth.TTFT.P99), 1e3*(got.ITL.P50-truth.ITL.P50), 1e3*(got.ITL.P99-truth.ITL.P99), 1/cpuPerChunk)
		// GuideLLM gives no gaps, so only first tokens can be compared among all.
		return math.Abs(got.TTFT.P50 - truth.TTFT.P50), cpuPerChunk
	}

	ownError, ownCPU := measure(t, "ours", func(requests int) func(int) []string { return ours(t, program, streams, requests, tokens) })
	leastError, leastCPU := math.Inf(1), math.Inf(1)
	for _, name := range slices.Sorted(maps.Keys(others)) {
		t.Run(name, func(t *testing.T) {
			timingError, cpu := measure(t, name, func(requests int) func(int) []string {
				return func(port int) []string {
					const script = `cd "$1" && timeout 3m $2 >&2 && exec "$3" report . --format json`
					return []string{"sh", "-c", script, "sh", t.TempDir(), fmt.Sprintf(others[name], port, requests, tokenizer, streams), program}
				}
			})
			leastError, leastCPU = min(leastError, timingError), min(leastCPU, cpu)
		})
	}
	t.Logf("against the best of them: timing error %.3f (limit 0.1), CPU %.2f (limit 0.5)", ownError/leastError, ownCPU/leastCPU)
}
