package modelspec

import (
	"math"
	"strings"
	"testing"
)

// published holds the sizes in each model's config.json, and the bytes of its checkpoint on the Hugging Face Hub.
var published = map[string]struct {
	bytes  float64
	config string
}{
	"Qwen3-8B": {16_381_470_720, `{"model_type": "qwen3", "num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288,
		"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936}`},
	"Llama-3.1-70B": {141_107_412_992, `{"model_type": "llama", "num_hidden_layers": 80, "hidden_size": 8192, "intermediate_size": 28672,
		"num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256}`},
	"Qwen2.5-7B-Instruct-AWQ": {5_570_747_392, `{"model_type": "qwen2", "num_hidden_layers": 28, "hidden_size": 3584, "intermediate_size": 18944,
		"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064,
		"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128, "modules_to_not_convert": null}}`},
	"Mixtral-8x7B": {93_405_585_408, `{"model_type": "mixtral", "num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336,
		"num_attention_heads": 32, "num_key_value_heads": 8, "num_local_experts": 8, "vocab_size": 32000}`},
	"Qwen3-30B-A3B": {61_064_245_248, `{"model_type": "qwen3_moe", "num_hidden_layers": 48, "hidden_size": 2048, "intermediate_size": 6144,
		"num_attention_heads": 32, "num_key_value_heads": 4, "head_dim": 128, "num_experts": 128, "moe_intermediate_size": 768, "vocab_size": 151936}`},
	"DeepSeek-R1": {688_586_727_753, `{"model_type": "deepseek_v3", "num_hidden_layers": 61, "hidden_size": 7168, "intermediate_size": 18432,
		"num_attention_heads": 128, "num_key_value_heads": 128, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_rope_head_dim": 64,
		"qk_nope_head_dim": 128, "v_head_dim": 128, "n_routed_experts": 256, "n_shared_experts": 1, "moe_intermediate_size": 2048,
		"first_k_dense_replace": 3, "num_nextn_predict_layers": 1, "vocab_size": 129280, "max_position_embeddings": 163840,
		"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}`},
	"GLM-5.3-FP8": {755_617_140_416, `{"model_type": "glm_moe_dsa", "num_hidden_layers": 78, "hidden_size": 6144, "intermediate_size": 12288,
		"num_attention_heads": 64, "kv_lora_rank": 512, "q_lora_rank": 2048, "qk_rope_head_dim": 64, "qk_nope_head_dim": 192, "v_head_dim": 256,
		"index_n_heads": 32, "index_head_dim": 128, "n_routed_experts": 256, "n_shared_experts": 1, "moe_intermediate_size": 2048,
		"first_k_dense_replace": 3, "num_nextn_predict_layers": 1, "vocab_size": 154880, "quantization_config": {"quant_method": "fp8"}}`},
	"gpt-oss-120b": {65_248_815_744, `{"model_type": "gpt_oss", "num_hidden_layers": 36, "hidden_size": 2880, "intermediate_size": 2880,
		"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "num_local_experts": 128, "vocab_size": 201088, "sliding_window": 128,
		"quantization_config": {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn", "model.layers.*.mlp.router"]}}`},
	"gemma-3-27b-it": {54_864_813_280, `{"model_type": "gemma3", "text_config": {"model_type": "gemma3_text", "num_hidden_layers": 62,
		"hidden_size": 5376, "intermediate_size": 21504, "num_attention_heads": 32, "num_key_value_heads": 16, "head_dim": 128, "sliding_window": 1024},
		"vision_config": {"num_hidden_layers": 27, "hidden_size": 1152, "intermediate_size": 4304}}`},
	"Qwen3.8-27B": {55_562_855_904, `{"model_type": "qwen3_5", "text_config": {"model_type": "qwen3_5_text", "num_hidden_layers": 64,
		"hidden_size": 5120, "intermediate_size": 17408, "num_attention_heads": 24, "num_key_value_heads": 4, "head_dim": 256,
		"full_attention_interval": 4, "linear_num_key_heads": 16, "linear_key_head_dim": 128, "linear_num_value_heads": 48,
		"linear_value_head_dim": 128, "mtp_num_hidden_layers": 1, "vocab_size": 248320},
		"vision_config": {"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "spatial_merge_size": 2, "out_hidden_size": 5120}}`},
	"Nemotron-3-Nano-30B-A3B": {2 * 31_577_937_344, `{"model_type": "nemotron_h", "num_hidden_layers": 52, "hidden_size": 2688,
		"hybrid_override_pattern": "MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME", "intermediate_size": 1856,
		"num_attention_heads": 32, "num_key_value_heads": 2, "head_dim": 128, "mamba_num_heads": 64, "mamba_head_dim": 64, "n_groups": 8,
		"ssm_state_size": 128, "n_routed_experts": 128, "moe_intermediate_size": 1856, "moe_shared_expert_intermediate_size": 3712, "vocab_size": 131072}`},
}

func TestWeightsFromTheConfigurationMatchPublishedSizes(t *testing.T) {
	for name, model := range published {
		w := load(t, model.config).Weights
		off := w.Total()/model.bytes - 1
		t.Logf("%s: %+.2f%%", name, 100*off)
		if math.Abs(off) > w.Uncertainty || w.Uncertainty > 0.03 {
			t.Errorf("%s: %+v is off by %.2f%%", name, w, 100*off)
		}
	}
}

func TestWhatCannotBeCountedHasNoSize(t *testing.T) {
	const quantized = `"quantization_config": {"quant_method": "awq", "bits": 4,`
	for name, change := range map[string][2]string{
		"an unknown type":         {`"qwen2"`, `"qwen9"`},
		"no vocabulary":           {`"vocab_size"`, `"other"`},
		"no feed-forward size":    {`"intermediate_size"`, `"other"`},
		"an unknown quantization": {`"awq"`, `"new"`},
		"mixed precision":         {quantized, quantized + ` "dynamic": {"-:.*attn.*": {}},`},
		"an unreadable pattern":   {quantized, quantized + ` "ignore": ["re:(?!x)"],`},
	} {
		config := strings.Replace(published["Qwen2.5-7B-Instruct-AWQ"].config, change[0], change[1], 1)
		if w := load(t, config).Weights; w.Total() != 0 {
			t.Errorf("%s: got %+v", name, w)
		}
	}
}

func TestModulesThatStayUnquantized(t *testing.T) {
	const matrix = "model.layers.12.mlp.shared_experts.down_proj"
	for module, want := range map[string]bool{
		"down_proj": true, "model.language_model.layers.12.mlp.shared_expert*": true, `re:.*shared_experts.*`: true, "model.layers.*.mlp": true,
		"down": false, "model.layers.1": false, "visual.layers.12.mlp": false, `re:.*mlp\.down_proj`: false,
	} {
		if pattern, err := modulePattern(module); err != nil || pattern.MatchString(matrix) != want {
			t.Errorf("%s: %v, %v; want %t", module, pattern, err, want)
		}
	}
}
