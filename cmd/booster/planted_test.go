//go:build vllm && peers && linux

package main

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/loadtest"
)

var plantedInto = flag.String("planted", "", "folder that keeps each cause's log and series; those that it has are only analyzed again")

// returningPrompts has 60,000 tokens of prefixes, and keeps 48,000 tokens in flight.
var returningPrompts = plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 4000, output: 64, shared: 0.95, prefixes: 16}

// smallKVCache holds 24,576 tokens.
const smallKVCache = "--num-gpu-blocks-override=1536 --max-model-len=8192"

// plantedCauses each have one fault, which vLLM's own flags put there.
var plantedCauses = []struct {
	name, flags string
	load        plantedLoad
}{
	{"sequence-cap", "--max-num-seqs=4", plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 500, output: 100}},
	{"evicted-prefixes", smallKVCache, returningPrompts},
	{"small-second-tier", smallKVCache + " --kv-offloading-size=2", returningPrompts},
	{"prefix-caching-off", "--no-enable-prefix-caching", plantedLoad{level: loadtest.Level{Rate: 2}, input: 4000, output: 64, shared: 0.9, prefixes: 2}},
	{"load-shedding", "--max-num-queued-reqs=4", plantedLoad{level: loadtest.Level{Rate: 4}, input: 500, output: 100}},
	{"lora-slots", "--max-loras=1", plantedLoad{level: loadtest.Level{Rate: 0.7}, input: 500, output: 64, adapters: []string{"a", "b", "c"}}},
	{"token-budget", "--max-num-batched-tokens=128 --max-num-seqs=128", plantedLoad{level: loadtest.Level{Concurrency: 8}, input: 2000, output: 32}},
	{"healthy", "", plantedLoad{level: loadtest.Level{Rate: 2}, input: 500, output: 64, shared: 0.5}},
	{"little-memory", "--gpu-memory-utilization=0.22 --max-model-len=4096", plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 1000, output: 300}},
}

func TestPlantedCausesRankFirst(t *testing.T) {
	root := cmp.Or(*plantedInto, t.TempDir())
	for _, c := range plantedCauses {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(root, c.name)
			if _, err := os.Stat(filepath.Join(dir, recordedSpan)); err != nil {
				recordPlanted(t, dir, strings.Fields(c.flags), c.load)
			}
		})
	}
}
