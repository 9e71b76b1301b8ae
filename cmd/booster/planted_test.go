//go:build vllm && peers && linux

package main

import (
	"cmp"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/serverlog"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/loadtest"
)

var plantedInto = flag.String("planted", "", "folder that keeps each cause's log and series; those that it has are only analyzed again")

// returningPrompts has 60,000 tokens of prefixes, and keeps 48,000 tokens in flight.
var returningPrompts = plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 4000, output: 64, shared: 0.95, prefixes: 16}

// smallKVCache holds 24,576 tokens.
const smallKVCache = "--num-gpu-blocks-override=384 --block-size=64 --max-model-len=8192"

// plantedCauses each have one fault, which vLLM's own flags put there.
var plantedCauses = []struct {
	name, want, flags string
	load              plantedLoad
}{
	{"sequence-cap", "sequence_cap", "--max-num-seqs=4", plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 500, output: 100}},
	{"evicted-prefixes", "kv_evicts_prefixes", smallKVCache, returningPrompts},
	{"small-second-tier", "second_tier_too_small", smallKVCache + " --kv-offloading-size=2", returningPrompts},
	{"prefix-caching-off", "prefix_caching_off", "--no-enable-prefix-caching", plantedLoad{level: loadtest.Level{Rate: 2}, input: 4000, output: 64, shared: 0.9, prefixes: 2}},
	{"load-shedding", "load_shedding", "--max-num-queued-reqs=4", plantedLoad{level: loadtest.Level{Rate: 4}, input: 500, output: 100}},
	{"lora-slots", "lora_slots", "--max-loras=1", plantedLoad{level: loadtest.Level{Rate: 0.7}, input: 500, output: 64, adapters: []string{"a", "b", "c"}}},
	{"token-budget", "prefill_budget_small", "--max-num-batched-tokens=128 --max-num-seqs=128", plantedLoad{level: loadtest.Level{Concurrency: 8}, input: 2000, output: 32}},
	{"healthy", "", "", plantedLoad{level: loadtest.Level{Rate: 2}, input: 500, output: 64, shared: 0.5}},
	{"little-memory", "kv_pool_small", "--gpu-memory-utilization=0.22 --max-model-len=4096", plantedLoad{level: loadtest.Level{Concurrency: 12}, input: 1000, output: 300}},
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
			span := spanOfRecording(t, dir)
			prometheus := embeddedtest.ServeDir(t, filepath.Join(dir, recordedData))

			requireFirstFault(t, "series", analyzeFrom(t, prometheus, "", span.From.Time(), span.Duration()), c.want)
			requireFirstFault(t, "log", analyzeLog(t, filepath.Join(dir, recordedLog)), c.want)
			if *doctorProgram != "" {
				// It reads gauges at one moment, at which the load must still be on.
				t.Logf("vllm-doctor: %q", doctorFindings(t, prometheus, span.From.Add(plantedLoadTime-5*time.Second)))
			}
		})
	}
}

// requireFirstFault logs what a source showed. An empty want stands for no fault.
func requireFirstFault(t *testing.T, source string, r *analyzer.Result, want string) {
	t.Helper()
	var first diagnose.Finding
	if i := slices.IndexFunc(r.Findings, func(f diagnose.Finding) bool { return f.Kind == diagnose.Fault }); i >= 0 {
		first = r.Findings[i]
	}
	t.Logf("%s: %q %v", source, first.ID, first.Change)
	if first.ID != want {
		t.Errorf("want %q first from the %s, which gave:", want, source)
		for _, f := range r.Findings {
			t.Logf("%s %s: %s", f.Kind, f.ID, f.Evidence)
		}
	}
}

func analyzeLog(t *testing.T, path string) *analyzer.Result {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := serverlog.NewReader(serverlog.Range{}, time.Now())
	if err := reader.Read(t.Context(), path, file); err != nil {
		t.Fatal(err)
	}
	m, err := reader.Measurement()
	if err != nil {
		t.Fatal(err)
	}
	return analyzer.Judge(m, config.Default(), analyzer.Source{Log: path})
}
