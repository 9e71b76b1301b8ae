package config

import (
	"encoding/json"
	"strings"

	"gpubooster/internal/yamlfile"

	"go.yaml.in/yaml/v3"
)

// Arguments are the words of a command line. The file gives them as a list of
// words, or as a mapping from flag to value: true and false switch a flag, a
// list is several values, and a mapping becomes JSON.
type Arguments []string

// UnmarshalYAML implements yaml.Unmarshaler.
func (a *Arguments) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.SequenceNode {
		return n.Decode((*[]string)(a))
	}
	flags, err := entries(n)
	if err != nil {
		return err
	}
	for _, e := range flags {
		name := strings.TrimPrefix(e.key.Value, "--")
		flag := "--" + name
		if strings.HasPrefix(name, "-") {
			flag = name
		}
		switch isSwitch := e.value.ShortTag() == "!!bool" && !strings.Contains(name, "."); {
		case isSwitch && strings.EqualFold(e.value.Value, "false"):
			*a = append(*a, "--no-"+name)
		case isSwitch || yamlfile.IsNull(e.value):
			*a = append(*a, flag)
		case e.value.Kind == yaml.SequenceNode:
			*a = append(*a, flag)
			for _, item := range e.value.Content {
				if err := a.add("", item); err != nil {
					return err
				}
			}
		default:
			if err := a.add(flag+"=", e.value); err != nil {
				return err
			}
		}
	}
	return nil
}

// add appends a scalar as it is written, and anything else as JSON.
func (a *Arguments) add(prefix string, n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*a = append(*a, prefix+n.Value)
		return nil
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return err
	}
	text, err := json.Marshal(value)
	if err != nil {
		return faultAt(n, "this value has no JSON form; put keys that are numbers in quotes")
	}
	*a = append(*a, prefix+string(text))
	return nil
}
