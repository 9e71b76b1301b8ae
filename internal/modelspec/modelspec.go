// Package modelspec works out a model's memory needs from its config.json and
// weight files.
package modelspec

import (
	"cmp"
	"fmt"
	"strings"
)

// A Spec is the part of a model's shape that decides its memory needs.
type Spec struct {
	Layers, Heads, KVHeads, HeadDim int
	// LatentDim is the size of the one vector that multi-head latent attention
	// keeps for each token and layer, or 0 for other attention.
	LatentDim int
	// Hybrid is true if some layers have a sliding window or a recurrent state.
	Hybrid bool
	// Context is the model's longest sequence in tokens, or 0 if it is unknown.
	Context int
	// ExpertSize is the intermediate size of an expert, or 0 in a dense model.
	ExpertSize int
	// DType is that of the checkpoint's unquantized tensors.
	DType string
	// Quantization is the checkpoint's method, or "". QuantizationBlock is the
	// side of the blocks that share a scale, or 0.
	Quantization      string
	QuantizationBlock int
	// WeightBytes is the size of the checkpoint, or 0 if it is unknown.
	WeightBytes int64
}

// KVElementBytes returns the size of one cached number, given the values of vLLM's
// --kv-cache-dtype and --dtype, which may be empty.
func KVElementBytes(kvDType, dtype string) int {
	switch {
	case strings.Contains(kvDType, "fp8") || strings.Contains(kvDType, "int8"):
		return 1
	case cmp.Or(kvDType, "auto") == "auto" && isFloat32(dtype):
		return 4
	default:
		return 2
	}
}

func isFloat32(dtype string) bool { return dtype == "float32" || dtype == "float" }

// KVBytesPerToken returns the size of one copy of a token's KV cache. It reports
// false for a hybrid model, whose cache does not grow evenly with each token.
func (s Spec) KVBytesPerToken(elementBytes int) (int64, bool) {
	return s.KVBytesPerTokenPerGPU(elementBytes, 1)
}

// KVBytesPerTokenPerGPU returns what each GPU keeps of it under tensor parallelism.
// Every GPU has at least one KV head, and the whole of a latent vector.
func (s Spec) KVBytesPerTokenPerGPU(elementBytes, tensorParallel int) (int64, bool) {
	if s.Hybrid {
		return 0, false
	}
	perLayer := cmp.Or(int64(s.LatentDim), 2*int64(max(1, s.KVHeads/tensorParallel))*int64(s.HeadDim))
	return int64(s.Layers) * perLayer * int64(elementBytes), true
}

// LoadedWeightBytes returns the size of the weights under vLLM's --dtype, which
// by default halves a 32-bit checkpoint.
func (s Spec) LoadedWeightBytes(dtype string) int64 {
	switch {
	case s.Quantization != "" || isFloat32(s.DType) == isFloat32(dtype):
		return s.WeightBytes
	case isFloat32(dtype):
		return s.WeightBytes * 2
	default:
		return s.WeightBytes / 2
	}
}

// CheckTensorParallel says why the model cannot be split over n GPUs. With expert
// parallelism, experts are spread whole.
func (s Spec) CheckTensorParallel(n int, expertParallel bool) error {
	switch {
	case s.Heads%n != 0:
		return fmt.Errorf("%d does not divide the model's %d attention heads", n, s.Heads)
	case s.LatentDim == 0 && s.KVHeads%n != 0 && n%s.KVHeads != 0:
		return fmt.Errorf("%d is neither a divisor nor a multiple of the model's %d KV heads", n, s.KVHeads)
	case !expertParallel && n > 1 && s.QuantizationBlock > 0 && s.ExpertSize%(n*s.QuantizationBlock) != 0:
		return fmt.Errorf("%d cuts the experts of size %d within a quantization block of %d, unless --enable-expert-parallel keeps them whole", n, s.ExpertSize, s.QuantizationBlock)
	default:
		return nil
	}
}
