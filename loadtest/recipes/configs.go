package recipes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"gpubooster/internal/yamlfile"

	"go.yaml.in/yaml/v3"
)

type serverFile struct {
	Servers []*yaml.Node `yaml:"server_configs"`
}

// A server is an item of a config file, less the recipe's options.
type server struct {
	Name      string   `yaml:"name"`
	ModelName string   `yaml:"model_name"`
	GPUs      int      `yaml:"gpus"`
	MatchMode string   `yaml:"match_mode"`
	Clients   []client `yaml:"client_configs"`
}

type client struct {
	Name         string    `yaml:"name"`
	Concurrency  int       `yaml:"concurrency"`
	Iterations   int       `yaml:"iterations"`
	InputTokens  int       `yaml:"isl"`
	OutputTokens int       `yaml:"osl"`
	RangeRatio   yaml.Node `yaml:"random_range_ratio"` // A float64 would be written as the integer 0.
	Backend      string    `yaml:"backend"`
	Streaming    bool      `yaml:"streaming"`
}

// Configs returns a file of server and client settings for each GPU type. It
// reads the recipes' options under root, which no path or link can leave.
func Configs(keys []Key, tables Tables, root *os.Root) ([]File, error) {
	var files []File
	for _, group := range groupBy(keys, func(k Key) string { return k.GPU }) {
		gpu, err := tables.gpu(group[0].Recipe)
		if err != nil {
			return nil, err
		}
		var file serverFile
		for _, k := range group {
			model, err := tables.model(k.Recipe)
			if err != nil {
				return nil, err
			}
			options, err := loadOptions(root, k.ConfigPath)
			if err == nil {
				options, err = serverItem(k.Recipe, model, options)
			}
			if err != nil {
				return nil, yamlfile.FaultAt(k.line, "%s: %v", k.ConfigPath, err)
			}
			file.Servers = append(file.Servers, options)
		}
		content, err := marshal("", file)
		if err != nil {
			return nil, err
		}
		files = append(files, File{stem(gpu.Name) + ".yaml", content})
	}
	return files, nil
}

func loadOptions(root *os.Root, path string) (*yaml.Node, error) {
	switch info, err := root.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("no such file under %s; name the repository with --repo-root, or write just the list with --tests-only", root.Name())
	case err != nil:
		return nil, errors.Unwrap(err) // The caller names the path.
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	}
	file, err := root.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return readYAML(file, yamlfile.Settings)
}

// serverItem puts options, in their order, between a server's names and its client.
func serverItem(r Recipe, model Model, options *yaml.Node) (*yaml.Node, error) {
	if options.Kind != yaml.MappingNode {
		return nil, yamlfile.FaultAt(options.Line, "expected server options: \"key: value\" lines, with a space after each colon")
	}
	if err := turnOffReuse(options); err != nil {
		return nil, err
	}
	var item yaml.Node
	if err := item.Encode(server{r.ServerName(), model.Name, r.GPUs, "scenario", []client{{
		Name:        fmt.Sprintf("con%d_isl%d_osl%d", r.Concurrency, r.InputTokens, r.OutputTokens),
		Concurrency: r.Concurrency, Iterations: 10, InputTokens: r.InputTokens, OutputTokens: r.OutputTokens,
		RangeRatio: yaml.Node{Kind: yaml.ScalarNode, Value: "0.0"}, Backend: "openai", Streaming: true,
	}}}); err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(options.Content, 2) {
		if key := pair[0]; valueOf(&item, key.Value) != nil {
			return nil, yamlfile.FaultAt(key.Line, "%s is set by the test, and is no server option; remove it", key.Value)
		}
	}
	item.Content = slices.Insert(item.Content, len(item.Content)-2, options.Content...)
	return &item, nil
}

// turnOffReuse keeps a test's iterations from being served by the cache.
func turnOffReuse(options *yaml.Node) error {
	cache := slot(options, "kv_cache_config")
	if yamlfile.IsNull(cache) {
		*cache = yaml.Node{Kind: yaml.MappingNode}
	} else if cache.Kind != yaml.MappingNode {
		return yamlfile.FaultAt(cache.Line, "kv_cache_config must hold \"key: value\" lines")
	}
	*slot(cache, "enable_block_reuse") = yaml.Node{Kind: yaml.ScalarNode, Value: "false"}
	return nil
}
