package engine

import (
	"cmp"
	"errors"
	"strings"
)

// The values of a Change to a switch.
const (
	On  = "on"
	Off = "off"
)

// A Change is a flag, or another setting, to alter.
type Change struct {
	Setting string `json:"setting"`
	// Current is empty if it is not known.
	Current  string `json:"current,omitempty"`
	Proposed string `json:"proposed"`
}

// String gives the change with any present value, as in "--max-num-seqs 64 (now 4)".
func (c Change) String() string {
	text := strings.TrimSpace(c.Setting + " " + c.Proposed)
	if c.Current != "" {
		text += " (now " + c.Current + ")"
	}
	return text
}

// Typed gives the change with nothing around it, as in "--max-num-seqs 64" or "--no-enable-prefix-caching".
func (c Change) Typed() string {
	if words := c.Apply(nil).Words(); len(words) > 0 && (c.Proposed == On || c.Proposed == Off) {
		return strings.Join(words, " ")
	}
	return strings.TrimSpace(c.Setting + " " + c.Proposed)
}

// IsFlag reports whether the setting is a flag of "vllm serve".
func (c Change) IsFlag() bool { return strings.HasPrefix(c.Setting, "--") }

// Apply returns the flags with the change made. One to another kind of setting leaves them as they are.
func (c Change) Apply(fs Flags) Flags {
	if !c.IsFlag() {
		return fs
	}
	changed, name := append(Flags{}, fs...), strings.TrimPrefix(c.Setting, "--")
	changed.Remove(name)
	isSwitch := strings.HasPrefix(name, "enable-") || strings.HasPrefix(name, "enforce-")
	switch {
	case c.Proposed == On:
		return append(changed, NewFlag(name))
	case c.Proposed == Off && isSwitch:
		return append(changed, NewFlag("no-"+name))
	case c.Proposed == Off:
		return changed
	default:
		return append(changed, NewFlag(name, c.Proposed))
	}
}

// ParseChanges reads texts such as "--max-num-seqs=256", "--no-enable-prefix-caching" and "replicas=2".
func ParseChanges(texts []string) (changes []Change, err error) {
	for _, text := range texts {
		if setting, value, hasValue := strings.Cut(text, "="); hasValue && !IsFlag(text) {
			changes = append(changes, Change{Setting: setting, Proposed: value})
			continue
		}
		flags, err := ParseFlags([]string{text}, nil)
		if err != nil {
			return nil, errors.New("write a change like --max-num-seqs=256, --no-enable-prefix-caching or replicas=2")
		}
		changes = append(changes, flags[0].Change())
	}
	return changes, nil
}

// Change returns the change that sets f.
func (f Flag) Change() Change {
	if f.Name != f.Setting() {
		return Change{Setting: dashed(f.Setting()), Proposed: Off}
	}
	return Change{Setting: dashed(f.Name), Proposed: cmp.Or(cmp.Or(f.Values...), On)}
}
