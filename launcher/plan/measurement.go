package plan

import (
	"encoding/json"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// bucketFamilies gives the key of --custom-histogram-buckets for each latency.
var bucketFamilies = map[*catalog.Signal]string{
	catalog.TTFT: "time_to_first_token",
	catalog.ITL:  "inter_token_latency", catalog.TPOT: "inter_token_latency",
	catalog.E2E: "request_latency", catalog.QueueTime: "request_latency", catalog.PrefillTime: "request_latency",
}

// bucketEdges returns vLLM's default edges plus one at each percentile's target,
// which makes its verdict exact. It returns "" if the defaults have them all.
func bucketEdges(objectives []slo.Objective) (string, error) {
	changed := map[string][]float64{}
	for _, o := range objectives {
		family, ok := bucketFamilies[o.Figure.Signal]
		defaults := catalog.VLLMEdges[o.Figure.Signal]
		if ok && o.Figure.Stat == catalog.Quantile && o.Target > 0 && !slices.Contains(defaults, o.Target) {
			changed[family] = append(slices.Concat(changed[family], defaults), o.Target)
		}
	}
	if len(changed) == 0 {
		return "", nil
	}
	for family := range changed {
		slices.Sort(changed[family])
		changed[family] = slices.Compact(changed[family])
	}
	text, err := json.Marshal(changed)
	return string(text), err
}
