package recipes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpubooster/internal/yamlfile"
)

// A Model gives a Hugging Face id its name in TensorRT-LLM's tests.
type Model struct{ ID, Name string }

// A GPU says on which machines the tests of a GPU type run. A wildcard alone
// cannot: *h200* also matches a GH200.
type GPU struct{ Name, Wildcard, CPU string }

// Tables extends the built-in models and GPUs. A later entry replaces an earlier one.
type Tables struct {
	Models []Model
	GPUs   []GPU
}

var builtIn = Tables{
	Models: []Model{
		{"deepseek-ai/DeepSeek-R1-0528", "deepseek_r1_0528_fp8"},
		{"nvidia/DeepSeek-R1-0528-FP4-v2", "deepseek_r1_0528_fp4_v2"},
		{"openai/gpt-oss-120b", "gpt_oss_120b_fp4"},
	},
	GPUs: []GPU{
		{"B200_NVL", "*b200*", "x86_64"},
		{"H200_SXM", "*h200*", "x86_64"},
		{"H100_SXM", "*h100*", "x86_64"},
		{"GH200", "*gh200*", "aarch64"},
		{"GB200", "*gb200*", "aarch64"},
	},
}

// Both become part of a pytest id, and a GPU's name of a file's name as well.
var (
	modelID = regexp.MustCompile(`^[\w./-]+$`)
	gpuName = regexp.MustCompile(`^[\w-]{1,100}$`)
)

// UnmarshalText reads ID=NAME.
func (m *Model) UnmarshalText(text []byte) error {
	if m.ID, m.Name, _ = strings.Cut(string(text), "="); !modelID.MatchString(m.ID) || m.Name == "" {
		return fmt.Errorf("expected ID=NAME, like Qwen/Qwen3-8B=qwen3_8b, with only letters, digits and _ . / - in the id; got %q", text)
	}
	return nil
}

// UnmarshalText reads NAME=WILDCARD:CPU.
func (g *GPU) UnmarshalText(text []byte) error {
	name, rest, _ := strings.Cut(string(text), "=")
	wildcard, cpu, _ := strings.Cut(rest, ":")
	if *g = (GPU{name, wildcard, cpu}); !gpuName.MatchString(name) || wildcard == "" || cpu == "" {
		return fmt.Errorf("expected NAME=WILDCARD:CPU, like 'GB300=*gb300*:aarch64', with only letters, digits and _ - in the name; got %q", text)
	}
	return nil
}

func (t Tables) model(r Recipe) (Model, error) {
	return find(slices.Concat(builtIn.Models, t.Models), func(m Model) string { return m.ID }, r.Model, r.line, "model", "NAME")
}

func (t Tables) gpu(r Recipe) (GPU, error) {
	return find(slices.Concat(builtIn.GPUs, t.GPUs), func(g GPU) string { return g.Name }, r.GPU, r.line, "gpu", "WILDCARD:CPU")
}

// find returns the last row with the wanted name, or says which flag adds one.
func find[T Model | GPU](rows []T, name func(T) string, wanted string, line int, flag, value string) (none T, err error) {
	err = yamlfile.FaultAt(line, "unknown %s %q; add it with --add-%[1]s %[3]q", flag, wanted, wanted+"="+value)
	for _, row := range slices.Backward(rows) {
		if name(row) == wanted {
			return row, nil
		} else if strings.EqualFold(name(row), wanted) {
			err = yamlfile.FaultAt(line, "unknown %s %q; did you mean %q?", flag, wanted, name(row))
		}
	}
	return none, err
}
