// Package textfile reads the text files that hold traces, prompts and results,
// within limits, and puts the file's name and line in every error.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits on a file and on one line of JSON.
const (
	MaxSize = 2 << 30
	MaxLine = 64 << 20
)

const bufferSize = 64 << 10

// ErrTooLarge says that a file holds more than MaxSize.
var ErrTooLarge = fmt.Errorf("the file is larger than %d GiB; use a part of it", MaxSize>>30)

// Read gives parse the text of the file at path, which may be a pipe.
func Read[T any](path string, parse func(*bufio.Reader) (T, error)) (result T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return result, err
	}
	if info.Size() > MaxSize {
		return result, fmt.Errorf("%s: %w", path, ErrTooLarge)
	}
	if result, err = Parse(f, parse); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

// Parse gives parse the content of r as UTF-8 without a byte order mark.
func Parse[T any](r io.Reader, parse func(*bufio.Reader) (T, error)) (result T, err error) {
	limited := &io.LimitedReader{R: r, N: MaxSize + 1}
	text := bufio.NewReaderSize(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)), bufferSize)
	head, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return result, err
	}
	if kind := http.DetectContentType(head); bytes.IndexByte(head, 0) >= 0 && !strings.HasPrefix(kind, "text/") {
		return result, fmt.Errorf("expected text, found %s; unpack the file or save it as UTF-8", kind)
	}
	result, err = parse(text)
	if limited.N == 0 {
		return result, ErrTooLarge
	}
	return result, err
}

// First returns the first byte of r that is not white space, or 0 if none is
// near. It consumes nothing.
func First(r *bufio.Reader) byte {
	head, _ := r.Peek(bufferSize) // An error recurs when r is read.
	if head = bytes.TrimSpace(head); len(head) > 0 {
		return head[0]
	}
	return 0
}

// Lines calls each with every line that is not blank, until it returns an error.
// The line is valid only during the call.
func Lines(r *bufio.Reader, each func(line []byte) error) error {
	// A bufio.Scanner would search a long line anew after every read.
	var line []byte
	for n := 1; ; {
		part, err := r.ReadSlice('\n')
		if line = append(line, part...); len(line) > MaxLine {
			return fmt.Errorf("line %d is longer than %d MiB; expected one JSON object a line", n, MaxLine>>20)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if text := bytes.TrimSpace(line); len(text) > 0 {
			if err := each(text); err != nil {
				return fmt.Errorf("line %d: %w", n, err)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		line, n = line[:0], n+1
	}
}
