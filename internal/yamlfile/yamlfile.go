// Package yamlfile reads YAML that people write, within limits and with errors that name the line.
package yamlfile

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

// Limits bound one file. Values are counted with aliases expanded.
type Limits struct{ Bytes, Values int }

// Settings are the limits of a file of settings.
var Settings = Limits{1 << 20, 50_000}

const maxDepth = 64

// FaultAt words an error as the YAML library does.
func FaultAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// Documents returns the roots of a stream's documents that are not empty.
func Documents(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil:
			return nil, withNoBreakSpace(err, text)
		case !IsNull(document.Content[0]):
			roots = append(roots, document.Content[0])
		}
	}
}

// withNoBreakSpace adds a likely cause of a syntax error. Text that is pasted from a web page
// has such spaces, and no editor shows them.
func withNoBreakSpace(err error, text []byte) error {
	before, _, found := bytes.Cut(text, []byte("\u00a0"))
	if !found {
		return err
	}
	return fmt.Errorf("%w; line %d has a no-break space, so try an ordinary one there", err, bytes.Count(before, []byte("\n"))+1)
}

// Plain returns the one document of a file as a tree in block style, without comments, anchors,
// aliases or merge keys. Scalars keep their spelling, so that they mean the same to a YAML 1.1
// reader as in the file. The tree of an empty file is a null node.
func Plain(text []byte, limits Limits) (*yaml.Node, error) {
	if len(text) > limits.Bytes {
		return nil, fmt.Errorf("the file is over the limit of %s", humanize.IBytes(uint64(limits.Bytes)))
	}
	switch roots, err := Documents(text); {
	case err != nil:
		return nil, err
	case len(roots) == 0:
		return &yaml.Node{}, nil
	case len(roots) > 1:
		return nil, FaultAt(roots[1].Line, "a second YAML document starts here; remove the \"---\" line above it")
	default:
		return (&expansion{left: limits}).plain(roots[0], 0)
	}
}

// IsNull reports whether a node is absent or holds nothing.
func IsNull(n *yaml.Node) bool { return n == nil || n.IsZero() || n.Tag == "!!null" }

// An expansion copies a tree until its limits are used up.
type expansion struct{ left Limits }

var standardTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

func (e *expansion) plain(n *yaml.Node, depth int) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	e.left = Limits{e.left.Bytes - len(n.Value), e.left.Values - 1}
	switch {
	case e.left.Bytes < 0 || e.left.Values < 0 || depth > maxDepth:
		return nil, FaultAt(n.Line, "the file holds too many or too deeply nested values, counting those that its aliases repeat")
	case n.Style == 0 && strings.Contains(n.Value, "\u00a0"): // It turns "key: value" into one string.
		return nil, FaultAt(n.Line, "%q has a no-break space; type an ordinary one, or quote the value", n.Value)
	case !slices.Contains(standardTags, n.Tag):
		return nil, FaultAt(n.Line, "the tag %q is not plain YAML; remove it", n.Tag)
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
			return FaultAt(key.Line, "expected a name before the colon")
		}
		if line, repeated := lines[key.Value]; repeated {
			return FaultAt(key.Line, "%q is already set on line %d; remove one", key.Value, line)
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
				return FaultAt(pair[0].Line, "expected a map to merge after \"<<\"")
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
