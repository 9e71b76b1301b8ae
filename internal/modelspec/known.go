package modelspec

import "strings"

// The models whose figures are known without their files.
const (
	DeepSeekR1    = "deepseek-ai/DeepSeek-R1"
	DeepSeekR1AWQ = "cognitivecomputations/DeepSeek-R1-AWQ"
)

// Known returns the figures of a model by its name on the Hugging Face Hub. The
// weights are a lower bound: every parameter at the quantized size.
func Known(name string) (Spec, bool) {
	const parameters = 671e9
	s := Spec{Layers: 61, Heads: 128, KVHeads: 128, LatentDim: 512 + 64, Context: 163840, ExpertSize: 2048}
	switch {
	case strings.EqualFold(name, DeepSeekR1):
		s.Quantization, s.QuantizationBlock, s.WeightBytes = "fp8", 128, parameters
	case strings.EqualFold(name, DeepSeekR1AWQ):
		// Four bits each, and a 16-bit scale and 4-bit zero point for each 128.
		s.Quantization, s.WeightBytes = "awq", parameters*(4+(16+4)/128.0)/8
	default:
		return Spec{}, false
	}
	return s, true
}
