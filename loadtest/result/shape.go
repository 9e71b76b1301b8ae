package result

import "cmp"

// Content is what the requests of a run held, beyond their longest lengths. It is zero for plain
// synthetic prompts of one length, and for runs that do not say.
type Content struct {
	// InputLengths and OutputLengths say how lengths were drawn, if they varied.
	InputLengths  string  `json:"input_lengths,omitempty"`
	OutputLengths string  `json:"output_lengths,omitempty"`
	SharedPrefix  float64 `json:"shared_prefix,omitempty"`
	Prefixes      int     `json:"prefixes,omitempty"`
	Turns         int     `json:"turns,omitempty"`
	// BatchSize is the number of inputs or documents in a request, if over one.
	BatchSize    int    `json:"batch_size,omitempty"`
	PromptColumn string `json:"prompt_column,omitempty"`
	// ThinkTime is a duration or a range of them, as its flag has it.
	ThinkTime string `json:"think_time,omitempty"`
	// Overrides names the fields of a prompt file that flags replaced, where nothing else here tells.
	Overrides string `json:"overrides,omitempty"`
	// FileDigest stands for the content of a prompt file or a trace, and ExtraBodyDigest for --extra-body.
	FileDigest      string `json:"file_digest,omitempty"`
	ExtraBodyDigest string `json:"extra_body_digest,omitempty"`
	ReusedPrompts   bool   `json:"reused_prompts,omitempty"`
	// NaturalEnd says that replies could end before their limit.
	NaturalEnd bool `json:"natural_end,omitempty"`
}

// A Plan is how a run was to be paced and to end, beyond its concurrency and its rate.
type Plan struct {
	Requests        int     `json:"requests,omitempty"`
	DurationSeconds float64 `json:"duration_seconds,omitempty"`
	Warmup          int     `json:"warmup,omitempty"`
	BurstSize       int     `json:"burst_size,omitempty"`
	TraceSpeed      float64 `json:"trace_speed,omitempty"`
	// RampTo is the rate to which an open loop's changed evenly.
	RampTo float64 `json:"ramp_to_rate,omitempty"`
}

// Synthetic is the Workload of made-up prompts that share nothing, which is what other tools send by default.
const Synthetic = "synthetic"

// hasSameContent reports whether two scenarios sent the same kind of requests. Other tools do not
// say how they draw lengths, so that is left to the comparison of the lengths.
func (s Scenario) hasSameContent(t Scenario) bool {
	a, b := s.Content, t.Content
	if s.Workload == "" || t.Workload == "" {
		a.InputLengths, a.OutputLengths = b.InputLengths, b.OutputLengths
	}
	return a == b && cmp.Or(s.Workload, Synthetic) == cmp.Or(t.Workload, Synthetic)
}
