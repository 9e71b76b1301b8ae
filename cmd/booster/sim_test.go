package main

import (
	"testing"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"

	"gpubooster/internal/sim"
)

func TestSimFlags(t *testing.T) {
	t.Setenv("VLLM_API_KEY", "")
	for name, tc := range map[string]struct {
		args []string
		want sim.ServerConfig
	}{
		"defaults": {nil, sim.DefaultServerConfig()},
		"as vLLM spells them": {
			[]string{
				"--served-model-name=m", "--max-num-seqs=1", "--max-num-batched-tokens=2", "--max-model-len=3",
				"--block-size=4", "--gpu-memory-utilization=0.5", "--num-gpu-blocks-override=6",
				"--no-enable-prefix-caching", "--tensor-parallel-size=8", "--kv-cache-dtype=fp8",
				"--kv-offloading-size=9", "--api-key=k", "--seed=10", "--no-enable-prompt-tokens-details",
			},
			sim.ServerConfig{APIKey: "k", Seed: 10,
				ServedModelName: "m", MaxNumSeqs: 1, MaxNumBatchedTokens: 2, MaxModelLen: 3,
				BlockSize: 4, GPUMemoryUtilization: 0.5, NumGPUBlocksOverride: 6,
				TensorParallelSize: 8, KVCacheDType: sim.KVCacheFP8, KVOffloadingSize: 9},
		},
	} {
		var command simCommand
		if _, err := kong.Must(&command).Parse(tc.args); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tc.want, command.config()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
