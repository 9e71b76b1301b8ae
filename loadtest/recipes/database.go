// Package recipes turns a TensorRT-LLM recipe database into the files of its
// performance tests: Read it, Select the key recipes, and make their TestList
// and Configs.
package recipes

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/yamlfile"

	"go.yaml.in/yaml/v3"
)

// A Group is what recipes that differ only in load have in common.
type Group struct {
	Model        string `json:"model"`
	GPU          string `json:"gpu"`
	InputTokens  int    `json:"isl"`
	OutputTokens int    `json:"osl"`
	GPUs         int    `json:"num_gpus"`
}

// A Recipe is one entry of a database.
type Recipe struct {
	Group
	Concurrency int `json:"concurrency"`
	// Profile tells apart three recipes of one group and concurrency.
	Profile string `json:"profile,omitempty"`
	// ConfigPath leads from the repository's root to the server's options.
	ConfigPath string `json:"config_path"`

	line int
}

// profiles is in the order that breaks ties.
var profiles = []string{"latency", "balanced", "throughput"}

// Read reads a lookup.yaml. Its errors name the line, and leave the file to the caller.
func Read(r io.Reader) ([]Recipe, error) {
	root, err := readYAML(r, databaseLimits)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.SequenceNode || len(root.Content) == 0 {
		return nil, yamlfile.FaultAt(root.Line, "expected a list of recipes, each starting like \"- model: openai/gpt-oss-120b\"")
	}
	all := make([]Recipe, len(root.Content))
	for i, n := range root.Content {
		if all[i], err = readRecipe(n); err != nil {
			return nil, err
		}
	}
	return all, checkProfiles(all)
}

// An entry reads the keys of one recipe, and keeps the first error.
type entry struct {
	node *yaml.Node
	err  error
}

func (e *entry) fail(key, format string, args ...any) {
	if e.err == nil {
		e.err = yamlfile.FaultAt(cmp.Or(valueOf(e.node, key), e.node).Line, format, args...)
	}
}

func (e *entry) optional(key string) string {
	n := valueOf(e.node, key)
	if yamlfile.IsNull(n) {
		return ""
	}
	if n.Kind != yaml.ScalarNode {
		e.fail(key, "%s must be a single value", key)
	}
	return strings.TrimSpace(n.Value)
}

func (e *entry) text(key string) string {
	text := e.optional(key)
	if text == "" {
		e.fail(key, "this recipe has no %s; each needs model, gpu, isl, osl, concurrency, num_gpus and config_path, in lower case", key)
	}
	return text
}

func (e *entry) count(key string) int {
	text := e.text(key)
	n, err := strconv.Atoi(text)
	if err != nil || n <= 0 || text != strconv.Itoa(n) { // To YAML 1.1, 010 is eight.
		e.fail(key, "%s is %q; write a whole number above 0 in plain digits, like 1024", key, text)
	}
	return n
}

func readRecipe(n *yaml.Node) (Recipe, error) {
	if n.Kind != yaml.MappingNode {
		return Recipe{}, yamlfile.FaultAt(n.Line, "expected a recipe: \"key: value\" lines, with a space after each colon")
	}
	e := entry{node: n}
	r := Recipe{
		Group:       Group{e.text("model"), e.text("gpu"), e.count("isl"), e.count("osl"), e.count("num_gpus")},
		Concurrency: e.count("concurrency"), Profile: e.optional("profile"), ConfigPath: e.text("config_path"), line: n.Line,
	}
	if r.Profile != "" && !slices.Contains(profiles, r.Profile) {
		e.fail("profile", "profile is %q; write latency, balanced or throughput", r.Profile)
	}
	if p := r.ConfigPath; !filepath.IsLocal(p) || strings.Contains(p, `\`) || slices.Contains(strings.Split(p, "/"), "..") {
		e.fail("config_path", "config_path is %q; write it from the repository's root, with forward slashes and no \"..\"", p)
	}
	if (e.optional("validated_trtllm_commit") == "") != (e.optional("validated_trtllm_version") == "") {
		e.fail("", "validated_trtllm_commit and validated_trtllm_version go together; give both or neither")
	}
	return r, e.err
}

// checkProfiles requires that a workload has one recipe without a profile, or
// one for each profile.
func checkProfiles(all []Recipe) error {
	type workload struct {
		Group
		concurrency int
	}
	for _, same := range groupBy(all, func(r Recipe) workload { return workload{r.Group, r.Concurrency} }) {
		if len(same) == 1 && same[0].Profile == "" {
			continue
		}
		if len(same) == 1 {
			return yamlfile.FaultAt(same[0].line, "only three recipes of one workload may have a profile, and this one is alone; remove its profile")
		}
		sorted := slices.SortedFunc(slices.Values(same), byLoad)
		if !slices.EqualFunc(sorted, profiles, func(r Recipe, profile string) bool { return r.Profile == profile }) {
			return yamlfile.FaultAt(same[1].line, "this recipe has the workload of the one on line %d; keep one, or three with the profiles latency, balanced and throughput", same[0].line)
		}
	}
	return nil
}

// groupBy keeps groups, and the items in each, in their order of appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

var slug = strings.NewReplacer("/", "_", "-", "_", ".", "_")

// ServerName names the recipe's item in a config file, and so its test.
func (r Recipe) ServerName() string {
	name := fmt.Sprintf("%s_%d_%d_conc%d_gpu%d", slug.Replace(r.Model), r.InputTokens, r.OutputTokens, r.Concurrency, r.GPUs)
	if r.Profile != "" {
		name += "_" + r.Profile
	}
	return name
}
