package openai

import (
	"bytes"
	"unsafe"
)

// A shape is the last chunk with its text cut out. Most chunks differ from the
// one before only in their text, and then mean the same: two comparisons take
// the place of validating and parsing them.
type shape struct {
	frame []byte // The chunk without the inside of its one string of tokens.
	cut   int    // Where that string was.
	kind  kind
	extra bool
}

func (s *shape) forget() { s.frame = s.frame[:0] }

// learn takes a valid chunk and text, which must be a slice of it.
func (s *shape) learn(chunk, text []byte, k kind, extra bool) {
	s.cut, s.kind, s.extra = int(uintptr(unsafe.Pointer(&text[0]))-uintptr(unsafe.Pointer(&chunk[0]))), k, extra
	s.frame = append(append(s.frame[:0], chunk[:s.cut]...), chunk[s.cut+len(text):]...)
}

// match returns the text of a chunk that has this shape. Text with an escape
// does not match, so whatever matches is valid JSON.
func (s *shape) match(chunk []byte) (text []byte, ok bool) {
	size := len(chunk) - len(s.frame)
	if len(s.frame) == 0 || size <= 0 {
		return nil, false
	}
	text = chunk[s.cut : s.cut+size]
	if !bytes.Equal(chunk[:s.cut], s.frame[:s.cut]) || !bytes.Equal(chunk[s.cut+size:], s.frame[s.cut:]) {
		return nil, false
	}
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			return nil, false
		}
	}
	return text, true
}
