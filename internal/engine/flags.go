// Package engine reads vLLM's command line into typed settings, and knows their defaults.
package engine

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A Flag is one flag of a command line with its values.
type Flag struct {
	// Name is the long name without dashes in front. A short form that we do not know keeps its one dash.
	Name   string
	Values []string
}

// NewFlag returns a flag with any number of values. One without values is a switch.
func NewFlag(name string, values ...string) Flag { return Flag{name, values} }

// Setting returns the name that a flag shares with its negation.
func (f Flag) Setting() string { return strings.TrimPrefix(f.Name, "no-") }

// Option returns the flag as vLLM's help lists it: --a.b sets key b in the JSON of --a.
func (f Flag) Option() string {
	name, _, _ := strings.Cut(f.Name, ".")
	return dashed(name)
}

func dashed(name string) string {
	if strings.HasPrefix(name, "-") {
		return name
	}
	return "--" + name
}

// Flags is a command line after its positional arguments.
type Flags []Flag

var (
	flagWord   = regexp.MustCompile(`^--?[A-Za-z]`)
	shortForms = map[string]string{
		"-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size", "-dp": "data-parallel-size",
		"-dpl": "data-parallel-size-local", "-dpn": "data-parallel-rank", "-dpb": "data-parallel-backend",
		"-dcp": "decode-context-parallel-size", "-pcp": "prefill-context-parallel-size",
		"-ep": "enable-expert-parallel", "-q": "quantization", "-n": "nnodes", "-sc": "speculative-config",
		"--disable-prefix-caching": "no-enable-prefix-caching", "--device-memory-utilization": "gpu-memory-utilization",
	}
)

// IsFlag reports whether a word of a command line is a flag, and not a value.
func IsFlag(word string) bool { return flagWord.MatchString(word) }

// ParseFlags gives one name to all spellings of a flag that vLLM accepts. It also
// takes a flag and its value in one word with a space between them. An abbreviation
// is completed from options, which may be empty.
func ParseFlags(words, options []string) (Flags, error) {
	var all Flags
	for _, word := range words {
		if !IsFlag(word) {
			if len(all) == 0 {
				// The word is not quoted, as it could be a secret.
				return nil, errors.New("further arguments must start with a flag, as in --max-model-len=8192")
			}
			all[len(all)-1].Values = append(all[len(all)-1].Values, word)
			continue
		}
		var f Flag
		if i := strings.IndexAny(word, "= "); i >= 0 {
			word, f.Values = word[:i], []string{word[i+1:]}
		}
		name, key, dotted := strings.Cut(word, ".")
		name = complete(strings.ReplaceAll(name, "_", "-"), options)
		f.Name = cmp.Or(shortForms[name], strings.TrimPrefix(name, "--"))
		if dotted {
			f.Name += "." + key
		}
		all = append(all, f)
	}
	return all, nil
}

// FlagsOf reads the flags of a whole command line, which need have none.
func FlagsOf(command []string) Flags {
	flags, _ := ParseFlags(command[max(0, slices.IndexFunc(command, IsFlag)):], nil)
	return flags
}

// complete returns the option that word abbreviates, as argparse would, or word.
func complete(word string, options []string) string {
	matches := slices.DeleteFunc(slices.Clone(options), func(o string) bool { return !strings.HasPrefix(o, word) })
	if len(matches) == 1 {
		return matches[0]
	}
	return word
}

// Override replaces the flags that later has too. Repeats within later stay,
// since some flags add up.
func (fs *Flags) Override(later ...Flag) {
	*fs = slices.DeleteFunc(*fs, func(f Flag) bool {
		return slices.ContainsFunc(later, func(l Flag) bool { return f.decides(l.Setting()) })
	})
	*fs = append(*fs, later...)
}

// Offer adds a flag unless the user has set it, negated it or set a key in it.
func (fs *Flags) Offer(name string, values ...string) {
	if !fs.Mentions(name) {
		*fs = append(*fs, Flag{name, values})
	}
}

// Remove drops a flag, its negation and the keys set in it.
func (fs *Flags) Remove(name string) {
	*fs = slices.DeleteFunc(*fs, func(f Flag) bool { return f.isAbout(name) })
}

func (f Flag) isAbout(name string) bool { return f.decides(name) || f.Option() == dashed(name) }

// decides reports whether f is a flag, its opposite, or the negation of either.
func (f Flag) decides(name string) bool { return f.Setting() == name || f.Setting() == opposite(name) }

// opposite returns disable-x for enable-x and the reverse, as current vLLM pairs them, or else the negation.
func opposite(name string) string {
	if feature, isEnable := strings.CutPrefix(name, "enable-"); isEnable {
		return "disable-" + feature
	}
	if feature, isDisable := strings.CutPrefix(name, "disable-"); isDisable {
		return "enable-" + feature
	}
	return "no-" + name
}

// Mentions reports whether a flag is set, is negated or has a key set in it.
func (fs Flags) Mentions(name string) bool {
	return slices.ContainsFunc(fs, func(f Flag) bool { return f.isAbout(name) })
}

// Last returns the flag that decides a setting, or the zero Flag.
func (fs Flags) Last(name string) Flag {
	for _, f := range slices.Backward(fs) {
		if f.decides(name) {
			return f
		}
	}
	return Flag{}
}

// IsOn reports whether a flag is there and not negated.
func (fs Flags) IsOn(name string) bool {
	last := fs.Last(name).Name
	return last == name || last == "no-"+opposite(name)
}

// IsOff reports whether a switch is negated.
func (fs Flags) IsOff(name string) bool { return fs.Last(name).Name != "" && !fs.IsOn(name) }

// Value returns a flag's first value, or "".
func (fs Flags) Value(name string) string { return cmp.Or(fs.Last(name).Values...) }

// Words returns the command line.
func (fs Flags) Words() []string {
	var words []string
	for _, f := range fs {
		if len(f.Values) == 1 && IsFlag(f.Values[0]) {
			words = append(words, dashed(f.Name)+"="+f.Values[0])
		} else {
			words = append(append(words, dashed(f.Name)), f.Values...)
		}
	}
	return words
}
