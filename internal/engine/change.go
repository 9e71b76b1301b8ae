package engine

import "strings"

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

// String gives the change as it would be typed, as in "--max-num-seqs 64 (now 4)".
func (c Change) String() string {
	text := strings.TrimSpace(c.Setting + " " + c.Proposed)
	if c.Current != "" {
		text += " (now " + c.Current + ")"
	}
	return text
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
