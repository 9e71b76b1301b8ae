package tune

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
)

// A Space says which settings may change.
type Space struct {
	// Pinned settings keep their starting values.
	Pinned []string
	// Tried are values that the model cannot judge. Each is tried on top of the best settings so far.
	Tried []engine.Change
	// Spare are like Tried, but get only the starts that nothing else wants.
	Spare []engine.Change
	// Admits, unless nil, rules out changes with which the server is known not to start.
	Admits func([]engine.Change) bool
	// GPUs is the most that a replica may take, or 0 if its number must stay.
	GPUs int
	// TierGiB is the most host memory for a second tier, or 0 for none.
	TierGiB float64
	// AllowsLossy admits settings that can change the model's answers.
	AllowsLossy bool
}

// check refuses values to try that go against the rest.
func (sp Space) check() error {
	lossy := []string{"--kv-cache-dtype", "--quantization", "--dtype"}
	for _, c := range sp.Tried {
		switch {
		case !c.IsFlag():
			return errors.New("--try takes a flag of the server, as in --try=--block-size=32")
		case slices.Contains(sp.Pinned, c.Setting):
			return fmt.Errorf("%s is given to both --pin and --try", c.Setting)
		case slices.Contains(lossy, c.Setting) && !sp.AllowsLossy:
			return fmt.Errorf("%s can change the model's answers, so it is tried only with --allow-lossy", c.Setting)
		}
	}
	return nil
}

// isBeyondModel reports whether only a real trial can judge a change.
func (sp Space) isBeyondModel(c engine.Change) bool {
	return slices.Contains(sp.Tried, c) || slices.Contains(sp.Spare, c)
}

var cachingOn = engine.Change{Setting: "--enable-prefix-caching", Proposed: engine.On}

// A knob is a setting with the values that the model tries.
type knob []engine.Change

func knobOf[T int | float64](setting string, values ...T) (k knob) {
	for _, v := range values {
		k = append(k, engine.Change{Setting: setting, Proposed: strconv.FormatFloat(float64(v), 'f', -1, 64)})
	}
	return k
}

// resources returns the knobs that decide what an engine has. Each is searched on its own.
func (sp Space) resources(start Description, t forecast.Traffic) (knobs []knob) {
	const mostMemory = 0.95 // Beyond it, a server that starts may still run out under load.
	server := start.Server
	if !server.PrefixCaching && t.Reuse > 0 {
		knobs = append(knobs, knob{cachingOn})
	}
	knobs = append(knobs, knobOf("--gpu-memory-utilization", engine.DefaultMemoryShare, mostMemory))
	if needed := math.Ceil(2 * t.WorkingSet * start.Hardware.KVBytesPerToken / (1 << 30)); needed > 0 && sp.TierGiB > 0 {
		knobs = append(knobs, knobOf("--"+engine.OffloadingSizeFlag, min(needed, sp.TierGiB)))
	}
	if sp.AllowsLossy {
		knobs = append(knobs, knob{{Setting: "--kv-cache-dtype", Proposed: "fp8"}})
	}
	var sizes []int
	for size := 1; size <= sp.GPUs; size *= 2 {
		sizes = append(sizes, size)
	}
	return sp.free(append(knobs, knobOf("--tensor-parallel-size", sizes...)))
}

const budgetFlag = "--max-num-batched-tokens"

var budgets = []int{128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096, 8192, 16384}

// scheduling returns the knobs that act together, and so are searched in every combination.
func (sp Space) scheduling(t forecast.Traffic) []knob {
	thresholds := slices.DeleteFunc([]int{0, 512, 2048}, func(tokens int) bool { return float64(tokens) > 2*t.Prompt.Mean })
	return sp.free([]knob{
		knobOf("--max-num-seqs", 16, 32, 64, 128, 256, 512, 1024),
		knobOf(budgetFlag, budgets...),
		knobOf("--long-prefill-token-threshold", thresholds...),
	})
}

func (sp Space) free(knobs []knob) []knob {
	return slices.DeleteFunc(knobs, func(k knob) bool { return len(k) == 0 || slices.Contains(sp.Pinned, k[0].Setting) })
}

// combinations returns base with each choice of one value from every knob.
func combinations(base []engine.Change, knobs []knob) [][]engine.Change {
	all := [][]engine.Change{base}
	for _, k := range knobs {
		var longer [][]engine.Change
		for _, changes := range all {
			for _, c := range k {
				longer = append(longer, with(changes, c))
			}
		}
		all = longer
	}
	return all
}
