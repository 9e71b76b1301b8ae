package config

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gpubooster/internal/yamlfile"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

func faultAt(n *yaml.Node, format string, args ...any) error {
	return yamlfile.FaultAt(n.Line, format, args...)
}

var (
	lineInMessage = regexp.MustCompile(`line (\d+): (.*)`)
	// The library quotes the start of a value that does not fit, and the value
	// may be a secret.
	wrongType = regexp.MustCompile("^cannot unmarshal !!(\\w+) (?:`.*` )?into (\\S+)")
)

// locate turns a decoding error into "file:line: what to fix".
func locate(path string, err error) error {
	m := lineInMessage.FindStringSubmatch(err.Error())
	if m == nil {
		return fmt.Errorf("%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	line, message := m[1], m[2]
	if t := wrongType.FindStringSubmatch(message); t != nil {
		message = "expected " + describeType(t[2])
	}
	if strings.Contains(message, "cannot start any token") || strings.Contains(message, "tab character") {
		message += "; indent with spaces, not tabs, and quote values that start with a symbol"
	}
	if strings.Contains(message, "expected comment or line break") {
		message += "; for a limit write {min: 5} or {max: 5}, without > or |"
	}
	return fmt.Errorf("%s:%s: %s", path, line, message)
}

func describeType(goType string) string {
	switch {
	case goType == "bool":
		return "true or false"
	case strings.HasPrefix(goType, "int"):
		return "a whole number"
	case strings.HasPrefix(goType, "float"):
		return "a number"
	case strings.HasPrefix(goType, "[]"):
		return "a list, such as [a, b]"
	default:
		return "a single value"
	}
}

// decode fills target from n and refuses keys that target has no field for.
func decode[T any](n *yaml.Node, target *T) error {
	if yamlfile.IsNull(n) {
		return nil
	}
	if err := checkKeys(n, reflect.TypeFor[T]()); err != nil {
		return err
	}
	return n.Decode(target)
}

// An entry is one key of a mapping with its value.
type entry struct{ key, value *yaml.Node }

// entries lists a mapping in the file's order.
func entries(n *yaml.Node) (all []entry, err error) {
	if yamlfile.IsNull(n) {
		return nil, nil
	}
	if n.Kind != yaml.MappingNode {
		return nil, faultAt(n, "expected \"key: value\" lines, with a space after each colon")
	}
	for pair := range slices.Chunk(n.Content, 2) {
		all = append(all, entry{pair[0], pair[1]})
	}
	return all, nil
}

// checkKeys does what the library's KnownFields does, with a suggestion and
// also below types that decode themselves.
func checkKeys(n *yaml.Node, t reflect.Type) error {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct && n.Kind == yaml.SequenceNode {
		var err error
		for _, item := range n.Content {
			err = cmp.Or(err, checkKeys(item, t.Elem()))
		}
		return err
	}
	fields := fieldsOf(t)
	if len(fields) == 0 && t.Kind() != reflect.Map {
		return nil
	}
	all, err := entries(n)
	if err != nil {
		return err
	}
	for _, e := range all {
		field, known := fields[e.key.Value]
		if t.Kind() == reflect.Map {
			field = t.Elem()
		} else if inline, open := fields[""]; !known && open {
			field = inline.Elem()
		} else if !known {
			names := slices.Sorted(maps.Keys(fields))
			return faultAt(e.key, "unknown key %q; %s", e.key.Value, Suggest(e.key.Value, names, "the keys here are "+strings.Join(names, ", ")))
		}
		if err := checkKeys(e.value, field); err != nil {
			return err
		}
	}
	return nil
}

// fieldsOf maps the YAML keys of a struct to their types. An inline map, which
// takes any key, stands under "".
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if t.Kind() != reflect.Struct {
		return fields
	}
	for f := range t.Fields() {
		switch name, options, _ := strings.Cut(f.Tag.Get("yaml"), ","); {
		case options == "inline" && f.Type.Kind() == reflect.Map:
			fields[""] = f.Type
		case options == "inline":
			maps.Copy(fields, fieldsOf(f.Type))
		case name != "" && name != "-":
			fields[name] = f.Type
		}
	}
	return fields
}

// Suggest asks whether word misspells one of the lower-case candidates, of which
// there must be some. If none is near, it returns otherwise.
func Suggest(word string, candidates []string, otherwise string) string {
	distance := func(c string) int { return levenshtein.ComputeDistance(strings.ToLower(word), c) }
	best := slices.MinFunc(candidates, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > max(2, len(word)/3) {
		return otherwise
	}
	return fmt.Sprintf("did you mean %q?", best)
}
