// Package modelspec works out a model's memory needs from its config.json and,
// where they are at hand, its weight files.
package modelspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// A Spec is the part of a model's shape that decides its memory needs.
type Spec struct {
	Layers []Layer
	Heads  int
	// LatentDim is the size of the one vector that multi-head latent attention
	// keeps for each token and layer, or 0 for other attention.
	LatentDim int
	// Window is how many tokens a SlidingWindow layer keeps.
	Window int
	// Understood is true if we know the model's type and each of its layers.
	// Otherwise the size of its KV cache is a guess.
	Understood bool

	// Context is the longest sequence in tokens by default, and LongestContext the
	// most that may be asked for. Each is 0 if it is unknown.
	Context, LongestContext int
	// ExpertSize is the intermediate size of an expert, or 0 in a dense model.
	ExpertSize int

	// DType is that of the checkpoint's unquantized tensors.
	DType string
	// Quantization is the checkpoint's method, or "". QuantizationBlock is the
	// side of the blocks that share a scale, or 0.
	Quantization      string
	QuantizationBlock int
	Weights           Weights
}

// spec returns what a complete configuration says.
func (c *modelConfig) spec() Spec {
	f, isKnownType := familyOf(c.Type)
	s := Spec{
		Layers: c.layers(f), Heads: c.Heads, Window: c.window(),
		Context: max(0, c.Positions), LongestContext: c.longestContext(), ExpertSize: c.ExpertSize, DType: c.DType,
	}
	if c.LatentRank > 0 {
		s.LatentDim = c.LatentRank + c.RopeDim
	}
	if q := c.Quantization; q != nil {
		s.Quantization, s.QuantizationBlock = cmp.Or(q.Method, "modelopt"), min(maxDimension, cmp.Or(q.Block...))
	}
	if s.Understood = isKnownType && !s.Has(UnknownLayer); s.Understood {
		s.Weights = c.countWeights(f, s.Layers)
	}
	return s
}

// Has reports whether any layer is of a kind.
func (s Spec) Has(kind LayerKind) bool {
	return slices.ContainsFunc(s.Layers, func(l Layer) bool { return l.Kind == kind })
}

// IsHybrid reports whether some layers have a sliding window or a recurrent state.
func (s Spec) IsHybrid() bool { return s.Has(SlidingWindow) || s.Has(Recurrent) }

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
// false for a model whose cache is not known to grow evenly with each token.
func (s Spec) KVBytesPerToken(elementBytes int) (int64, bool) {
	if s.IsHybrid() || s.Has(UnknownLayer) {
		return 0, false
	}
	return s.SequenceBytes(1, elementBytes, 1), true
}

// SequenceBytes returns what each GPU keeps of one sequence under tensor parallelism.
// Every GPU has at least one KV head, and the whole of a latent vector. The states of
// recurrent layers, which do not grow with the sequence, are left out.
func (s Spec) SequenceBytes(tokens, elementBytes, tensorParallel int) int64 {
	var elements float64
	for _, l := range s.Layers {
		if l.KVHeads == 0 {
			continue
		}
		kept := tokens
		if l.Kind == SlidingWindow {
			kept = min(tokens, cmp.Or(s.Window, tokens))
		}
		elements += product(kept, cmp.Or(s.LatentDim, 2*max(1, l.KVHeads/tensorParallel)*l.HeadDim))
	}
	return int64(min(elements*float64(elementBytes), 1<<60))
}

// LoadedWeights returns the weights under vLLM's --dtype, which by default halves a
// 32-bit checkpoint.
func (s Spec) LoadedWeights(dtype string) Weights {
	switch {
	case s.Quantization != "" || isFloat32(s.DType) == isFloat32(dtype):
		return s.Weights
	case isFloat32(dtype):
		return s.Weights.scaled(2)
	default:
		return s.Weights.scaled(0.5)
	}
}

// CheckTensorParallel says why the model cannot be split over n GPUs. With expert
// parallelism, experts are spread whole.
func (s Spec) CheckTensorParallel(n int, expertParallel bool) error {
	if s.Heads%n != 0 {
		return fmt.Errorf("%d does not divide the model's %d attention heads", n, s.Heads)
	}
	for _, l := range s.Layers {
		splitsEvenly := l.KVHeads%n == 0 || n%l.KVHeads == 0
		if s.LatentDim == 0 && !splitsEvenly {
			return fmt.Errorf("%d is neither a divisor nor a multiple of the model's %d KV heads", n, l.KVHeads)
		}
	}
	cutsExperts := n > 1 && !expertParallel
	if cutsExperts && s.QuantizationBlock > 0 && s.ExpertSize%(n*s.QuantizationBlock) != 0 {
		return fmt.Errorf("%d cuts the experts of size %d within a quantization block of %d, unless --enable-expert-parallel keeps them whole", n, s.ExpertSize, s.QuantizationBlock)
	}
	return nil
}
