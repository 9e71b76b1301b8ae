package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"gpubooster/internal/cli"
	"gpubooster/loadtest/cachesize"
)

// analyzeInto runs a command that only reads files, and decodes its JSON.
func analyzeInto[T any](t *testing.T, args ...string) (printed T, err error) {
	t.Helper()
	var (
		g   grammar
		out bytes.Buffer
	)
	command, err := kong.Must(&g, kong.Vars{"version": ""}, kong.BindTo(t.Context(), (*context.Context)(nil)),
		kong.Bind(&g, cli.Streams{Out: &out, Err: io.Discard})).Parse(append(args, "--format=json"))
	if err != nil {
		return printed, err
	}
	if err := command.Run(); err != nil {
		return printed, err
	}
	return printed, json.Unmarshal(out.Bytes(), &printed)
}

func TestCacheCommand(t *testing.T) {
	t.Chdir(t.TempDir())
	const llama = `"num_hidden_layers":32,"num_attention_heads":32,"num_key_value_heads":8,"hidden_size":4096}`
	for name, text := range map[string]string{
		"trace.jsonl": `{"timestamp":0,"input_length":1000,"output_length":1,"hash_ids":[1,2]}` + "\n" +
			`{"timestamp":9,"input_length":1000,"output_length":1,"hash_ids":[1,2]}`,
		"azure.csv":   "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.68,374,44\n",
		"config.json": "{" + llama,
		"prompts.txt": strings.Repeat("same", 40) + " a\n" + strings.Repeat("same", 40) + " b\n",
		"notes.jsonl": `{"title":"x"}`,
		"hybrid.json": `{"sliding_window":128,` + llama,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cache := func(args string) (cachesize.Result, error) {
		return analyzeInto[cachesize.Result](t, strings.Fields("cache "+args)...)
	}

	// A token takes 2 x 32 layers x 8 heads x 128 bytes, so a block takes 32 MiB.
	r, err := cache("trace.jsonl --capacity-blocks 2,1 --capacity-tokens 511 --capacity-gib 0.5 --model-config . --kv-cache-dtype fp8 --out-dir out")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range [][2]int64{{2, 1000}, {1, 512}, {0, 0}, {16, 1000}} {
		if p := r.Points[i]; p.CapacityBlocks != want[0] || p.HitTokens != want[1] || *p.CapacityBytes != float64(want[0]<<25) {
			t.Errorf("got %+v, want %v", p, want)
		}
	}
	if charts, _ := filepath.Glob("out/cache_charts/*.svg"); len(charts) != 1 || r.Target.Point.CapacityBlocks != 2 {
		t.Error(charts, r.Target)
	}
	if r, err := cache("trace.jsonl --model-config hybrid.json"); err != nil || r.Knee.CapacityBytes != nil || len(r.Warnings) != 1 {
		t.Errorf("%+v, %v", r, err)
	}

	if r, err := cache("prompts.txt"); err != nil || r.Unlimited.HitTokens != 32 {
		t.Errorf("%+v, %v", r, err)
	}

	for args, want := range map[string]string{
		"notes.jsonl":                                     "as a prompt file",
		"azure.csv":                                       "azure.csv has no block ids",
		"trace.jsonl --capacity-blocks 10,000":            "digits only",
		"trace.jsonl --capacity-gib 1":                    "needs --model-config",
		"trace.jsonl --capacity-gib NaN --model-config .": "out of range",
		"trace.jsonl --model-config absent":               "needs a config.json",
	} {
		if _, err := cache(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
