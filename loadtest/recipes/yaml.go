package recipes

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"
)

// Limits on one file. Values are counted with aliases expanded.
type limits struct{ bytes, values int }

var (
	databaseLimits = limits{8 << 20, 1_000_000}
	optionsLimits  = limits{1 << 20, 50_000}
)

const maxDepth = 64

// faultAt words an error as the YAML library does.
func faultAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// readYAML returns the one document in r as a plain tree: in block style, and
// without comments, anchors, aliases or merge keys. Scalars keep their spelling,
// so that they mean the same to a YAML 1.1 reader as in the file that they came from.
func readYAML(r io.Reader, limit limits) (*yaml.Node, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(limit.bytes)+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limit.bytes {
		return nil, fmt.Errorf("the file is over the limit of %s", humanize.IBytes(uint64(limit.bytes)))
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return (&expansion{left: limit}).plain(root, 0)
		case err != nil:
			return nil, fmt.Errorf("%s (expected YAML in UTF-8, indented with spaces, with no tabs, no-break spaces or ``` lines)", strings.TrimPrefix(err.Error(), "yaml: "))
		case isNull(document.Content[0]):
		case root != nil:
			return nil, faultAt(document.Line, "a second YAML document starts here; remove the \"---\" line")
		default:
			root = document.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == "!!null" }

// An expansion copies a tree until its limits are used up.
type expansion struct{ left limits }

var standardTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

func (e *expansion) plain(n *yaml.Node, depth int) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	e.left = limits{e.left.bytes - len(n.Value), e.left.values - 1}
	switch {
	case e.left.bytes < 0 || e.left.values < 0 || depth > maxDepth:
		return nil, faultAt(n.Line, "the file holds too many or too deeply nested values, counting those that its aliases repeat")
	case n.Style == 0 && strings.Contains(n.Value, "\u00a0"): // It turns "key: value" into one string.
		return nil, faultAt(n.Line, "%q has a no-break space; type an ordinary one, or quote the value", n.Value)
	case !slices.Contains(standardTags, n.Tag):
		return nil, faultAt(n.Line, "the tag %q is not plain YAML; remove it", n.Tag)
	}
	copied := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Value: n.Value, Line: n.Line, Style: n.Style &^ yaml.FlowStyle}
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 || strings.Contains(n.Value, "\n") {
		copied.Style = yaml.DoubleQuotedStyle // The one style that holds any text at any indentation.
	}
	for _, child := range n.Content {
		child, err := e.plain(child, depth+1)
		if err != nil {
			return nil, err
		}
		copied.Content = append(copied.Content, child)
	}
	if n.Kind == yaml.MappingNode {
		return copied, flatten(copied)
	}
	return copied, nil
}

// flatten checks a mapping's keys, and replaces "<<" by those that it brings.
func flatten(m *yaml.Node) error {
	lines := map[string]int{}
	for pair := range slices.Chunk(m.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return faultAt(key.Line, "expected a name before the colon")
		}
		if line, repeated := lines[key.Value]; repeated {
			return faultAt(key.Line, "%q is already set on line %d; remove one", key.Value, line)
		}
		lines[key.Value] = key.Line
	}
	var flat []*yaml.Node
	for pair := range slices.Chunk(m.Content, 2) {
		if pair[0].Tag != "!!merge" {
			flat = append(flat, pair...)
			continue
		}
		sources := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range sources {
			if source.Kind != yaml.MappingNode {
				return faultAt(pair[0].Line, "expected a map to merge after \"<<\"")
			}
			for merged := range slices.Chunk(source.Content, 2) {
				if _, set := lines[merged[0].Value]; !set {
					flat, lines[merged[0].Value] = append(flat, merged...), merged[0].Line
				}
			}
		}
	}
	m.Content = flat
	return nil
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
