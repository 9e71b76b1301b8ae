package engine

import "strings"

// A SecondTier is a store of KV cache behind that of the GPUs.
type SecondTier string

// The second tiers.
const (
	NoSecondTier     SecondTier = ""
	LMCacheInProcess SecondTier = "in-process LMCache"
	LMCacheServer    SecondTier = "LMCache's server"
	VLLMOffloading   SecondTier = "vLLM's CPU tier"
	// OtherTier is one that only its hits show.
	OtherTier SecondTier = "an external cache"
)

// The flags that choose a connector, and so a second tier.
const (
	TransferFlag          = "kv-transfer-config"
	OffloadingSizeFlag    = "kv-offloading-size"
	OffloadingBackendFlag = "kv-offloading-backend"
)

// Connectors returns all that the flags say in --kv-transfer-config, whole or key by key, as one text.
func (fs Flags) Connectors() string {
	var text []string
	for _, f := range fs {
		if f.isAbout(TransferFlag) {
			text = append(text, f.Values...)
		}
	}
	return strings.Join(text, " ")
}

// SecondTier follows vLLM, in which --kv-offloading-size overwrites any other connector.
// A connector that only moves KV cache from prefill to decode is no tier.
func (fs Flags) SecondTier() SecondTier {
	connectors := fs.Connectors()
	switch {
	case fs.IsOn(OffloadingSizeFlag) && fs.Value(OffloadingBackendFlag) == "lmcache":
		return LMCacheServer
	case fs.IsOn(OffloadingSizeFlag):
		return VLLMOffloading
	case strings.Contains(connectors, "LMCacheConnector"):
		return LMCacheInProcess
	case strings.Contains(connectors, "LMCacheMPConnector"):
		return LMCacheServer
	case strings.Contains(connectors, "OffloadingConnector"), strings.Contains(connectors, "CPUOffloadConnector"):
		return VLLMOffloading
	default:
		return NoSecondTier
	}
}
