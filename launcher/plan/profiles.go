package plan

import (
	"fmt"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/modelspec"
)

// A Profile is a named set of settings for one model on one kind of host.
type Profile struct {
	Name string
	config.Engine
}

// Profiles lists the built-in profiles. Each CPU tier is larger than all that a
// GPU has left after its weights, since a smaller one would hold only what the
// GPU still holds too.
var Profiles = []Profile{
	{"deepseek-r1-8xh100", deepSeekR1(modelspec.DeepSeekR1AWQ, 48*gib)},
	{"deepseek-r1-8xh200", deepSeekR1(modelspec.DeepSeekR1, 80*gib)},
}

func deepSeekR1(model string, cpuSize config.Size) config.Engine {
	return config.Engine{
		Model:              model,
		TensorParallelSize: 8,
		Args: config.Arguments{
			"--gpu-memory-utilization=0.95", "--max-model-len=32768", "--max-num-batched-tokens=8192",
			"--max-num-seqs=256", "--enable-chunked-prefill", "--enable-prefix-caching",
		},
		LMCache: config.LMCache{Mode: config.CacheServer, ChunkSize: 256, CPUSize: cpuSize},
	}
}

// profileNamed returns no settings for an empty name.
func profileNamed(name string) (config.Engine, error) {
	if name == "" {
		return config.Engine{}, nil
	}
	var names []string
	for _, p := range Profiles {
		if strings.EqualFold(p.Name, name) {
			return p.Engine, nil
		}
		names = append(names, p.Name)
	}
	return config.Engine{}, fmt.Errorf("there is no profile %q; the profiles are %s", name, strings.Join(names, ", "))
}

// Settings returns the profile's use of GPUs. Tests hold that its flags are sound.
func (p Profile) Settings() engine.Settings {
	args, _ := engine.ParseFlags(p.Args, nil)
	settings, _ := engine.ReadSettings(args)
	settings.Tensor = int(p.TensorParallelSize)
	return settings
}
