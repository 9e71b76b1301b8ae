package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpubooster/internal/gpu"
)

// defaultMemoryShare is vLLM's, or a little under it in newer releases.
const defaultMemoryShare = 0.9

// Shape is what a command line says about the model and its use of GPUs.
type Shape struct {
	// Source is the model's folder or its name on the Hugging Face Hub.
	Source, Revision string
	// Caches lists the folders where a download of it may be.
	Caches []string

	Tensor, Pipeline, Data, DecodeContext int
	ExpertParallel                        bool
	// MayLeaveHost is true if some of the GPUs can be on other hosts.
	MayLeaveHost bool
	// Visible is how many GPUs CUDA_VISIBLE_DEVICES names, or -1 if it is not set.
	Visible int

	MemoryShare float64
	// Context is the longest sequence in tokens: 0 for the model's own limit, and
	// -1 for whatever fits.
	Context int
	// OffloadBytes of each GPU's weights stay in host memory.
	OffloadBytes                 int64
	DType, KVDType, Quantization string
}

// GPUCount returns the number of GPUs, which is that of ranks too.
func (s Shape) GPUCount() int { return s.Tensor * s.Pipeline * s.Data }

// readShape also checks ranges, which vLLM's parser does not.
func readShape(fs flags) (Shape, error) {
	n := numbers{flags: fs}
	s := Shape{
		Revision:       fs.value("revision"),
		Tensor:         n.count("tensor-parallel-size", 1, maxRanks),
		Pipeline:       n.count("pipeline-parallel-size", 1, maxRanks),
		Data:           n.count("data-parallel-size", 1, maxRanks),
		DecodeContext:  n.count("decode-context-parallel-size", 1, maxRanks),
		ExpertParallel: fs.isOn("enable-expert-parallel"),
		MayLeaveHost: n.count("nnodes", 1, maxRanks) > 1 || fs.mentions("data-parallel-size-local") || fs.mentions("data-parallel-rank") ||
			fs.value("distributed-executor-backend") == "ray" || fs.value("data-parallel-backend") == "ray",
		MemoryShare:  n.real("gpu-memory-utilization", defaultMemoryShare, 0.001, 1),
		Context:      -1,
		OffloadBytes: int64(n.real("cpu-offload-gb", 0, 0, 1<<20) * gib),
		DType:        fs.value("dtype"),
		KVDType:      fs.value("kv-cache-dtype"),
		Quantization: fs.value("quantization"),
	}
	if context := fs.value("max-model-len"); context != "-1" && context != "auto" {
		s.Context = n.count("max-model-len", 0, math.MaxInt32)
	}
	n.count("port", 0, math.MaxUint16)
	batch, sequences := n.count("max-num-batched-tokens", math.MaxInt32, math.MaxInt32), n.count("max-num-seqs", 1, math.MaxInt32)
	switch {
	case n.err != nil:
		return s, n.err
	case batch < sequences:
		return s, fmt.Errorf("--max-num-batched-tokens %d is below --max-num-seqs %d, and each sequence needs a token; raise the first or lower the second", batch, sequences)
	case s.GPUCount() > maxRanks:
		return s, fmt.Errorf("the parallel sizes multiply to %d GPUs, and the limit is %d", s.GPUCount(), maxRanks)
	}
	return s, nil
}

const (
	gib      = 1 << 30
	maxRanks = 1 << 16
)

// numbers reads flags and gathers the errors.
type numbers struct {
	flags
	err error
}

// multipliers are vLLM's: 32k is 32,000 and 32K is 32,768.
var multipliers = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}

func (n *numbers) count(name string, otherwise, most int) int {
	if !n.isOn(name) {
		return otherwise
	}
	text := n.value(name)
	digits := strings.TrimRight(text, "kmgKMG")
	v, err := strconv.ParseFloat(digits, 64)
	if v *= multipliers[text[len(digits):]]; err != nil || !(v >= 1 && v <= float64(most)) || digits == text && v != math.Trunc(v) {
		n.err = errors.Join(n.err, fmt.Errorf("--%s is %q; give a whole number from 1 to %d", name, text, most))
		return otherwise
	}
	return int(v)
}

func (n *numbers) real(name string, otherwise, least, most float64) float64 {
	if !n.isOn(name) {
		return otherwise
	}
	v, err := strconv.ParseFloat(n.value(name), 64)
	if err != nil || !(v >= least && v <= most) {
		n.err = errors.Join(n.err, fmt.Errorf("--%s is %q; give a number from %g to %g", name, n.value(name), least, most))
	}
	return v
}

// chooseGPUs finds the GPUs that vLLM will take: the first that it can see.
func (p *Plan) chooseGPUs(env *environment) {
	// CUDA would count from the fastest GPU, and NVML counts by bus.
	byBus := env.offer("CUDA_DEVICE_ORDER", "PCI_BUS_ID") == "PCI_BUS_ID"
	need := p.Shape.GPUCount()
	var visible gpu.Selection
	if list, isSet := env.lookup("CUDA_VISIBLE_DEVICES"); isSet {
		env.set("CUDA_VISIBLE_DEVICES", list)
		if list = strings.TrimSpace(list); list != "" && !strings.HasPrefix(list, "-") {
			// A MIG instance or the start of a UUID is left to CUDA.
			visible, _ = gpu.ParseSelection(list)
			p.Shape.Visible = cmp.Or(len(visible), strings.Count(list, ",")+1)
		}
	} else {
		p.Shape.Visible = -1
		for i := range need {
			visible = append(visible, strconv.Itoa(i))
		}
	}
	if len(visible) >= need && !p.Shape.MayLeaveHost && (byBus || strings.HasPrefix(visible[0], "GPU-")) {
		p.GPUs = visible[:need]
	}
}
