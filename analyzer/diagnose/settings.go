package diagnose

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/report"
)

// The flags of vLLM and the settings of LMCache that findings name.
const (
	flagMemoryShare   = "--gpu-memory-utilization"
	flagMaxSeqs       = "--max-num-seqs"
	flagTokenBudget   = "--max-num-batched-tokens"
	flagKVType        = "--kv-cache-dtype"
	flagTensorSize    = "--tensor-parallel-size"
	flagLongPrefill   = "--long-prefill-token-threshold"
	flagEager         = "--enforce-eager"
	flagSpeculation   = "--speculative-config"
	flagAPIServers    = "--api-server-count"
	flagPrefixCaching = "--enable-prefix-caching"

	keyChunkSize   = "chunk_size"
	keyCPUSize     = "max_local_cpu_size"
	keyMinRetrieve = "min_retrieve_tokens"
	keyHashSeed    = "PYTHONHASHSEED"
	keyReplicas    = "replicas"

	defaultChunkSize = 256
	gibibyte         = 1 << 30
)

func isFlag(setting string) bool { return strings.HasPrefix(setting, "--") }

// settings is what is known of how a model's engines were started.
type settings struct {
	isVLLM bool
	// known holds values by flag or key. A switch is "on" or "off".
	known map[string]string
	// wantsLMCache says that the configuration runs LMCache.
	wantsLMCache bool
}

// settingsOf reads the configuration, and lays over it what the engines report.
func settingsOf(c Case) settings {
	s := settings{known: map[string]string{}}
	s.isVLLM = !slices.ContainsFunc(c.Group.Replicas, func(r *measure.Replica) bool { return r.Dialect != catalog.VLLM })
	if share := c.Config.GPUs.ReservedMemory; share > 0 {
		s.known[flagMemoryShare] = plain(float64(share))
	}
	s.readEngine(c.Config.Engine, c.Group.Model)
	for flag, label := range map[string]model.LabelName{
		flagMemoryShare: catalog.MemoryShareLabel, flagKVType: catalog.KVTypeLabel, flagPrefixCaching: catalog.PrefixCachingLabel,
	} {
		var values []string
		for _, r := range c.Group.Replicas {
			if v := r.Settings()[label]; v != "" && r.Scraped.Inside(c.Span).Duration() > 0 {
				values = append(values, strings.NewReplacer("True", "on", "False", "off").Replace(string(v)))
			}
		}
		if values = slices.Compact(values); len(values) == 1 {
			s.known[flag] = values[0]
		} else if len(values) > 1 {
			delete(s.known, flag) // The replicas differ.
		}
	}
	return s
}

// readEngine takes the values of an engine section, if it serves the model.
func (s *settings) readEngine(e config.Engine, served string) {
	own := map[string]string{keyHashSeed: e.Env[keyHashSeed]}
	for key, n := range map[string]float64{
		flagTensorSize: float64(e.TensorParallelSize), keyChunkSize: float64(e.LMCache.ChunkSize), keyCPUSize: float64(e.LMCache.CPUSize) / gibibyte,
	} {
		if n > 0 {
			own[key] = plain(n)
		}
	}
	for i, word := range e.Args {
		flag, value, joined := strings.Cut(word, "=")
		switch flag = strings.ReplaceAll(flag, "_", "-"); {
		case !isFlag(flag):
		case joined:
			own[flag] = value
		case strings.HasPrefix(flag, "--no-"):
			own["--"+strings.TrimPrefix(flag, "--no-")] = "off"
		case i+1 < len(e.Args) && !strings.HasPrefix(e.Args[i+1], "-"):
			own[flag] = e.Args[i+1]
		default:
			own[flag] = "on"
		}
	}
	if name := cmp.Or(own["--served-model-name"], e.ServedModelName, e.Model); name != "" && name == served {
		maps.Copy(s.known, own)
		s.wantsLMCache = e.LMCache.Mode == config.CacheInProcess || e.LMCache.Mode == config.CacheServer
	}
}

// number returns a setting's value, or 0 if it is not known as a number.
func (s settings) number(setting string) float64 {
	if v, err := strconv.ParseFloat(s.known[setting], 64); err == nil && v > 0 && !math.IsInf(v, 0) {
		return v
	}
	return 0
}

// change proposes a value for a setting, beside the current one if that is known.
func (s settings) change(setting, proposed string) *Change {
	return &Change{Setting: setting, Current: s.known[setting], Proposed: proposed}
}

// onVLLM returns advice that names vLLM's flags, or nothing for another engine.
func (s settings) onVLLM(advice string) string {
	if !s.isVLLM {
		return ""
	}
	return " " + advice
}

// chunkSize returns LMCache's chunk size, and words for it that admit a guess.
func (s settings) chunkSize() (tokens float64, words string) {
	if n := s.number(keyChunkSize); n > 0 {
		return n, "a chunk is " + report.Number(n) + " tokens"
	}
	return defaultChunkSize, "a chunk is " + plain(defaultChunkSize) + " tokens by default"
}

// replicas returns the most that served at once in a stretch.
func (s *scene) replicas(st *stretch) (most int) {
	for _, i := range st.steps {
		most = max(most, len(s.serving(i)))
	}
	return most
}

// serving returns the replicas that were scraped for most of a step.
func (s *scene) serving(step int) []*measure.Replica {
	span := s.M.Grid.At(step)
	return slices.DeleteFunc(slices.Clone(s.Group.Replicas), func(r *measure.Replica) bool {
		return r.Role == deployment.Prefill || r.Scraped.Inside(span).Duration() <= span.Duration()/2
	})
}

// moreGPUs proposes twice the tensor parallel size, or past one host's eight
// GPUs a pipeline. The data does not tell the current size from other kinds of
// parallelism.
func (s settings) moreGPUs() *Change {
	const gpusInHost = 8
	switch size := s.number(flagTensorSize); {
	case size == 0:
		return s.change(flagTensorSize, "twice the current value")
	case size < gpusInHost:
		return s.change(flagTensorSize, plain(2*size))
	default:
		return nil
	}
}
