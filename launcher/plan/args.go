package plan

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A flag has its long name without dashes in front, or keeps its one dash if it
// is a short form that we do not know.
type flag struct {
	name   string
	values []string
}

// setting is the name that a flag shares with its negation.
func (f flag) setting() string { return strings.TrimPrefix(f.name, "no-") }

// option is the flag as vLLM's help lists it: --a.b sets key b in the JSON of --a.
func (f flag) option() string {
	name, _, _ := strings.Cut(f.name, ".")
	return dashed(name)
}

func dashed(name string) string {
	if strings.HasPrefix(name, "-") {
		return name
	}
	return "--" + name
}

// flags is a command line after its positional arguments.
type flags []flag

var (
	flagWord   = regexp.MustCompile(`^--?[A-Za-z]`)
	shortForms = map[string]string{
		"-tp": "tensor-parallel-size", "-pp": "pipeline-parallel-size", "-dp": "data-parallel-size",
		"-dpl": "data-parallel-size-local", "-dcp": "decode-context-parallel-size",
		"-ep": "enable-expert-parallel", "-q": "quantization", "-n": "nnodes",
	}
)

func isFlag(word string) bool { return flagWord.MatchString(word) }

// parseFlags gives one name to all spellings of a flag that vLLM accepts. It
// also takes a flag and its value in one word with a space between them.
func parseFlags(words []string, release Release) (flags, error) {
	var all flags
	for _, word := range words {
		if !isFlag(word) {
			if len(all) == 0 {
				// The word is not quoted, as it could be a secret.
				return nil, errors.New("further arguments must start with a flag, as in --max-model-len=8192")
			}
			all[len(all)-1].values = append(all[len(all)-1].values, word)
			continue
		}
		var f flag
		if i := strings.IndexAny(word, "= "); i >= 0 {
			word, f.values = word[:i], []string{word[i+1:]}
		}
		name, key, dotted := strings.Cut(word, ".")
		name = release.complete(strings.ReplaceAll(name, "_", "-"))
		f.name = cmp.Or(shortForms[name], strings.TrimPrefix(name, "--"))
		if dotted {
			f.name += "." + key
		}
		all = append(all, f)
	}
	return all, nil
}

// override replaces the flags that later has too. Repeats within later stay,
// since some flags add up.
func (fs *flags) override(later ...flag) {
	*fs = slices.DeleteFunc(*fs, func(f flag) bool {
		return slices.ContainsFunc(later, func(l flag) bool { return l.setting() == f.setting() })
	})
	*fs = append(*fs, later...)
}

// offer adds a flag unless the user has set it, negated it or set a key in it.
func (fs *flags) offer(name string, values ...string) {
	if !fs.mentions(name) {
		*fs = append(*fs, flag{name, values})
	}
}

func (fs *flags) mentions(name string) bool {
	return slices.ContainsFunc(*fs, func(f flag) bool { return f.setting() == name || f.option() == dashed(name) })
}

// last returns the flag that decides a setting.
func (fs *flags) last(name string) flag {
	for _, f := range slices.Backward(*fs) {
		if f.setting() == name {
			return f
		}
	}
	return flag{}
}

func (fs *flags) isOn(name string) bool { return fs.last(name).name == name }

// value returns a flag's first value, or "".
func (fs *flags) value(name string) string { return cmp.Or(fs.last(name).values...) }

func (fs *flags) words() []string {
	var words []string
	for _, f := range *fs {
		if len(f.values) == 1 && isFlag(f.values[0]) {
			words = append(words, dashed(f.name)+"="+f.values[0])
		} else {
			words = append(append(words, dashed(f.name)), f.values...)
		}
	}
	return words
}
