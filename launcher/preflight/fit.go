package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/gpu"
	"gpubooster/internal/modelspec"
	"gpubooster/launcher/plan"
)

func checkTensorParallel(s engine.Settings, spec modelspec.Spec) Check {
	const t topic = "tensor parallel"
	err := spec.CheckTensorParallel(s.Tensor, s.ExpertParallel)
	switch {
	case err == nil:
		return t.is(Passed, "the model splits over %d", s.Tensor)
	case !spec.Understood:
		return t.is(Unchecked, "%v, but the model's layout is not one that we know", err)
	}
	var sizes []string
	for n := 1; n <= min(spec.Heads, max(8, 2*s.Tensor)); n++ {
		if spec.CheckTensorParallel(n, s.ExpertParallel) == nil {
			sizes = append(sizes, strconv.Itoa(n))
		}
	}
	return t.is(Failed, "%v; sizes that work are %s, and --pipeline-parallel-size can use further GPUs", err, strings.Join(sizes, ", "))
}

// checkContext says nothing of a context that the model allows.
func checkContext(p *plan.Plan) Report {
	const t topic = "context"
	asked, longest := p.Settings.Context, p.Checkpoint.Spec.LongestContext
	excess := fmt.Sprintf("--max-model-len %d is over the model's %d tokens", asked, longest)
	switch {
	case longest == 0 || asked <= longest:
		return nil
	case p.ConfigChangedBy != "":
		return Report{t.is(Unchecked, "%s, unless %s extends them", excess, p.ConfigChangedBy)}
	case p.AllowsLongContext:
		return Report{t.is(Warned, "%s, and answers past those may be nonsense", excess)}
	default:
		return Report{t.is(Failed, "%s, which vLLM refuses; lower it, or extend the model with --hf-overrides as its makers describe", excess)}
	}
}

const fitTopic topic = "fit"

func checkFit(p *plan.Plan, gpus []GPU) Report {
	spec := p.Checkpoint.Spec
	var smallest GPU
	if len(gpus) > 0 {
		smallest = slices.MinFunc(gpus, func(a, b GPU) int { return cmp.Compare(usableBytes(p, a), usableBytes(p, b)) })
	}
	switch {
	case spec.Weights.Total() == 0:
		return Report{fitTopic.is(Unchecked, "the weights are not on this host yet, and config.json has a layout or a quantization that we cannot size")}
	case p.Settings.Quantization != "" && spec.Quantization == "":
		return Report{fitTopic.is(Unchecked, "--quantization changes the size of the weights as they load")}
	case smallest.TotalBytes == 0:
		weights := size(int64(spec.LoadedWeights(p.Settings.DType).Total()))
		return Report{fitTopic.is(Unchecked, "the weights take %s, and the GPUs' memory is unknown; \"booster-launch plan\" takes --gpu-type", weights)}
	}

	b := budget{p.Settings, spec, usableBytes(p, smallest)}
	need := b.describe(smallest)
	isShort := b.isSurelyShort()
	switch {
	case isShort && p.ConfigChangedBy == "":
		return Report{fitTopic.is(Failed, "%s does not fit on %d x %s: %s. %s", p.Checkpoint.Source, b.GPUCount(), smallest.Name, need, b.whatFits(smallest))}
	case !spec.Understood && !isShort:
		return Report{fitTopic.is(Unchecked, "%s; the model's layout is not one that we know, so its KV cache is not sized", need)}
	case b.KVCacheBytes > 0 && b.KVCacheBytes < b.sequence(b.context()) && p.ConfigChangedBy == "":
		return Report{fitTopic.is(Failed, "one sequence of %d tokens takes %s on each GPU, and --kv-cache-memory-bytes gives %s; raise it, or lower --max-model-len",
			b.context(), size(b.sequence(b.context())), size(b.KVCacheBytes))}
	case !b.isAmple():
		return Report{fitTopic.is(Warned, "%s, which may leave too little to work in. %s", need, b.whatFits(smallest))}
	}

	need += "; the KV cache gets at most " + size(b.room())
	if perToken := b.sequence(1); !spec.IsHybrid() && perToken > 0 {
		need += fmt.Sprintf(", or %d tokens", b.room()/perToken)
	}
	r := Report{fitTopic.is(Passed, "%s", need)}
	if p.LMCache.Mode != config.CacheOff && p.LMCache.RankBytes < b.room()-workingBytes {
		r = append(r, topic("CPU tier").is(Warned, "%s for each GPU is less than its KV cache, so the tier holds little that the GPU does not; set --lmcache-cpu-size above %s",
			size(p.LMCache.RankBytes), size(b.room())))
	}
	return r
}

// usableBytes returns what vLLM may take of a GPU. A fixed size of the KV cache lifts the share.
func usableBytes(p *plan.Plan, g GPU) int64 {
	if p.Settings.KVCacheBytes > 0 {
		return g.FreeBytes
	}
	share := int64(p.MemoryShare() * float64(g.TotalBytes))
	if p.ExtensibleKV {
		return min(share, g.FreeBytes)
	}
	return share
}

func (b budget) describe(g GPU) string {
	text := "weights take " + size(b.weights())
	if b.spec.Weights.Uncertainty > 0 {
		text = "by config.json, " + text
	}
	if b.KVCacheBytes > 0 {
		text += " and the KV cache " + size(b.KVCacheBytes)
	} else if b.spec.Understood && b.context() > 0 {
		text += fmt.Sprintf(" and one sequence of %d tokens %s", b.context(), size(b.sequence(b.context())))
	}
	return fmt.Sprintf("%s on each GPU, of the %s that vLLM may use (%.2g of %s)", text, size(b.usable), b.shareOf(g), size(g.TotalBytes))
}

func (b budget) shareOf(g GPU) float64 { return float64(b.usable) / float64(g.TotalBytes) }

// whatFits names the nearest changes after which the model fits with room to work.
func (b budget) whatFits(g GPU) string {
	var ways []string
	if tokens := b.longestContext(); tokens > 0 {
		ways = append(ways, fmt.Sprintf("--max-model-len %d", tokens))
	}
	ways = slices.Concat(ways, b.profilesThatFit(g), b.moreGPUs(g))
	for _, larger := range gpu.DataSheets {
		if (budget{b.Settings, b.spec, int64(b.shareOf(g) * float64(larger.MemoryBytes))}).isAmple() {
			ways = append(ways, fmt.Sprintf("%d x %s", b.GPUCount(), larger.Name))
			break
		}
	}
	if len(ways) == 0 {
		return "Choose a smaller or a quantized model"
	}
	return "What fits: " + strings.Join(ways, "; or ")
}

// moreGPUs doubles the GPUs until the model fits, by tensor parallelism while the model allows it.
func (b budget) moreGPUs(g GPU) []string {
	for b.GPUCount() <= 256 {
		if b.spec.CheckTensorParallel(2*b.Tensor, b.ExpertParallel) == nil {
			b.Tensor *= 2
		} else {
			b.Pipeline *= 2
		}
		if b.isAmple() {
			way := fmt.Sprintf("%d x %s with --tensor-parallel-size %d", b.GPUCount(), g.Name, b.Tensor)
			if b.Pipeline > 1 {
				way += fmt.Sprintf(" --pipeline-parallel-size %d", b.Pipeline)
			}
			return []string{way}
		}
	}
	return nil
}

// profilesThatFit finds profiles with a smaller checkpoint of the same architecture.
func (b budget) profilesThatFit(g GPU) []string {
	var ways []string
	for _, profile := range plan.Profiles {
		other, _ := modelspec.Known(profile.Model)
		isSameModel := len(other.Layers) == len(b.spec.Layers) && other.Heads == b.spec.Heads && other.LatentDim == b.spec.LatentDim
		isSmaller := other.Quantization != b.spec.Quantization && other.Weights.Total() < b.spec.Weights.Total()
		settings := profile.Settings()
		theirs := budget{settings, other, int64(settings.MemoryShare * float64(g.TotalBytes))}
		if isSameModel && isSmaller && theirs.isAmple() {
			ways = append(ways, fmt.Sprintf("%s on %d x %s (--profile %s)", profile.Model, theirs.GPUCount(), g.Name, profile.Name))
		}
	}
	return ways
}
