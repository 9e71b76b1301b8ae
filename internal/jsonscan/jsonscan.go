// Package jsonscan guards the JSON that we read from files and servers.
package jsonscan

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// maxDepth is the deepest nesting that we read. It is that of encoding/json.
const maxDepth = 10_000

// Valid reports whether text is one JSON value that is nested at most 10,000 deep.
// Call it before gjson sees any outside text: gjson's own check recurses, so 20 MB
// of "[" would overflow the stack and end the process.
func Valid(text string) bool { return !isTooDeep(text) && gjson.Valid(text) }

// ValidBytes is Valid for bytes.
func ValidBytes(data []byte) bool { return Valid(view(data)) }

// Borrow parses valid JSON without a copy. Its strings change with data, so clone those that are kept.
func Borrow(data []byte) gjson.Result { return gjson.Parse(view(data)) }

// Inside returns the text of a string as it is written, without its quotes or a copy.
// It is empty for any other value.
func Inside(v gjson.Result) []byte {
	if v.Type != gjson.String {
		return nil
	}
	return unsafe.Slice(unsafe.StringData(v.Raw), len(v.Raw))[1 : len(v.Raw)-1]
}

func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

func isTooDeep(text string) bool {
	if len(text) <= maxDepth || strings.Count(text, "[")+strings.Count(text, "{") <= maxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch text[i] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			i = endOfString(text, i)
		}
	}
	return depth > maxDepth
}

// endOfString returns the position of the quote that closes the one at start.
func endOfString(text string, start int) int {
	i := start + 1
	for ; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i
}
