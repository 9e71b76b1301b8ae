package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/modelspec"
	"gpubooster/launcher/plan"
)

func checkTensorParallel(shape plan.Shape, spec modelspec.Spec) Check {
	const t topic = "tensor parallel"
	err := spec.CheckTensorParallel(shape.Tensor, shape.ExpertParallel)
	if err == nil {
		return t.is(Passed, "the model splits over %d", shape.Tensor)
	}
	var sizes []string
	for n := 1; n <= min(spec.Heads, max(8, 2*shape.Tensor)); n++ {
		if spec.CheckTensorParallel(n, shape.ExpertParallel) == nil {
			sizes = append(sizes, strconv.Itoa(n))
		}
	}
	return t.is(Failed, "%v; sizes that work are %s, and --pipeline-parallel-size can use further GPUs", err, strings.Join(sizes, ", "))
}

// workingBytes is a rough allowance for a GPU's activations, CUDA graphs and
// buffers. It decides warnings and advice, and never a failure.
const workingBytes = 3 * gib

// A budget is the memory of one GPU under a plan.
type budget struct {
	share, weights int64
	// perToken is 0 if the KV cache has no formula.
	perToken int64
	// context is the longest sequence, which the KV cache must hold; 0 if unknown.
	context int64
}

func newBudget(shape plan.Shape, spec modelspec.Spec, gpuBytes int64) budget {
	split := shape.Tensor * shape.Pipeline
	if spec.ExpertSize > 0 {
		split *= shape.Data // Data-parallel ranks share out the experts too.
	}
	perToken, _ := spec.KVBytesPerTokenPerGPU(modelspec.KVElementBytes(shape.KVDType, shape.DType), shape.Tensor)
	return budget{
		share:    int64(shape.MemoryShare * float64(gpuBytes)),
		weights:  max(0, spec.LoadedWeightBytes(shape.DType)/int64(split)-shape.OffloadBytes),
		perToken: perToken / int64(shape.Pipeline*shape.DecodeContext),
		context:  int64(max(0, cmp.Or(shape.Context, spec.Context))),
	}
}

// room is the most that the KV cache can get.
func (b budget) room() int64 { return b.share - b.weights }

// spare is what remains once the KV cache holds the longest sequence.
func (b budget) spare() int64 { return b.room() - b.context*b.perToken }

func (b budget) isAmple() bool { return b.spare() >= workingBytes }

func checkFit(p *plan.Plan, spec modelspec.Spec, gpus []GPU) Report {
	const t topic = "fit"
	shape := p.Shape
	var smallest GPU
	if len(gpus) > 0 {
		smallest = slices.MinFunc(gpus, func(a, b GPU) int { return cmp.Compare(a.TotalBytes, b.TotalBytes) })
	}
	switch {
	case spec.WeightBytes == 0:
		return Report{t.is(Unchecked, "the weights are not on this host yet")}
	case shape.Quantization != "" && spec.Quantization == "":
		return Report{t.is(Unchecked, "--quantization changes the size of the weights as they load")}
	case smallest.TotalBytes == 0:
		return Report{t.is(Unchecked, "the weights take %s, and the GPUs' memory is unknown; \"booster-launch plan\" takes --gpu-type", size(spec.LoadedWeightBytes(shape.DType)))}
	}
	b := newBudget(shape, spec, smallest.TotalBytes)
	need := "weights take " + size(b.weights)
	if b.perToken > 0 && b.context > 0 {
		need += fmt.Sprintf(" and one sequence of %d tokens %s", b.context, size(b.context*b.perToken))
	}
	need += fmt.Sprintf(" on each GPU, of the %s that vLLM may use (%g of %s)", size(b.share), shape.MemoryShare, size(smallest.TotalBytes))
	switch {
	case b.spare() <= 0:
		return Report{t.is(Failed, "%s does not fit on %d x %s: %s. %s", shape.Source, shape.GPUCount(), smallest.Name, need, whatFits(shape, spec, smallest))}
	case !b.isAmple():
		return Report{t.is(Warned, "%s, which may leave too little to work in. %s", need, whatFits(shape, spec, smallest))}
	case b.perToken == 0:
		return Report{t.is(Passed, "%s", need), topic("KV cache").is(Unchecked, "this model has sliding-window or recurrent layers; vLLM logs the size at start")}
	}
	r := Report{t.is(Passed, "%s; the KV cache gets at most %s, or %d tokens", need, size(b.room()), b.room()/b.perToken)}
	if p.LMCache.Mode != config.CacheOff && p.LMCache.RankBytes < b.room()-workingBytes {
		r = append(r, topic("CPU tier").is(Warned, "%s for each GPU is less than its KV cache, so the tier holds little that the GPU does not; set --lmcache-cpu-size above %s",
			size(p.LMCache.RankBytes), size(b.room())))
	}
	return r
}

// whatFits names the nearest changes after which the model fits with room to work.
func whatFits(shape plan.Shape, spec modelspec.Spec, g GPU) string {
	var ways []string
	if b := newBudget(shape, spec, g.TotalBytes); b.perToken > 0 {
		if tokens := (b.room() - workingBytes) / b.perToken / 1024 * 1024; tokens > 0 {
			ways = append(ways, fmt.Sprintf("--max-model-len %d", tokens))
		}
	}
	ways = append(ways, profilesThatFit(shape, spec, g)...)
	for more := shape; more.GPUCount() <= 256; {
		if spec.CheckTensorParallel(2*more.Tensor, more.ExpertParallel) == nil {
			more.Tensor *= 2
		} else {
			more.Pipeline *= 2
		}
		if newBudget(more, spec, g.TotalBytes).isAmple() {
			way := fmt.Sprintf("%d x %s with --tensor-parallel-size %d", more.GPUCount(), g.Name, more.Tensor)
			if more.Pipeline > 1 {
				way += fmt.Sprintf(" --pipeline-parallel-size %d", more.Pipeline)
			}
			ways = append(ways, way)
			break
		}
	}
	if i := slices.IndexFunc(gpuTypes, func(t GPU) bool { return newBudget(shape, spec, t.TotalBytes).isAmple() }); i >= 0 {
		ways = append(ways, fmt.Sprintf("%d x %s", shape.GPUCount(), gpuTypes[i].Name))
	}
	if len(ways) == 0 {
		return "Choose a smaller or a quantized model"
	}
	return "What fits: " + strings.Join(ways, "; or ")
}

// profilesThatFit finds profiles with another checkpoint of the same architecture.
func profilesThatFit(shape plan.Shape, spec modelspec.Spec, g GPU) []string {
	var ways []string
	for _, profile := range plan.Profiles {
		other, _ := modelspec.Known(profile.Model)
		if other.Layers != spec.Layers || other.Heads != spec.Heads || other.LatentDim != spec.LatentDim || other.Quantization == spec.Quantization {
			continue
		}
		if theirs := profile.Shape(); newBudget(theirs, other, g.TotalBytes).isAmple() && other.WeightBytes < spec.LoadedWeightBytes(shape.DType) {
			ways = append(ways, fmt.Sprintf("%s on %d x %s (--profile %s)", profile.Model, theirs.GPUCount(), g.Name, profile.Name))
		}
	}
	return ways
}
