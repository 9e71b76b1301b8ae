package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

const defaultDrainTimeout = config.Duration(30 * time.Second)

// addMeasurement adds the flags that help measurement, if the release has them.
func (p *Plan) addMeasurement(s *Settings, args *engine.Flags) error {
	offer := func(name string, values ...string) {
		if p.Release.Lists("--" + name) {
			args.Offer(name, values...)
		}
	}
	offer("enable-prompt-tokens-details")

	drain := time.Duration(*cmp.Or(s.commandLine.DrainTimeout, s.file.DrainTimeout, new(defaultDrainTimeout)))
	n := engine.Numbers{Flags: *args}
	seconds := n.Real("shutdown-timeout", math.Ceil(drain.Seconds()), 0, 1<<30)
	p.DrainTimeout = time.Duration(seconds * float64(time.Second))
	offer("shutdown-timeout", strconv.Itoa(int(seconds)))

	edges, err := bucketEdges(s.config.OfModel(p.Model))
	if edges != "" {
		offer("custom-histogram-buckets", edges)
	}
	if args.IsOn("disable-log-stats") {
		p.warn("--disable-log-stats turns off vLLM's metrics, so nothing can be measured")
	}
	return errors.Join(n.Err, err)
}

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
		if ok && o.Figure.Stat == figure.StatQuantile && o.Target > 0 && !slices.Contains(defaults, o.Target) {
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
