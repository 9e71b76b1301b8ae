package preflight

import (
	"cmp"
	"sort"

	"gpubooster/internal/engine"
	"gpubooster/internal/modelspec"
)

// workingBytes is a rough allowance for a GPU's activations, CUDA graphs and
// buffers. It decides warnings and advice, and never a failure.
const workingBytes = 3 * gib

// A budget is the memory of one GPU when a model is served with some settings.
type budget struct {
	engine.Settings
	spec modelspec.Spec
	// usable is what vLLM may take of the GPU.
	usable int64
}

// weights returns what the GPU holds of them. Tensor and pipeline ranks share out all
// weights. Data-parallel and prefill-context ranks share out only the experts.
func (b budget) weights() int64 {
	w := b.spec.LoadedWeights(b.DType)
	experts := w.Experts
	if b.Speculates {
		experts += w.Draft
	}
	held := (w.Dense + experts/float64(b.Data*b.PrefillContext)) / float64(b.Tensor*b.Pipeline)
	return max(0, int64(min(held, 1<<60))-b.OffloadBytes)
}

// context returns the longest sequence, which the KV cache must hold, or 0 if it is unknown.
func (b budget) context() int { return max(0, cmp.Or(b.Context, b.spec.Context)) }

// sequence returns the KV cache that the GPU keeps for a sequence of so many tokens.
func (b budget) sequence(tokens int) int64 {
	whole := b.spec.SequenceBytes(tokens, modelspec.KVElementBytes(b.KVDType, b.DType), b.Tensor)
	return whole / int64(b.Pipeline*b.DecodeContext*b.PrefillContext)
}

// room is the most that the KV cache can get.
func (b budget) room() int64 { return cmp.Or(b.KVCacheBytes, b.usable-b.weights()) }

// spare is what remains beside the weights and the least KV cache that will do.
func (b budget) spare() int64 {
	return b.usable - b.weights() - cmp.Or(b.KVCacheBytes, b.sequence(b.context()))
}

func (b budget) isAmple() bool { return b.spare() >= workingBytes }

// isSurelyShort allows for the doubt in weights that were counted and not measured. It
// leaves out the KV cache of a layout that we do not understand.
func (b budget) isSurelyShort() bool {
	doubt := int64(b.spec.Weights.Uncertainty * float64(b.weights()))
	if !b.spec.Understood {
		return b.weights()-doubt+b.KVCacheBytes >= b.usable
	}
	return b.spare()+doubt <= 0
}

// longestContext returns the most tokens, in whole 1,024s, with which the budget is ample.
func (b budget) longestContext() int {
	const step = 1024
	return step * sort.Search(b.context()/step, func(n int) bool {
		b.Context = (n + 1) * step
		return !b.isAmple()
	})
}
