package modelspec

import "strings"

// The models whose figures are known without their files.
const (
	DeepSeekR1    = "deepseek-ai/DeepSeek-R1"
	DeepSeekR1AWQ = "cognitivecomputations/DeepSeek-R1-AWQ"
)

// Known returns the figures of a profile's model by its name on the Hugging Face Hub.
func Known(name string) (Spec, bool) {
	c := modelConfig{
		Type: "deepseek_v3", Layers: 61, Hidden: 7168, Vocabulary: 129_280, NextTokenLayers: 1,
		Heads: 128, KVHeads: 128, HeadDim: 7168 / 128, LatentRank: 512, QueryRank: 1536, RopeDim: 64, NoRopeDim: 128, ValueDim: 128,
		Intermediate: 18_432, ExpertSize: 2048, Experts: 256, SharedExperts: 1, DenseFirst: 3,
		Positions: 163_840,
	}
	switch {
	case strings.EqualFold(name, DeepSeekR1):
		c.Quantization = &quantizationConfig{Method: "fp8", Block: []int{128, 128}}
	case strings.EqualFold(name, DeepSeekR1AWQ):
		c.Quantization = &quantizationConfig{Method: "awq", Bits: 4, GroupSize: 128}
	default:
		return Spec{}, false
	}
	return c.spec(), true
}
