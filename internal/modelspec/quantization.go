package modelspec

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// quantizationConfig holds the keys of each tool that quantizes checkpoints.
type quantizationConfig struct {
	Method string `json:"quant_method"`
	// Algorithm is ModelOpt's name for the number format.
	Algorithm string `json:"quant_algo"`
	Block     []int  `json:"weight_block_size"`
	Bits      int    `json:"bits"`
	GroupSize int    `json:"group_size"`
	// Groups are those of compressed-tensors.
	Groups map[string]struct {
		Targets []string `json:"targets"`
		Weights struct {
			Bits      int    `json:"num_bits"`
			GroupSize int    `json:"group_size"`
			Type      string `json:"type"`
		} `json:"weights"`
	} `json:"config_groups"`

	// Each of these lists modules that keep their 16 bits.
	NotConverted []string `json:"modules_to_not_convert"`
	Ignored      []string `json:"ignore"`
	IgnoredFP8   []string `json:"ignored_layers"`
	Excluded     []string `json:"exclude_modules"`
	// Dynamic gives GPTQ other settings for some modules.
	Dynamic map[string]struct{} `json:"dynamic"`
}

// modelOptFile is hf_quant_config.json, in which ModelOpt may say what config.json does not.
type modelOptFile struct {
	Quantization quantizationConfig `json:"quantization"`
}

// A numberFormat gives the bytes that a parameter takes in a checkpoint.
type numberFormat struct {
	plainBytes, quantizedBytes float64
	// unquantized matches the names of the matrices that stay plain.
	unquantized []*regexp.Regexp
}

func (f numberFormat) bytesOf(matrix string) float64 {
	if slices.ContainsFunc(f.unquantized, func(pattern *regexp.Regexp) bool { return pattern.MatchString(matrix) }) {
		return f.plainBytes
	}
	return f.quantizedBytes
}

func (c *modelConfig) numberFormat() (f numberFormat, known bool) {
	f.plainBytes = 2
	if isFloat32(c.DType) {
		f.plainBytes = 4
	}
	q := c.Quantization
	if q == nil {
		f.quantizedBytes = f.plainBytes
		return f, true
	}
	for _, module := range slices.Concat(q.NotConverted, q.Ignored, q.IgnoredFP8, q.Excluded) {
		pattern, err := modulePattern(module)
		if err != nil {
			return f, false
		}
		f.unquantized = append(f.unquantized, pattern)
	}
	f.quantizedBytes = q.bitsPerParameter() / 8
	return f, f.quantizedBytes > 0
}

// bitsPerParameter includes the scales and zero points. It is 0 for an unknown or a mixed format.
func (q *quantizationConfig) bitsPerParameter() float64 {
	perGroup := func(bits, groupSize int) float64 {
		if groupSize <= 0 {
			return 0
		}
		return float64(bits) / float64(groupSize)
	}
	switch method := strings.ToLower(cmp.Or(q.Algorithm, q.Method)); {
	case method == "fp8" || method == "fbgemm_fp8":
		return 8
	case method == "nvfp4":
		return 4 + perGroup(8, 16)
	case method == "mxfp4":
		return 4 + perGroup(8, 32)
	case (method == "awq" || method == "gptq") && len(q.Dynamic) == 0:
		return float64(q.Bits) + perGroup(16+q.Bits, q.GroupSize)
	case method == "compressed-tensors" && len(q.Groups) == 1:
		group := slices.Collect(maps.Values(q.Groups))[0]
		if !slices.Equal(group.Targets, []string{"Linear"}) {
			return 0
		}
		scaleBits := 16
		if group.Weights.Type == "float" {
			scaleBits = 8
		}
		return float64(group.Weights.Bits) + perGroup(scaleBits, group.Weights.GroupSize)
	default:
		return 0
	}
}

var (
	// languagePrefix is what may stand before "layers" in the name of a language model's matrix.
	languagePrefix = regexp.MustCompile(`^((model|backbone|language_model)\.)+`)
	// sameModule gives one name to the modules that families name differently.
	sameModule = strings.NewReplacer("shared_experts", "shared_experts", "shared_expert", "shared_experts", "feed_forward", "mlp", "block_sparse_moe", "mlp")
)

// modulePattern reads a module's name, a name with wildcards, or "re:" and a regular expression.
func modulePattern(module string) (*regexp.Regexp, error) {
	module = sameModule.Replace(module)
	if expression, isRegular := strings.CutPrefix(module, "re:"); isRegular {
		return regexp.Compile("^(?:" + expression + ")")
	}
	literal := regexp.QuoteMeta(languagePrefix.ReplaceAllString(module, ""))
	return regexp.Compile(`(^|\.)` + strings.ReplaceAll(literal, `\*`, ".*") + `(\.|$)`)
}
