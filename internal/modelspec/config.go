package modelspec

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

const (
	maxConfigBytes = 16 << 20
	maxLayers      = 1 << 10
	maxDimension   = 1 << 20
)

// modelConfig is a config.json, or the language model's part of one.
type modelConfig struct {
	Type   string        `json:"model_type"`
	Text   *modelConfig  `json:"text_config"`
	Vision *visionConfig `json:"vision_config"`

	Layers         int    `json:"num_hidden_layers"`
	Hidden         int    `json:"hidden_size"`
	Vocabulary     int    `json:"vocab_size"`
	TiedEmbeddings *bool  `json:"tie_word_embeddings"`
	DType          string `json:"dtype"`
	TorchDType     string `json:"torch_dtype"`
	// NextTokenLayers and DraftLayers are two names for the extra layers that only speculation loads.
	NextTokenLayers int `json:"num_nextn_predict_layers"`
	DraftLayers     int `json:"mtp_num_hidden_layers"`

	attentionConfig
	layoutConfig
	feedForwardConfig
	recurrentConfig
	contextConfig

	Quantization *quantizationConfig `json:"quantization_config"`
}

type attentionConfig struct {
	Heads      int  `json:"num_attention_heads"`
	KVHeads    int  `json:"num_key_value_heads"`
	MultiQuery bool `json:"multi_query"`
	HeadDim    int  `json:"head_dim"`
	ValueDim   int  `json:"v_head_dim"`

	// These describe multi-head latent attention, and the indexer of its sparse form.
	LatentRank int `json:"kv_lora_rank"`
	QueryRank  int `json:"q_lora_rank"`
	RopeDim    int `json:"qk_rope_head_dim"`
	NoRopeDim  int `json:"qk_nope_head_dim"`
	IndexHeads int `json:"index_n_heads"`
	IndexDim   int `json:"index_head_dim"`

	// Gemma 4 gives its full-attention layers other sizes, and may use their keys as values.
	GlobalHeadDim int  `json:"global_head_dim"`
	GlobalKVHeads int  `json:"num_global_key_value_heads"`
	KeysAreValues bool `json:"attention_k_eq_v"`
	// SharedKVLayers is how many of the last layers read an earlier layer's cache.
	SharedKVLayers int `json:"num_kv_shared_layers"`
}

// layoutConfig holds the many ways in which a file says what each layer is.
type layoutConfig struct {
	LayerTypes   []string      `json:"layer_types"`
	BlockTypes   []string      `json:"layers_block_type"`
	Pattern      string        `json:"hybrid_override_pattern"`
	Blocks       []blockConfig `json:"block_configs"`
	FullInterval int           `json:"full_attention_interval"`
	Window       int           `json:"sliding_window"`
	UseWindow    *bool         `json:"use_sliding_window"`
	ChunkSize    int           `json:"attention_chunk_size"`
}

// A blockConfig is one layer of a model that a search has pruned layer by layer.
type blockConfig struct {
	Attention struct {
		HeadsInGroup int `json:"n_heads_in_group"`
	} `json:"attention"`
	FeedForward struct {
		Absent     bool    `json:"no_op"`
		Multiplier float64 `json:"ffn_mult"`
	} `json:"ffn"`
}

type feedForwardConfig struct {
	Intermediate int `json:"intermediate_size"`
	// DenseSize is that of the dense layers where Intermediate is an expert's.
	DenseSize  int `json:"intermediate_size_mlp"`
	ExpertSize int `json:"moe_intermediate_size"`
	// ExpertInput is the size of an expert's input and output, if that is not the hidden size.
	ExpertInput int `json:"moe_latent_size"`

	Experts       int `json:"num_experts"`
	LocalExperts  int `json:"num_local_experts"`
	RoutedExperts int `json:"n_routed_experts"`

	SharedExperts    int `json:"n_shared_experts"`
	SharedSize       int `json:"shared_expert_intermediate_size"`
	HybridSharedSize int `json:"moe_shared_expert_intermediate_size"`

	DenseFirst     int   `json:"first_k_dense_replace"`
	DenseLayers    []int `json:"mlp_only_layers"`
	SparseStep     int   `json:"decoder_sparse_step"`
	InterleaveStep int   `json:"interleave_moe_layer_step"`
	// PerLayerInput is the size of the embeddings that small Gemma models keep for each layer.
	PerLayerInput int `json:"hidden_size_per_layer_input"`
}

type recurrentConfig struct {
	// These describe a gated delta network.
	KeyHeads       int `json:"linear_num_key_heads"`
	KeyHeadDim     int `json:"linear_key_head_dim"`
	ValueHeads     int `json:"linear_num_value_heads"`
	ValueHeadDim   int `json:"linear_value_head_dim"`
	MambaHeads     int `json:"mamba_num_heads"`
	MambaHeadDim   int `json:"mamba_head_dim"`
	MambaGroups    int `json:"n_groups"`
	StateSize      int `json:"ssm_state_size"`
	MambaStateSize int `json:"mamba_d_state"`
	// Linear is set if some layers have linear attention.
	Linear *struct{} `json:"linear_attn_config"`
}

type contextConfig struct {
	Positions      int         `json:"max_position_embeddings"`
	MaxLength      float64     `json:"model_max_length"`
	RopeScaling    *ropeConfig `json:"rope_scaling"`
	RopeParameters *ropeConfig `json:"rope_parameters"`
}

type ropeConfig struct {
	Type      string  `json:"rope_type"`
	OlderType string  `json:"type"`
	Factor    float64 `json:"factor"`
	Original  int     `json:"original_max_position_embeddings"`
}

type visionConfig struct {
	Layers       int `json:"num_hidden_layers"`
	Depth        int `json:"depth"`
	Hidden       int `json:"hidden_size"`
	Intermediate int `json:"intermediate_size"`
	// These describe the blocks that merge patches into the language model's tokens.
	MergeSize   int   `json:"spatial_merge_size"`
	Output      int   `json:"out_hidden_size"`
	MergeLayers []int `json:"deepstack_visual_indexes"`
}

// stringOrPythonNumber finds the words that Python's json module writes and JSON
// lacks. It matches strings too, so that words inside them are passed over.
var stringOrPythonNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// decode reads JSON as Python writes it, with null for a number that is not finite.
func decode[T modelConfig | modelOptFile](text []byte, into *T) error {
	if len(text) > maxConfigBytes {
		return errors.New("over 16 MiB, too large for a model's configuration")
	}
	text = stringOrPythonNumber.ReplaceAllFunc(bytes.TrimPrefix(text, []byte("\ufeff")), func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
	err := json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("cannot use the %s in %s", wrong.Value, wrong.Field[strings.LastIndex(wrong.Field, ".")+1:])
	} else if err != nil {
		return fmt.Errorf("not a JSON object in UTF-8: %w", err)
	}
	return nil
}

// languageModel returns the part of a multimodal model that generates text, with
// what it takes from the whole.
func (c *modelConfig) languageModel() *modelConfig {
	if c.Text == nil {
		return c
	}
	text := *c.Text
	text.Type, text.Vision = cmp.Or(text.Type, c.Type), c.Vision
	text.DType = cmp.Or(text.DType, text.TorchDType, c.DType, c.TorchDType)
	text.TiedEmbeddings = cmp.Or(text.TiedEmbeddings, c.TiedEmbeddings)
	text.Quantization = cmp.Or(c.Quantization, text.Quantization)
	return &text
}

// complete fills in the sizes that a file may leave out, and checks those that we divide by.
func (c *modelConfig) complete() error {
	c.Layers = cmp.Or(c.Layers, len(c.BlockTypes))
	sizes := []int{c.Heads - 1, c.KVHeads, c.HeadDim, c.Hidden, c.LatentRank, c.RopeDim, c.ExpertSize, c.Intermediate, c.Window, c.ChunkSize}
	isOutOfRange := slices.Min(sizes) < 0 || slices.Max(sizes) > maxDimension
	if c.Layers < 1 || c.Layers > maxLayers || isOutOfRange {
		return errors.New("num_hidden_layers or num_attention_heads is missing, or a size is out of range")
	}
	if c.MultiQuery && c.KVHeads == 0 {
		c.KVHeads = 1
	}
	c.KVHeads, c.HeadDim = cmp.Or(c.KVHeads, c.Heads), cmp.Or(c.HeadDim, c.Hidden/c.Heads)
	if c.LatentRank == 0 && c.HeadDim == 0 {
		return errors.New("it has neither head_dim nor hidden_size")
	}
	c.DType = cmp.Or(c.DType, c.TorchDType)
	if c.Experts = cmp.Or(c.Experts, c.LocalExperts, c.RoutedExperts); c.Experts > 1 {
		c.ExpertSize = cmp.Or(c.ExpertSize, c.Intermediate)
	}
	return nil
}

// longestContext returns the most that any release of vLLM allows as --max-model-len,
// or 0 if the file does not say.
func (c *contextConfig) longestContext() int {
	longest := float64(c.Positions)
	if rope := cmp.Or(c.RopeScaling, c.RopeParameters); rope != nil {
		switch cmp.Or(rope.Type, rope.OlderType) {
		case "llama3", "longrope", "su": // The positions already include the factor.
		case "yarn", "deepseek_yarn":
			longest = max(longest, float64(cmp.Or(rope.Original, c.Positions))*rope.Factor)
		default:
			longest *= max(1, rope.Factor)
		}
	}
	return int(min(max(longest, c.MaxLength, 0), math.MaxInt32))
}
