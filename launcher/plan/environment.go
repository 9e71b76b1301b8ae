package plan

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// An environment is the launcher's variables, and those that a plan adds.
type environment struct{ inherited, added map[string]string }

func newEnvironment(environ []string, added map[string]string) *environment {
	e := &environment{map[string]string{}, map[string]string{}}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		e.inherited[name] = value
	}
	maps.Copy(e.added, added)
	return e
}

func (e *environment) lookup(name string) (string, bool) {
	if value, ok := e.added[name]; ok {
		return value, true
	}
	value, ok := e.inherited[name]
	return value, ok
}

func (e *environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

// isTrue reads a switch as vLLM and huggingface_hub do.
func (e *environment) isTrue(name string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(e.get(name))))
}

func (e *environment) set(name, value string) { e.added[name] = value }

// offer sets a variable unless the user has, and returns its value. Either way
// the plan shows it.
func (e *environment) offer(name, value string) string {
	e.set(name, cmp.Or(e.get(name), value))
	return e.added[name]
}

func (e *environment) names() []string {
	all := maps.Clone(e.inherited)
	maps.Copy(all, e.added)
	return slices.Sorted(maps.Keys(all))
}

func (e *environment) additions() []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(e.added)) {
		entries = append(entries, name+"="+e.added[name])
	}
	return entries
}

// expand reads a leading ~ as a shell would have.
func (e *environment) expand(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(e.get("HOME"), rest)
	}
	return path
}
