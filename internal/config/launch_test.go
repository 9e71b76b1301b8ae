package config

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEngineSection(t *testing.T) {
	c, err := load(t, `engine:
  model: org/name
  download_dir: weights
  args:
    max-model-len: 32K
    enforce-eager: true
    --enable-prefix-caching: false
    served-model-name: [a, b]
    speculative-config: {method: ngram, num_speculative_tokens: 3}
    revision: 1.10
  env: {NCCL_P2P_DISABLE: 1}
  lmcache: {mode: off, cpu_size: 1.5 gb, server_args: [--max-workers, 4]}
`)
	if err != nil {
		t.Fatal(err)
	}
	e := c.Engine
	want := Arguments{
		"--max-model-len=32K", "--enforce-eager", "--no-enable-prefix-caching", "--served-model-name", "a", "b",
		`--speculative-config={"method":"ngram","num_speculative_tokens":3}`, "--revision=1.10",
	}
	if !slices.Equal(e.Args, want) || !slices.Equal(e.LMCache.ServerArgs, Arguments{"--max-workers", "4"}) {
		t.Errorf("got %q and %q", e.Args, e.LMCache.ServerArgs)
	}
	if e.Model != "org/name" || e.DownloadDir != filepath.Join(filepath.Dir(c.Path), "weights") ||
		e.Env["NCCL_P2P_DISABLE"] != "1" || e.LMCache.Mode != CacheOff || e.LMCache.CPUSize != 3<<29 {
		t.Errorf("got %+v", e)
	}
}

func TestEngineFaultsGiveLineAndFix(t *testing.T) {
	for text, want := range map[string]string{
		"modell: a":                `did you mean "model"?`,
		"tensor_parallel_size: 0":  "whole number above 0",
		"drain_timeout: 30":        "like 30s",
		"args: --enforce-eager":    `expected "key: value"`,
		"lmcache: {cpu_size: 40}":  "like 40GiB",
		"lmcache: {mode: remote}":  "in-process, server or off",
		"lmcache: {chunksize: 64}": `did you mean "chunk_size"?`,
	} {
		if _, err := load(t, "engine:\n  "+text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "booster.yaml:2:") {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
