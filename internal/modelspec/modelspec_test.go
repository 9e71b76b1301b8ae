package modelspec

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	llama70B = `{"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8, "hidden_size": 8192,
		"max_position_embeddings": 131072, "torch_dtype": "bfloat16", "sliding_window": null}`
	deepSeek = `{"num_hidden_layers": 61, "num_attention_heads": 128, "num_key_value_heads": 128, "hidden_size": 7168,
		"kv_lora_rank": 512, "qk_rope_head_dim": 64, "moe_intermediate_size": 2048, "max_position_embeddings": 163840,
		"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}`
	twoShards = `{"metadata": {"total_size": 1000}, "weight_map": {"a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors"}}`
)

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func load(t *testing.T, config string) Spec {
	t.Helper()
	s, err := Load(folder(t, map[string]string{"config.json": config}), "")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestKVBytesPerToken(t *testing.T) {
	const small = `{"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 768, "max_position_embeddings": 2048`
	for name, c := range map[string]struct {
		config         string
		whole, oneOf16 int64
	}{
		"grouped heads":      {llama70B, 327680, 40960},
		"saved on Windows":   {"\ufeff" + strings.ReplaceAll(llama70B, "\n", "\r\n"), 327680, 40960},
		"written by Python":  {small + `, "limit": [-Infinity, Infinity, NaN], "name": "\" Infinity"}`, 36864, 3072},
		"multimodal":         {`{"hidden_size": 1, "text_config": ` + llama70B + `}`, 327680, 40960},
		"latent":             {deepSeek, 70272, 70272},
		"no KV heads stated": {small + `}`, 36864, 3072},
		"own head size":      {small + `, "head_dim": 128}`, 73728, 6144},
		"unused window":      {small + `, "sliding_window": 512, "use_sliding_window": false}`, 36864, 3072},
	} {
		s := load(t, c.config)
		whole, ok := s.KVBytesPerToken(2)
		if part := s.SequenceBytes(1, 2, 16); whole != c.whole || part != c.oneOf16 || !ok {
			t.Errorf("%s: %d, and %d on one of 16 GPUs; want %d and %d", name, whole, part, c.whole, c.oneOf16)
		}
	}
}

func TestSequenceBytesCountOnlyLayersWithAttention(t *testing.T) {
	// A layer with attention keeps 2 x 2 heads x 8 numbers x 2 bytes = 64 bytes of each token.
	const four = `{"num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, `
	const on, off = `{"attention": {"n_heads_in_group": 2}}`, `{"attention": {"n_heads_in_group": null, "no_op": true}}`
	for layout, want := range map[string]struct {
		tokens             int64
		hybrid, understood bool
	}{
		`"sliding_window": 100`:                                                                       {400, true, true},
		`"sliding_window": 100, "model_type": "gemma2"`:                                               {2200, true, true},
		`"attention_chunk_size": 100, "model_type": "llama4_text"`:                                    {1300, true, true},
		`"layer_types": ["linear_attention", "full_attention", "linear_attention", "full_attention"]`: {2000, true, true},
		`"layers_block_type": ["mamba", "attention", "moe", "mlp"]`:                                   {1000, true, true},
		`"hybrid_override_pattern": "M*E*"`:                                                           {2000, true, true},
		`"full_attention_interval": 4`:                                                                {1000, true, true},
		`"block_configs": [` + on + `,` + off + `,` + on + `,` + on + `]`:                             {3000, false, true},
		`"layer_types": ["full_attention", "new", "new", "new"]`:                                      {1000, false, false},
		`"model_type": "new"`:                                                                         {4000, false, false},
	} {
		s := load(t, four+layout+"}")
		if got := s.SequenceBytes(1000, 2, 1); got != 64*want.tokens || s.IsHybrid() != want.hybrid || s.Understood != want.understood {
			t.Errorf("%s: %d tokens' worth, hybrid %t, understood %t; want %+v", layout, got/64, s.IsHybrid(), s.Understood, want)
		}
	}
}

func TestLongestContext(t *testing.T) {
	for rope, want := range map[string]int{
		`null`: 40960, `{"rope_type": "llama3", "factor": 8}`: 40960, `{"type": "linear", "factor": 2}`: 81920,
		`{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 32768}`: 131072,
	} {
		s := load(t, `{"num_hidden_layers": 1, "num_attention_heads": 1, "head_dim": 8, "max_position_embeddings": 40960, "rope_scaling": `+rope+`}`)
		if s.LongestContext != want {
			t.Errorf("%s: got %d, want %d", rope, s.LongestContext, want)
		}
	}
}

func TestTensorParallel(t *testing.T) {
	uneven := `{"num_hidden_layers": 2, "num_attention_heads": 24, "num_key_value_heads": 8, "head_dim": 64}`
	for _, c := range []struct {
		config       string
		n            int
		wholeExperts bool
		want         string
	}{
		{llama70B, 16, false, ""}, {llama70B, 3, false, "64 attention heads"}, {uneven, 6, false, "8 KV heads"},
		{deepSeek, 16, false, ""}, {deepSeek, 32, false, "block of 128"}, {deepSeek, 32, true, ""},
	} {
		err := load(t, c.config).CheckTensorParallel(c.n, c.wholeExperts)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("over %d: got %v, want %q", c.n, err, c.want)
		}
	}
}

func TestWeightSize(t *testing.T) {
	const index = "model.safetensors.index.json"
	for name, c := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"shards, each once":      {map[string]string{"config.json": deepSeek, index: twoShards, "1.safetensors": "123", "2.safetensors": "4567", "spare.safetensors": "x"}, 7},
		"download under way":     {map[string]string{"config.json": llama70B, index: twoShards, "1.safetensors": "123"}, 1000},
		"stale total, quantized": {map[string]string{"config.json": deepSeek, index: twoShards}, 0},
		"one file":               {map[string]string{"config.json": llama70B, "model.safetensors": "12345"}, 5},
	} {
		if s, err := Load(folder(t, c.files), ""); err != nil || s.Weights.Total() != float64(c.want) {
			t.Errorf("%s: got %+v, %v; want %d", name, s.Weights, err, c.want)
		}
	}
	if got := (Spec{DType: "float32", Weights: Weights{Dense: 8}}).LoadedWeights("auto"); got.Total() != 4 {
		t.Errorf("a 32-bit checkpoint of 8 bytes loads as %+v", got)
	}
}

func TestHubModelIsFoundAcrossCaches(t *testing.T) {
	const repository = "models--org--name/"
	hub := folder(t, map[string]string{repository + "refs/main": "abc", repository + "snapshots/abc/config.json": llama70B})
	downloads := folder(t, map[string]string{repository + "refs/main": "abc", repository + "snapshots/abc/model.safetensors": "123"})
	for _, revision := range []string{"", "abc"} {
		if s, err := Load("org/name", revision, downloads, hub); err != nil || len(s.Layers) != 80 || s.Weights.Total() != 3 {
			t.Errorf("revision %q: got %+v, %v", revision, s, err)
		}
	}
	if _, err := Load("org/name", "other", hub); !errors.Is(err, ErrNotLocal) {
		t.Errorf("another revision: %v", err)
	}
}

func TestKnownModelAgreesWithItsConfig(t *testing.T) {
	known, err := Load(DeepSeekR1, "")
	if diff := cmp.Diff(load(t, published["DeepSeek-R1"].config), known); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestFetchReadsOnlyTheConfigurationFromTheHub(t *testing.T) {
	hub := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/org/plain/resolve/main/config.json", r.URL.Path == "/org/small/resolve/v2/config.json":
			fmt.Fprint(w, published["Llama-3.1-70B"].config)
		case r.URL.Path == "/org/small/resolve/v2/hf_quant_config.json":
			fmt.Fprint(w, `{"quantization": {"quant_algo": "FP8", "exclude_modules": ["lm_head"]}}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer hub.Close()
	plain, err := Hub{hub.URL, "token"}.Fetch(t.Context(), "org/plain", "")
	small, smallErr := Hub{hub.URL, "token"}.Fetch(t.Context(), "org/small", "v2")
	if err != nil || smallErr != nil || int(plain.Weights.Total()/1e9) != 141 || int(small.Weights.Total()/1e9) != 72 {
		t.Errorf("got %+v and %+v: %v, %v", plain.Weights, small.Weights, err, smallErr)
	}
	if _, err := (Hub{URL: hub.URL}).Fetch(t.Context(), "org/plain", ""); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("without a token: %v", err)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for config, want := range map[string]string{
		``: "not a JSON object", `[]`: "not a JSON object", `{}`: "num_hidden_layers",
		`{"num_hidden_layers": "2"}`:                         "string in num_hidden_layers",
		`{"num_hidden_layers": 2, "num_attention_heads": 2}`: "head_dim",
		llama70B: "index.json: not a weight index",
	} {
		dir := folder(t, map[string]string{"config.json": config, "model.safetensors.index.json": twoShards[:70]})
		if _, err := Load(dir, ""); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), dir) {
			t.Errorf("%s: got %v, want %s", config, err, want)
		}
	}
}
