package tune

import (
	"cmp"
	"slices"
	"strings"

	"gpubooster/internal/engine"
)

// with returns changes with one more, which replaces any to the same setting.
func with(changes []engine.Change, c engine.Change) []engine.Change {
	all := append(without(changes, c.Setting), c)
	slices.SortFunc(all, func(a, b engine.Change) int { return cmp.Compare(a.Setting, b.Setting) })
	return all
}

func without(changes []engine.Change, setting string) []engine.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c engine.Change) bool { return c.Setting == setting })
}

func asFlags(changes []engine.Change) (flags engine.Flags) {
	for _, c := range changes {
		flags = c.Apply(flags)
	}
	return flags
}

// describe writes changes as they are typed.
func describe(changes []engine.Change) string {
	return cmp.Or(strings.Join(asFlags(changes).Words(), " "), "none")
}

// withChanges returns a command line with some flags replaced. Every other word stays as it
// is, since the program need not read flags as vLLM does.
func withChanges(command []string, changes []engine.Change) []string {
	var words []string
	for start := 0; start < len(command); {
		end := start + 1
		for end < len(command) && !engine.IsFlag(command[end]) {
			end++
		}
		group := command[start:end]
		start = end
		// The words before the first flag are no flag, and nothing replaces them.
		flag, _ := engine.ParseFlags(group, nil)
		i := slices.IndexFunc(changes, func(c engine.Change) bool { return len(flag) > 0 && flag[0].Change().Setting == c.Setting })
		switch {
		case i < 0:
			words = append(words, group...)
		case flag[0].Change() == changes[i]:
			words, changes = append(words, group...), without(changes, changes[i].Setting)
		}
	}
	return append(words, asFlags(changes).Words()...)
}
