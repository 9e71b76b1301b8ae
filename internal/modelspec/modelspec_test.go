package modelspec

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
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
		"multimodal":         {`{"hidden_size": 1, "text_config": ` + llama70B + `}`, 327680, 40960},
		"latent":             {deepSeek, 70272, 70272},
		"no KV heads stated": {small + `}`, 36864, 3072},
		"own head size":      {small + `, "head_dim": 128}`, 73728, 6144},
		"unused window":      {small + `, "sliding_window": 512, "use_sliding_window": false}`, 36864, 3072},
		"window":             {small + `, "sliding_window": 512}`, 0, 0},
		"linear layers":      {small + `, "layer_types": ["linear_attention", "full_attention"]}`, 0, 0},
	} {
		s := load(t, c.config)
		whole, ok := s.KVBytesPerToken(2)
		if part, _ := s.KVBytesPerTokenPerGPU(2, 16); whole != c.whole || part != c.oneOf16 || ok != (c.whole > 0) {
			t.Errorf("%s: %d, and %d on one of 16 GPUs; want %d and %d", name, whole, part, c.whole, c.oneOf16)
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
		if s, err := Load(folder(t, c.files), ""); err != nil || s.WeightBytes != c.want {
			t.Errorf("%s: got %d, %v; want %d", name, s.WeightBytes, err, c.want)
		}
	}
	if got := (Spec{DType: "float32", WeightBytes: 8}).LoadedWeightBytes("auto"); got != 4 {
		t.Errorf("a 32-bit checkpoint of 8 bytes loads as %d", got)
	}
}

func TestHubModelIsFoundAcrossCaches(t *testing.T) {
	const repository = "models--org--name/"
	hub := folder(t, map[string]string{repository + "refs/main": "abc", repository + "snapshots/abc/config.json": llama70B})
	downloads := folder(t, map[string]string{repository + "refs/main": "abc", repository + "snapshots/abc/model.safetensors": "123"})
	for _, revision := range []string{"", "abc"} {
		if s, err := Load("org/name", revision, downloads, hub); err != nil || s.Layers != 80 || s.WeightBytes != 3 {
			t.Errorf("revision %q: got %+v, %v", revision, s, err)
		}
	}
	if _, err := Load("org/name", "other", hub); !errors.Is(err, ErrNotLocal) {
		t.Errorf("another revision: %v", err)
	}
}

func TestKnownModelAgreesWithItsConfig(t *testing.T) {
	known, err := Load(DeepSeekR1, "")
	read := load(t, deepSeek)
	if read.WeightBytes, read.HeadDim = known.WeightBytes, 0; err != nil || known != read {
		t.Errorf("%v:\n got %+v\nwant %+v", err, known, read)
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
