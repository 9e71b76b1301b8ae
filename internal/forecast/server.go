package forecast

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"gpubooster/internal/engine"
	"gpubooster/internal/perfmodel"
)

// A Server is a deployment's engines and how they were started.
type Server struct {
	perfmodel.Settings
	// Engines counts those of all replicas, and TensorParallel the GPUs of each. The second is 0 if it is unknown.
	Engines, TensorParallel int
	// PrefillEngines, unless 0, are further engines that compute the prompts, and Engines then only decode.
	PrefillEngines int
	// MemoryShare is --gpu-memory-utilization, or 0 if it is unknown.
	MemoryShare float64
	// HasByteKV says that the KV cache has eight bits a value.
	HasByteKV bool
}

// unlimitedBlocks stands for a KV cache of unknown size, which is taken never to fill.
const unlimitedBlocks = 1 << 40

// NewServer returns one engine with vLLM's defaults for a GPU such as the H100, and a KV cache of unknown size.
func NewServer() Server {
	sequences, batchedTokens := engine.DefaultLimits("H100", 80<<30)
	return Server{Engines: 1,
		MaxSequences: sequences, MaxBatchedTokens: batchedTokens, BlockSize: 16, KVBlocks: unlimitedBlocks, PrefixCaching: true}
}

// KnowsKVSize reports whether the size of the KV cache is known. If it is not, no forecast shows it filling.
func (s Server) KnowsKVSize() bool { return s.KVBlocks != unlimitedBlocks }

// Hardware is what a model's config.json and a GPU's data sheet say. Any of it may be 0 for unknown.
type Hardware struct {
	// WeightBytes is the size of the whole model, and KVBytesPerToken that of a token in the present KV cache.
	WeightBytes, KVBytesPerToken float64
	// TokenFLOP is the arithmetic of one token without attention.
	TokenFLOP float64
	// These are of one GPU.
	MemoryBytes, BytesPerSecond, FLOPS float64
}

// ErrNotModelled says that a setting's effect cannot be forecast.
var ErrNotModelled = errors.New("the model has no term for it")

// With returns the server after a change to one of vLLM's flags, or to "replicas" or "prefill replicas".
func (s Server) With(c engine.Change, h Hardware) (Server, error) {
	changed, err := s.with(c, h)
	switch {
	case err != nil:
		return s, fmt.Errorf("%s %s cannot be forecast: %w", c.Setting, c.Proposed, err)
	case changed.KVBlocks < 1:
		return s, fmt.Errorf("%s %s leaves no memory for a KV cache", c.Setting, c.Proposed)
	}
	// vLLM holds the sequences to the token budget.
	changed.MaxSequences = min(changed.MaxSequences, changed.MaxBatchedTokens)
	return changed, nil
}

// Had returns the server with a setting that it is known to have had. Unlike a change, that resizes
// nothing, and one that the model has no term for is part of the fitted costs.
func (s Server) Had(c engine.Change, h Hardware) (Server, error) {
	blocks := s.KVBlocks
	s.KVBlocks = unlimitedBlocks
	switch c.Setting {
	case "--tensor-parallel-size":
		s.TensorParallel = 1
	case "--gpu-memory-utilization":
		s.MemoryShare = 0.01
	}
	had, err := s.With(c, h)
	if c.Setting != "--num-gpu-blocks-override" {
		had.KVBlocks = blocks
	}
	if errors.Is(err, ErrNotModelled) {
		return had, nil
	}
	return had, err
}

func (s Server) with(c engine.Change, h Hardware) (_ Server, err error) {
	numbers := engine.Numbers{Flags: engine.Flags{engine.NewFlag("value", c.Proposed)}}
	count := func() int { return numbers.Count("value", 1, 1<<24) }
	switch c.Setting {
	case "replicas":
		s.Engines = count()
	case "prefill replicas":
		s.PrefillEngines = int(numbers.Real("value", 0, 0, 1<<24))
	case "--max-num-seqs":
		s.MaxSequences = count()
	case "--max-num-batched-tokens":
		s.MaxBatchedTokens = count()
	case "--long-prefill-token-threshold":
		s.LongPrefillThreshold = int(numbers.Real("value", 0, 0, 1<<24))
	case "--num-gpu-blocks-override":
		s.KVBlocks = count()
	case "--enable-prefix-caching":
		s.PrefixCaching = c.Proposed != engine.Off
	case "--kv-cache-dtype":
		s = s.withByteKV(c.Proposed != "auto" && c.Proposed != "float16" && c.Proposed != "bfloat16")
	case "--gpu-memory-utilization":
		s, err = s.withMemory(numbers.Real("value", 1, 0.01, 1), s.TensorParallel, h)
	case "--tensor-parallel-size":
		if s.TensorParallel == 0 {
			return s, errors.New("the present tensor parallel size is not known")
		}
		s, err = s.withMemory(s.MemoryShare, count(), h)
	case "--" + engine.OffloadingSizeFlag:
		if h.KVBytesPerToken == 0 {
			return s, errors.New("the size of a token's KV cache is not known; give the model's config.json")
		}
		s.TierBlocks = int(numbers.Real("value", 0, 0, 1<<20) * (1 << 30) / h.KVBytesPerToken / float64(s.BlockSize))
	case "--speculative-config":
		if s.Acceptance == 0 && c.Proposed != engine.Off {
			return s, errors.New("no data shows how many drafts this traffic accepts")
		}
		s.DraftTokens = int(gjson.Get(c.Proposed, "num_speculative_tokens").Int())
	default:
		return s, ErrNotModelled
	}
	if numbers.Err != nil {
		return s, errors.New(strconv.Quote(c.Proposed) + " is not a number that it takes")
	}
	return s, err
}

func (s Server) withByteKV(isByte bool) Server {
	switch {
	case !s.KnowsKVSize() || isByte == s.HasByteKV:
	case isByte:
		s.KVBlocks, s.TierBlocks = 2*s.KVBlocks, 2*s.TierBlocks
	default:
		s.KVBlocks, s.TierBlocks = s.KVBlocks/2, s.TierBlocks/2
	}
	s.HasByteKV = isByte
	return s
}

// withMemory resizes the KV cache by the memory that the engine gains or loses. Without the sizes that this
// needs, a gain is taken in proportion, which is the least that it can be.
func (s Server) withMemory(share float64, gpus int, h Hardware) (Server, error) {
	before := cmp.Or(s.MemoryShare, engine.DefaultMemoryShare) * float64(max(s.TensorParallel, 1))
	after := cmp.Or(share, engine.DefaultMemoryShare) * float64(max(gpus, 1))
	switch {
	case !s.KnowsKVSize() && after >= before:
	case s.KnowsKVSize() && s.TensorParallel > 0 && h.MemoryBytes > 0 && h.KVBytesPerToken > 0:
		s.KVBlocks += int((after - before) * h.MemoryBytes / h.KVBytesPerToken / float64(s.BlockSize))
	case after >= before:
		s.KVBlocks = int(float64(s.KVBlocks) * after / before)
	default:
		return s, errors.New("it is not known whether the weights and a KV cache would still fit; give the model's config.json")
	}
	s.MemoryShare, s.TensorParallel = share, gpus
	return s, nil
}
