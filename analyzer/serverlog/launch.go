package serverlog

import (
	"bytes"
	"cmp"
	"regexp"
	"strconv"

	"github.com/hashicorp/go-version"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/engine"
)

// A launch is what the lines of one start say about its settings.
type launch struct {
	at instant
	arguments
	release *version.Version
	// stated has the settings that the engine wrote itself. They outrank the arguments.
	stated model.LabelSet
	// kvGiB is the size of the KV cache on each GPU, or 0.
	kvGiB float64
}

var (
	releaseLine   = regexp.MustCompile(`^(?:vLLM API server version |.*█ +version |Initializing a V\d LLM engine \(v)(\d+\.\d+\.\d+)`)
	servedName    = regexp.MustCompile(`, served_model_name=([^,]+),`)
	prefixCaching = regexp.MustCompile(`, enable_prefix_caching=(True|False)`)
	kvCacheType   = regexp.MustCompile(`, kv_cache_dtype=(\w+)`)

	// largerMemoryShare is the release that raised the default of --gpu-memory-utilization from 0.9.
	largerMemoryShare = version.Must(version.NewVersion("0.20.0"))
	// unsetMemoryShare follows the last release known to have such a default. In 0.36 it depends on the device.
	unsetMemoryShare = version.Must(version.NewVersion("0.34.0"))
	// computedPromptsOnly is the release from which the prompt throughput leaves out cached tokens.
	computedPromptsOnly = version.Must(version.NewVersion("0.16.0"))
)

// releaseOf returns the release of vLLM that a message names, or nil.
func releaseOf(message []byte) *version.Version {
	if !bytes.Contains(message, []byte("version ")) && !bytes.HasPrefix(message, []byte("Initializing a V")) {
		return nil
	}
	release, _ := version.NewVersion(submatch(releaseLine, string(message))) // It is nil without a match.
	return release
}

// learn takes the settings from a message that states some.
func (l *launch) learn(message []byte) {
	const budgetLabel = "Chunked prefill is enabled with max_num_batched_tokens="
	const sizeLabel, deviceName = " KV cache size: ", len("GPU")
	const memoryLabel = "Available KV cache memory: "
	switch {
	case bytes.HasPrefix(message, []byte(memoryLabel)):
		l.kvGiB = numberAfter(message, memoryLabel)
	case bytes.HasPrefix(message, []byte("Initializing a V")):
		config := string(message)
		l.model = cmp.Or(l.model, fitToShow(submatch(servedName, config)))
		l.state(catalog.PrefixCachingLabel, submatch(prefixCaching, config))
		l.state(catalog.KVTypeLabel, submatch(kvCacheType, config))
	case bytes.HasPrefix(message, []byte(budgetLabel)) && l.flags != nil:
		l.flags.Offer("max-num-batched-tokens", formatNumber(numberAfter(message, budgetLabel)))
	case bytes.HasPrefix(message[min(deviceName, len(message)):], []byte(sizeLabel)):
		l.state(catalog.KVTokensLabel, formatNumber(numberAfter(message, sizeLabel)))
	}
}

func formatNumber(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func (l *launch) state(label model.LabelName, value string) {
	if value == "" {
		return
	}
	if l.stated == nil {
		l.stated = model.LabelSet{}
	}
	l.stated[label] = model.LabelValue(value)
}

// settingFlags names the flag behind each of catalog.Settings that has one.
var settingFlags = map[model.LabelName]string{
	catalog.KVBlockSizeLabel: "block-size", catalog.KVTypeLabel: "kv-cache-dtype", catalog.MemoryShareLabel: "gpu-memory-utilization",
	catalog.KVBytesLabel: "kv-cache-memory-bytes", catalog.KVBlocksOverrideLabel: "num-gpu-blocks-override",
	catalog.OffloadingSizeLabel: engine.OffloadingSizeFlag, catalog.OffloadingBackendLabel: engine.OffloadingBackendFlag,
}

// settings returns the labels of catalog.Settings that the log gives, spelled as on the engine's page.
func (l *launch) settings() model.LabelSet {
	settings := model.LabelSet{}
	if l.isWhole {
		settings = l.defaults()
	}
	for label, flag := range settingFlags {
		if value := l.flags.Value(flag); value != "" {
			settings[label] = model.LabelValue(value)
		}
	}
	if l.flags.IsOff("enable-prefix-caching") {
		settings[catalog.PrefixCachingLabel] = "False"
	}
	return settings.Merge(l.stated)
}

func (l *launch) defaults() model.LabelSet {
	defaults := model.LabelSet{
		catalog.KVTypeLabel: "auto", catalog.PrefixCachingLabel: "True", catalog.KVBytesLabel: "None", catalog.KVBlocksOverrideLabel: "None",
		catalog.OffloadingSizeLabel: "None", catalog.OffloadingBackendLabel: "native",
	}
	switch {
	case l.release == nil:
	case l.release.LessThan(largerMemoryShare):
		defaults[catalog.MemoryShareLabel] = "0.9"
	case l.release.LessThan(unsetMemoryShare):
		defaults[catalog.MemoryShareLabel] = model.LabelValue(formatNumber(engine.DefaultMemoryShare))
	default:
		defaults[catalog.MemoryShareLabel] = "None"
	}
	return defaults
}
