package modelspec

import "strings"

// A family says what config.json leaves to the code of a model_type.
type family struct {
	// tiedEmbeddings and vocabulary are the defaults of tie_word_embeddings and vocab_size.
	tiedEmbeddings bool
	vocabulary     int
	// fullEvery says that, without layer_types, each so-manyth layer has full attention.
	fullEvery int
	// gatedAttention doubles the query projection.
	gatedAttention bool
	// ungated feed-forward blocks have two matrices, and not three.
	ungated bool
	// oneMixer layers have either attention, a recurrent block or a feed-forward block.
	oneMixer bool
	// sharedExpert is true if each sparse layer has one that the file does not count.
	sharedExpert bool
	// denseBesideExperts is true if a sparse layer keeps its dense block too.
	denseBesideExperts bool
}

// families lists the model types whose layout we know. The weights of another are
// sized only from its files, and its KV cache is never a reason to refuse a start.
var families = map[string]family{
	"": {}, "llama": {}, "mistral": {}, "ministral": {}, "ministral3": {}, "mixtral": {}, "phi3": {}, "granite": {}, "olmo2": {}, "olmo3": {},
	"qwen2": {}, "qwen2_moe": {}, "qwen2_5_vl": {}, "qwen3": {}, "qwen3_moe": {}, "qwen3_vl": {}, "qwen3_vl_moe": {},
	"deepseek_v2": {}, "deepseek_v3": {}, "deepseek_v32": {}, "kimi_k2": {},
	"glm4": {}, "glm4_moe": {}, "glm4_moe_lite": {}, "glm_moe_dsa": {},
	"gpt_oss": {}, "minimax_m2": {}, "seed_oss": {}, "nemotron-nas": {},

	"smollm3":     {tiedEmbeddings: true},
	"gemma2":      {tiedEmbeddings: true, fullEvery: 2},
	"gemma3":      {tiedEmbeddings: true, fullEvery: 6, vocabulary: 262_208},
	"gemma4":      {tiedEmbeddings: true, denseBesideExperts: true},
	"llama4":      {fullEvery: 4, sharedExpert: true},
	"qwen3_next":  {gatedAttention: true},
	"qwen3_5":     {gatedAttention: true},
	"qwen3_5_moe": {gatedAttention: true},
	"nemotron_h":  {ungated: true, oneMixer: true},
}

func familyOf(modelType string) (f family, known bool) {
	f, known = families[strings.TrimSuffix(modelType, "_text")]
	return f, known
}
