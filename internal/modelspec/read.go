package modelspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/internal/files"
)

const (
	maxConfigBytes = 16 << 20
	maxDimension   = 1 << 18
)

// ErrNotLocal means that a model has no config.json on this host.
var ErrNotLocal = errors.New("no config.json on this host")

// Load describes a model that is given as a folder, a config.json or a name on
// the Hugging Face Hub. A name is looked up at a revision, which may be empty, in
// the Hub's cache folders; what they lack comes from Known. It downloads nothing.
func Load(model, revision string, caches ...string) (Spec, error) {
	folders, configName := []string{model}, "config.json"
	if info, err := os.Stat(model); err != nil {
		folders = snapshots(model, cmp.Or(revision, "main"), caches)
	} else if !info.IsDir() && strings.EqualFold(filepath.Ext(model), ".json") {
		folders, configName = []string{filepath.Dir(model)}, filepath.Base(model)
	}
	known, isKnown := Known(model)
	// With --download-dir, vLLM keeps config.json in one cache and the weights in another.
	i := slices.IndexFunc(folders, func(folder string) bool { return fileSize(folder, configName) >= 0 })
	switch {
	case i < 0 && isKnown:
		return known, nil
	case i < 0:
		return Spec{}, fmt.Errorf("%s has %w", model, ErrNotLocal)
	}
	path := filepath.Join(folders[i], configName)
	s, err := readConfig(path)
	if err != nil {
		return Spec{}, fmt.Errorf("%s: %w", path, err)
	}
	for _, folder := range folders {
		size, err := weightBytes(folder, s.Quantization != "")
		if err != nil {
			return Spec{}, err
		}
		s.WeightBytes = cmp.Or(s.WeightBytes, size)
	}
	s.WeightBytes = cmp.Or(s.WeightBytes, known.WeightBytes)
	return s, nil
}

func snapshots(model, revision string, caches []string) []string {
	var folders []string
	for _, cache := range caches {
		repository := filepath.Join(cache, "models--"+strings.ReplaceAll(model, "/", "--"))
		// A revision that has no reference is a commit itself.
		commit, _ := os.ReadFile(filepath.Join(repository, "refs", revision))
		folders = append(folders, filepath.Join(repository, "snapshots", cmp.Or(string(bytes.TrimSpace(commit)), revision)))
	}
	return folders
}

// fileSize follows links, and returns -1 for a file that is not there.
func fileSize(folder, name string) int64 {
	info, err := os.Stat(filepath.Join(folder, name))
	if err != nil {
		return -1
	}
	return info.Size()
}

// modelConfig is a config.json, or the language model's part of one.
type modelConfig struct {
	Text *modelConfig `json:"text_config"`

	Layers     int    `json:"num_hidden_layers"`
	Heads      int    `json:"num_attention_heads"`
	KVHeads    int    `json:"num_key_value_heads"`
	MultiQuery bool   `json:"multi_query"`
	HeadDim    int    `json:"head_dim"`
	Hidden     int    `json:"hidden_size"`
	LatentRank int    `json:"kv_lora_rank"`
	RopeDim    int    `json:"qk_rope_head_dim"`
	Context    int    `json:"max_position_embeddings"`
	DType      string `json:"dtype"`
	TorchDType string `json:"torch_dtype"`

	ExpertSize   int `json:"moe_intermediate_size"`
	LocalExperts int `json:"num_local_experts"`
	Intermediate int `json:"intermediate_size"`

	Window       int      `json:"sliding_window"`
	UseWindow    *bool    `json:"use_sliding_window"`
	ChunkSize    int      `json:"attention_chunk_size"`
	LayerTypes   []string `json:"layer_types"`
	Pattern      string   `json:"hybrid_override_pattern"`
	MambaState   int      `json:"mamba_d_state"`
	FullInterval int      `json:"full_attention_interval"`
	// Linear is set if some layers have linear attention.
	Linear *struct{} `json:"linear_attn_config"`

	Quantization quantization `json:"quantization_config"`
}

type quantization struct {
	Method string `json:"quant_method"`
	Block  []int  `json:"weight_block_size"`
}

func readConfig(path string) (Spec, error) {
	text, err := files.Head(path, maxConfigBytes+1)
	if err != nil {
		return Spec{}, errors.Unwrap(err)
	}
	if len(text) > maxConfigBytes {
		return Spec{}, errors.New("over 16 MiB, too large for a model's configuration")
	}
	var outer modelConfig
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &outer); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
			return Spec{}, fmt.Errorf("cannot use the %s in %s", wrong.Value, wrong.Field)
		}
		return Spec{}, fmt.Errorf("not a JSON object in UTF-8: %w", err)
	}
	c := cmp.Or(outer.Text, &outer)
	for _, n := range []int{c.Layers - 1, c.Heads - 1, c.KVHeads, c.HeadDim, c.Hidden, c.LatentRank, c.RopeDim, c.ExpertSize} {
		if n < 0 || n > maxDimension {
			return Spec{}, errors.New("num_hidden_layers or num_attention_heads is missing, or a size is out of range")
		}
	}
	s := Spec{
		Layers: c.Layers, Heads: c.Heads, KVHeads: cmp.Or(c.KVHeads, c.Heads), HeadDim: cmp.Or(c.HeadDim, c.Hidden/c.Heads),
		Hybrid: c.isHybrid(), Context: max(0, c.Context), ExpertSize: c.ExpertSize,
		DType:             cmp.Or(c.DType, c.TorchDType, outer.DType, outer.TorchDType),
		Quantization:      cmp.Or(outer.Quantization.Method, c.Quantization.Method),
		QuantizationBlock: min(maxDimension, cmp.Or(slices.Concat(outer.Quantization.Block, c.Quantization.Block)...)),
	}
	if c.MultiQuery && c.KVHeads == 0 {
		s.KVHeads = 1
	}
	if c.LocalExperts > 1 {
		s.ExpertSize = cmp.Or(c.ExpertSize, c.Intermediate)
	}
	if c.LatentRank > 0 {
		s.LatentDim = c.LatentRank + c.RopeDim
	} else if s.HeadDim == 0 {
		return Spec{}, errors.New("it has neither head_dim nor hidden_size")
	}
	return s, nil
}

func (c *modelConfig) isHybrid() bool {
	if len(c.LayerTypes) > 0 && c.ChunkSize == 0 {
		return slices.ContainsFunc(c.LayerTypes, func(kind string) bool { return kind != "full_attention" && kind != "attention" })
	}
	windowed := c.Window > 0 && (c.UseWindow == nil || *c.UseWindow) && (c.Context == 0 || c.Window < c.Context)
	return windowed || c.ChunkSize > 0 || c.Pattern != "" || c.MambaState > 0 || c.FullInterval > 1 || c.Linear != nil
}

// weightBytes returns the size of the checkpoint in a folder, or 0.
func weightBytes(folder string, quantized bool) (int64, error) {
	for _, name := range []string{"model.safetensors", "pytorch_model.bin"} {
		path := filepath.Join(folder, name+".index.json")
		index, err := readIndex(path)
		if errors.Is(err, fs.ErrNotExist) {
			if size := fileSize(folder, name); size > 0 {
				return size, nil
			}
			continue
		}
		if err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		return index.size(folder, quantized), nil
	}
	return 0, nil
}
