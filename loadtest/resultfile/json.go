package resultfile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"gpubooster/loadtest/textfile"
)

const (
	maxFileSize = 1 << 30
	// A figure outside these is damage, and would overflow what is derived from it.
	largest, smallest = 1e15, 1e-15
)

// A file is JSON that is being read. It keeps the first error, so that a reader
// can be a plain list of assignments.
type file struct {
	path, text string
	// objects are those at the top, whether alone, in a list or one after another.
	objects []object
	err     error
	// parent, if any, is the file for whose sake this is read, and gets its error.
	parent *file
}

var errTooLarge = fmt.Errorf("the file is larger than %d GiB; save the result without each request's text", maxFileSize>>30)

func open(path string) (*file, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	return textfile.Read(path, func(r *bufio.Reader) (*file, error) {
		text, err := io.ReadAll(io.LimitReader(r, maxFileSize+1))
		if err != nil {
			return nil, err
		} else if len(text) > maxFileSize {
			return nil, errTooLarge // It is a pipe.
		}
		return parse(path, text)
	})
}

func parse(path string, text []byte) (*file, error) {
	const want = "expected the JSON result of " + tools
	text = withoutNaN(text)
	f := &file{path: path, text: string(text)}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		end := int(decoder.InputOffset())
		switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
		case errors.Is(err, io.EOF) && end == 0:
			return nil, errors.New("line 1: the file is empty; " + want)
		case errors.Is(err, io.EOF):
			return f, nil
		case isSyntax:
			// A Decoder's offsets leave out what lies between values.
			if again, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text[end:], &raw)); ok {
				syntax.Offset = int64(end) + again.Offset
			}
			return nil, fmt.Errorf("line %d: %w; %s", f.line(int(syntax.Offset)-1), err, want)
		case err != nil:
			return nil, fmt.Errorf("line %d: the file is cut short; expected the rest of its JSON", f.line(len(bytes.TrimRight(text, " \t\r\n"))))
		}
		top := gjson.Parse(f.text[end-len(raw) : end])
		if top.Index = end - len(raw); top.IsArray() {
			f.objects = append(f.objects, f.list(top)...)
		} else {
			f.objects = append(f.objects, f.object(top))
		}
	}
}

// withoutNaN replaces the NaN and Infinity that Python writes by null.
func withoutNaN(text []byte) []byte {
	var clean []byte
	copied, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == 'N' || c == 'I' || c == '-'):
			for _, word := range []string{"NaN", "Infinity", "-Infinity"} {
				if bytes.HasPrefix(text[i:], []byte(word)) {
					clean = append(append(clean, text[copied:i]...), "null"...)
					copied = i + len(word)
					i = copied - 1
					break
				}
			}
		}
	}
	if copied == 0 {
		return text
	}
	return append(clean, text[copied:]...)
}

func (f *file) line(offset int) int {
	return 1 + strings.Count(f.text[:min(max(offset, 0), len(f.text))], "\n")
}

func (f *file) fail(at gjson.Result, message string) {
	switch keeper := cmp.Or(f.parent, f); {
	case keeper.err != nil:
	case f.path == "": // One line, whose reader adds the place.
		keeper.err = errors.New(message)
	default:
		keeper.err = fmt.Errorf("%s: line %d: %s", f.path, f.line(at.Index), message)
	}
}

// An object has its fields under keys in lower case, without those that are null.
// One that is absent has no fields.
type object struct {
	gjson.Result
	file   *file
	fields map[string]gjson.Result
}

func (f *file) object(v gjson.Result) object {
	o := object{v, f, map[string]gjson.Result{}}
	if v.IsObject() {
		v.ForEach(func(key, value gjson.Result) bool {
			if value.Type != gjson.Null {
				o.fields[strings.ToLower(strings.TrimSpace(key.Str))] = value
			}
			return true
		})
	}
	return o
}

func (f *file) list(v gjson.Result) (objects []object) {
	if v.IsArray() {
		v.ForEach(func(_, item gjson.Result) bool {
			objects = append(objects, f.object(item))
			return true
		})
	}
	return objects
}

// number returns a figure, or nil where the tool says that it has none.
func (f *file) number(key string, v gjson.Result) *float64 {
	if v.Type == gjson.Null {
		return nil
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.Trim(v.Raw, `"`)), 64)
	switch {
	case err == nil && (n == -1 || math.IsNaN(n) || math.IsInf(n, 1)):
		return nil
	case err != nil || n < 0 || n > largest:
		f.fail(v, fmt.Sprintf("%q is %.40s; expected a number from 0 to %g", key, v.Raw, largest))
		return nil
	case n < smallest:
		return new(0.0)
	default:
		return &n
	}
}

func (o object) fail(message string) { o.file.fail(o.Result, message) }

// field returns the first of the keys that o has. The methods below that take
// several keys take them like this.
func (o object) field(keys ...string) (string, gjson.Result) {
	for _, key := range keys {
		if v, found := o.fields[strings.ToLower(key)]; found {
			return key, v
		}
	}
	return "", gjson.Result{}
}

func (o object) has(keys ...string) bool {
	_, v := o.field(keys...)
	return v.Exists()
}

// require fails unless o has one of the keys.
func (o object) require(keys ...string) {
	if !o.has(keys...) {
		o.fail(fmt.Sprintf("expected the key %q", keys[0]))
	}
}

// at returns the object at a path of keys.
func (o object) at(path ...string) object {
	for _, key := range path {
		_, v := o.field(key)
		if !v.Exists() {
			v.Index = o.Index // Errors point to where it should be.
		}
		o = o.file.object(v)
	}
	return o
}

func (o object) objects(key string) []object { return o.file.list(o.fields[key]) }

func (o object) text(keys ...string) string {
	_, v := o.field(keys...)
	return strings.Clone(v.String())
}

func (o object) number(keys ...string) *float64 { return o.file.number(o.field(keys...)) }

// count is like number, for a whole one.
func (o object) count(keys ...string) *int {
	n := o.number(keys...)
	if n == nil {
		return nil
	}
	if *n != math.Trunc(*n) {
		key, v := o.field(keys...)
		o.file.fail(v, fmt.Sprintf("%q is %s; expected a whole number", key, v.Raw))
	}
	return new(int(*n))
}

// setting returns a number of the scenario, or 0. Any other value is no damage,
// since tools and users put what they like there.
func (o object) setting(keys ...string) float64 {
	if _, v := o.field(keys...); v.Type != gjson.True && v.Float() > smallest && v.Float() < largest {
		return v.Float()
	}
	return 0
}

// tokens rounds a sum, which some tools write as a float.
func tokens(n *float64) *int64 {
	if n == nil {
		return nil
	}
	return new(int64(math.Round(min(*n, largest))))
}

func over(n *float64, divisor float64) *float64 {
	if n == nil {
		return nil
	}
	return new(*n / divisor)
}

func times(n *float64, factor int) *float64 {
	if n == nil {
		return nil
	}
	return new(*n * float64(factor))
}

// keys returns those of o in order, so that the same error comes first each time.
func (o object) keys() []string { return slices.Sorted(maps.Keys(o.fields)) }
