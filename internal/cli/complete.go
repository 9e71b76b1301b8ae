package cli

import (
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// completeCommand is how the scripts in deploy/completions call a command, with
// the line up to the cursor as the one argument.
const completeCommand = "__complete"

// complete returns the words that the last one of line can become. Where it
// returns none, the shells offer files.
func complete(node *kong.Node, line string) []string {
	cut := strings.LastIndexAny(line, " \t\n") + 1
	words, typed := strings.Fields(line[:cut]), line[cut:]
	if len(words) == 0 {
		return nil
	}
	var awaited *kong.Flag // The flag whose value comes next.
	for _, word := range words[1:] {
		switch child := slices.IndexFunc(node.Children, func(c *kong.Node) bool { return c.Name == word }); {
		case awaited != nil:
			awaited = nil
		case word == "--":
			return nil
		case child >= 0:
			node = node.Children[child]
		default:
			awaited = valueFlag(node, word)
		}
	}

	var candidates []string
	switch name, _, hasValue := strings.Cut(typed, "="); {
	case awaited != nil:
		candidates = values(awaited, "")
	case hasValue:
		candidates = values(valueFlag(node, name), name+"=")
	case strings.HasPrefix(typed, "-"):
		for _, flag := range flags(node) {
			candidates = append(candidates, "--"+flag.Name)
			if flag.Tag.Negatable != "" {
				candidates = append(candidates, "--no-"+flag.Name)
			}
		}
	default:
		for _, child := range node.Children {
			if !child.Hidden {
				candidates = append(candidates, child.Name)
			}
		}
	}
	return slices.DeleteFunc(candidates, func(word string) bool { return !strings.HasPrefix(word, typed) })
}

// flags returns the visible flags of a command, of those above it, and of its default command.
func flags(node *kong.Node) []*kong.Flag {
	if node.DefaultCmd != nil {
		node = node.DefaultCmd
	}
	return slices.Concat(node.AllFlags(true)...)
}

// valueFlag returns the flag that word names, if that takes a value.
func valueFlag(node *kong.Node, word string) *kong.Flag {
	for _, flag := range flags(node) {
		if "--"+flag.Name == word && !flag.IsBool() {
			return flag
		}
	}
	return nil
}

func values(flag *kong.Flag, prefix string) (words []string) {
	if flag == nil || flag.Enum == "" {
		return nil
	}
	for _, value := range flag.EnumSlice() {
		words = append(words, prefix+value)
	}
	return words
}
