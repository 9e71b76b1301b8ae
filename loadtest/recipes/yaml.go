package recipes

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"gpubooster/internal/yamlfile"

	"go.yaml.in/yaml/v3"
)

var databaseLimits = yamlfile.Limits{Bytes: 8 << 20, Values: 1_000_000}

// readYAML returns the plain tree of a file that is not empty.
func readYAML(r io.Reader, limits yamlfile.Limits) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(limits.Bytes)+1))
	if err != nil {
		return nil, err
	}
	root, err := yamlfile.Plain(text, limits)
	if err != nil {
		if syntax, isSyntax := strings.CutPrefix(err.Error(), "yaml: "); isSyntax {
			err = fmt.Errorf("%s (expected YAML in UTF-8, indented with spaces, with no tabs, no-break spaces or ``` lines)", syntax)
		}
		return nil, err
	}
	if yamlfile.IsNull(root) {
		return nil, errors.New("the file is empty")
	}
	return root, nil
}

// valueOf returns the value of a key in a mapping, or nil.
func valueOf(m *yaml.Node, key string) *yaml.Node {
	for pair := range slices.Chunk(m.Content, 2) {
		if pair[0].Value == key {
			return pair[1]
		}
	}
	return nil
}

// slot returns the value of a key in a mapping, after adding the key if need be.
func slot(m *yaml.Node, key string) *yaml.Node {
	if valueOf(m, key) == nil {
		m.Content = append(m.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"})
	}
	return valueOf(m, key)
}

// marshal lays v out as PyYAML does, so that a diff against TensorRT-LLM's own
// files shows only real changes.
func marshal[T testList | serverFile](header string, v T) ([]byte, error) {
	out := bytes.NewBufferString(header)
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(v), encoder.Close())
	return out.Bytes(), err
}
