package diagnose

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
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
	flagTierSize      = "--" + engine.OffloadingSizeFlag
	flagLoRA          = "--enable-lora"
	flagMaxLoRAs      = "--max-loras"
	flagMaxQueued     = "--max-num-queued-reqs"

	keyChunkSize       = "chunk_size"
	keyCPUSize         = "max_local_cpu_size"
	keyMinRetrieve     = "min_retrieve_tokens"
	keyHashSeed        = "PYTHONHASHSEED"
	keyServerSize      = "lmcache server --l1-size-gb"
	keyServerChunkSize = "lmcache server --chunk-size"
	keyReplicas        = "replicas"

	defaultChunkSize = 256
	gibibyte         = 1 << 30
)

// settingFlags gives the flag behind each label of vLLM's cache settings that has one.
var settingFlags = map[model.LabelName]string{
	catalog.MemoryShareLabel: flagMemoryShare, catalog.KVTypeLabel: flagKVType, catalog.PrefixCachingLabel: flagPrefixCaching,
	catalog.OffloadingSizeLabel: flagTierSize, catalog.KVBlockSizeLabel: "--block-size",
	catalog.KVBytesLabel: "--kv-cache-memory-bytes", catalog.KVBlocksOverrideLabel: "--num-gpu-blocks-override",
}

// settings is what is known of how a model's engines were started.
type settings struct {
	isVLLM bool
	// known holds values by flag or key. A switch is "on" or "off".
	known map[string]string
	// wantsLMCache says that the configuration runs LMCache.
	wantsLMCache bool
	tier         engine.SecondTier
	// kvTokens is the size of an engine's KV cache, or 0.
	kvTokens float64
}

// settingsOf reads the configuration, and lays over it what the engines report.
func settingsOf(c Case) settings {
	s := settings{known: map[string]string{}}
	s.isVLLM = !slices.ContainsFunc(c.Group.Replicas, func(r *measure.Replica) bool { return r.Dialect != catalog.VLLM })
	if share := c.Config.GPUs.ReservedMemory; share > 0 {
		s.known[flagMemoryShare] = plain(float64(share))
	}
	s.readEngine(c.Config.Engine, c.Group.Model)
	current := slices.DeleteFunc(slices.Clone(c.Group.Replicas), func(r *measure.Replica) bool { return len(r.Scraped.Inside(c.Span)) == 0 })
	for _, r := range current {
		s.readFlags(r.Flags)
		tokens, _ := strconv.ParseFloat(string(r.Settings()[catalog.KVTokensLabel]), 64)
		s.kvTokens = max(s.kvTokens, tokens)
	}
	for label, flag := range settingFlags {
		var values []string
		for _, r := range current {
			if v := r.Settings()[label]; v != "" && v != "None" {
				values = append(values, flagValue(v))
			}
		}
		if values = slices.Compact(values); len(values) == 1 {
			s.known[flag] = values[0]
		} else if len(values) > 1 {
			delete(s.known, flag) // The replicas differ.
		}
	}
	s.tier = cmp.Or(s.tierInUse(c), s.tier)
	return s
}

// tierInUse returns the second tier that the series show. Only in-process LMCache counts what it stores.
func (s *settings) tierInUse(c Case) engine.SecondTier {
	switch counts := &c.Whole.Tally; {
	case counts.Has(catalog.LMCacheStored):
		return engine.LMCacheInProcess
	case counts.Has(catalog.LMCacheLookups):
		return engine.LMCacheServer
	case s.tier != engine.NoSecondTier:
		return s.tier
	case s.number(flagTierSize) > 0:
		return engine.VLLMOffloading
	case counts.Counters[catalog.ExternalHits] > 0 && len(c.Group.Pools) == 1:
		return engine.OtherTier
	default:
		return engine.NoSecondTier
	}
}

// readEngine takes the values of an engine section, if it serves the model.
func (s *settings) readEngine(e config.Engine, served string) {
	flags, err := engine.ParseFlags(e.Args, nil)
	if name := cmp.Or(flags.Value("served-model-name"), e.ServedModelName, e.Model); err != nil || name == "" || name != served {
		return
	}
	s.known[keyHashSeed] = e.Env[keyHashSeed]
	for key, n := range map[string]float64{
		flagTensorSize: float64(e.TensorParallelSize), keyChunkSize: float64(e.LMCache.ChunkSize), keyCPUSize: float64(e.LMCache.CPUSize) / gibibyte,
	} {
		if n > 0 {
			s.known[key] = plain(n)
		}
	}
	s.tier = map[config.CacheMode]engine.SecondTier{config.CacheInProcess: engine.LMCacheInProcess, config.CacheServer: engine.LMCacheServer}[e.LMCache.Mode]
	s.wantsLMCache = s.tier != engine.NoSecondTier
	s.readFlags(flags)
}

func (s *settings) readFlags(flags engine.Flags) {
	for _, f := range flags {
		value := cmp.Or(flags.Value(f.Setting()), engine.On)
		if flags.IsOff(f.Setting()) {
			value = engine.Off
		}
		s.known["--"+f.Setting()] = value
	}
	s.tier = cmp.Or(flags.SecondTier(), s.tier)
}

// chunkSetting names the size of LMCache's chunks where this kind of LMCache reads it.
func (s settings) chunkSetting() string {
	if s.tier == engine.LMCacheServer {
		return keyServerChunkSize
	}
	return keyChunkSize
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
