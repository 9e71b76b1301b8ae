package resultfile

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gpubooster/loadtest/result"
)

// isInferenceMAX holds for a row of an agg_ file. Raw files are vLLM's.
func isInferenceMAX(o object) bool { return o.has("tput_per_gpu", "output_tput_per_gpu") }

func inferenceMAXScenario(o object) result.Scenario {
	s := result.Scenario{
		Model: o.text("model"), Concurrency: int(o.setting("conc")), InputTokens: int(o.setting("isl")), OutputTokens: int(o.setting("osl")),
		GPU: o.text("hw"), PrefillGPUs: int(o.setting("num_prefill_gpu")), DecodeGPUs: int(o.setting("num_decode_gpu")),
		Engine: result.Engine{
			Framework: o.text("framework"), Image: o.text("image"), Precision: o.text("precision"), Family: o.text("infmax_model_prefix"),
			Speculation: o.text("spec_decoding"), ExpertParallel: int(o.setting("ep")), DPAttention: o.text("dp_attention"),
		},
	}
	if mtp := o.text("mtp"); mtp == "on" || mtp == "true" {
		s.Engine.Speculation = "mtp"
	}
	s.GPUs = cmp.Or(int(min(o.setting("tp")*cmp.Or(o.setting("pp"), 1)*cmp.Or(o.setting("pcp_size"), 1), largest)), s.PrefillGPUs+s.DecodeGPUs)
	return s
}

func readInferenceMAX(o object) *result.Run {
	o.require("tput_per_gpu")
	r := newRun("inferencemax", o.file.path)
	r.Scenario = inferenceMAXScenario(o)
	s := &r.Scenario
	describeFromName(s, filepath.Base(r.Path))
	s.Engine.Family = cmp.Or(s.Engine.Family, part(family, filepath.Base(r.Path)))
	r.Name = cmp.Or(label(*s), r.Name)

	r.TTFT = new(distribution).addStatistics(o, "_ttft", seconds).latency()
	r.ITL = new(distribution).addStatistics(o, "_itl", seconds).latency()
	r.TPOT = new(distribution).addStatistics(o, "_tpot", seconds).latency()
	r.E2E = new(distribution).addStatistics(o, "_e2el", seconds).latency()

	p := result.ByTokens{Input: o.number("input_tput_per_gpu"), Output: o.number("output_tput_per_gpu"), Total: o.number("tput_per_gpu")}
	outputGPUs := cmp.Or(s.DecodeGPUs, s.GPUs)
	switch {
	case p.Total == nil || p.Output == nil:
	case p.Input == nil: // Rows this old divide output by all GPUs.
		if outputGPUs = s.GPUs; strings.HasPrefix(s.Engine.Framework, "dynamo") && s.DecodeGPUs == 0 {
			r.Warnings = append(r.Warnings, "The file does not count prefill and decode GPUs, so input and output are over all GPUs.")
		}
		if s.PrefillGPUs+s.DecodeGPUs == 0 && *p.Total >= *p.Output {
			p.Input = new(*p.Total - *p.Output)
		}
	case s.DecodeGPUs == 0 && math.Abs(*p.Input+*p.Output-*p.Total) > 1e-3**p.Total:
		outputGPUs = 0 // It was divided by the decode GPUs, and the row does not count them.
	}
	if s.GPUs > 0 {
		r.TotalRate = times(p.Total, s.GPUs)
	}
	if outputGPUs > 0 {
		r.OutputRate = times(p.Output, outputGPUs)
	}
	if r.PerGPU = p; p.Input == nil && s.GPUs > 0 {
		r.DivideByGPUs()
	}
	return r
}

// The parts of InferenceMAX's file names. A leading .* finds the last occurrence.
var (
	allGPUs     = regexp.MustCompile(`.*_gpus_?(\d{1,6})(?:\D|$)`)
	prefillGPUs = regexp.MustCompile(`.*_ctx_(\d{1,6})(?:\D|$)`)
	decodeGPUs  = regexp.MustCompile(`.*_gen_(\d{1,6})(?:\D|$)`)
	lengths     = regexp.MustCompile(`_(\d{1,4})k(\d{1,4})k[_.]`)
	family      = regexp.MustCompile(`agg_([^_]+)_\d+k\d+k[_.]`)
	singleNode  = regexp.MustCompile(`^(?:agg_)?([^_]+)_(?:.*_)?([^_]+)_([^_]+)_tp(\d{1,4})([-_].*)?_conc\d+`)
	pipeline    = regexp.MustCompile(`[-_]pp(\d{1,4})`)
	context     = regexp.MustCompile(`[-_]pcp(\d{1,4})`)
	experts     = regexp.MustCompile(`[-_]ep(\d{1,4})`)
	dpAttention = regexp.MustCompile(`[-_]dpa_?(true|false)`)
	speculation = regexp.MustCompile(`_spec-([^_]+)`)
)

// describeFromName fills in what the scenario lacks and a file's name tells.
func describeFromName(s *result.Scenario, name string) {
	if m := lengths.FindStringSubmatch(name); m != nil {
		s.InputTokens, s.OutputTokens = cmp.Or(s.InputTokens, 1024*whole(m[1])), cmp.Or(s.OutputTokens, 1024*whole(m[2]))
	}
	if all := whole(part(allGPUs, name)); all > 0 && s.PrefillGPUs+s.DecodeGPUs == 0 && (s.GPUs == 0 || s.GPUs == all) {
		s.GPUs, s.PrefillGPUs, s.DecodeGPUs = all, whole(part(prefillGPUs, name)), whole(part(decodeGPUs, name))
	}
	if m := singleNode.FindStringSubmatch(name); m != nil && s.Engine == (result.Engine{}) && experts.MatchString(m[5]) {
		s.GPUs = cmp.Or(s.GPUs, whole(m[4])*cmp.Or(whole(part(pipeline, m[5])), 1)*cmp.Or(whole(part(context, m[5])), 1))
		s.Engine = result.Engine{
			Family: m[1], Precision: m[2], Framework: m[3],
			ExpertParallel: whole(part(experts, m[5])), DPAttention: part(dpAttention, m[5]), Speculation: part(speculation, m[5]),
		}
	}
}

func part(pattern *regexp.Regexp, name string) string {
	if m := pattern.FindStringSubmatch(name); m != nil {
		return m[1]
	}
	return ""
}

// whole returns 0 for a part that is absent.
func whole(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// label names a run after its scenario, as in "h200 vllm fp8 8gpu c64".
func label(s result.Scenario) string {
	words := []string{s.GPU, s.Engine.Framework, s.Engine.Precision}
	if s.Engine.Speculation != "none" {
		words = append(words, s.Engine.Speculation)
	}
	if s.PrefillGPUs > 0 && s.DecodeGPUs > 0 {
		words = append(words, fmt.Sprintf("%d+%dgpu", s.PrefillGPUs, s.DecodeGPUs))
	} else if s.GPUs > 0 {
		words = append(words, fmt.Sprintf("%dgpu", s.GPUs))
	}
	if s.Concurrency > 0 {
		words = append(words, fmt.Sprintf("c%d", s.Concurrency))
	}
	return strings.Join(strings.Fields(strings.Join(words, " ")), " ")
}
