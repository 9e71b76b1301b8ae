package textfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// headerWithin is the number of lines in which a header is sought.
const headerWithin = 20

// ErrNoHeader says that none of a file's first lines is the header that was sought.
var ErrNoHeader = errors.New("found no header")

// A Header is the row of a CSV file that names its columns.
type Header struct {
	Names []string
	// Comma is what separates the fields.
	Comma rune
	line  int
}

func newCSV(r io.Reader, comma rune) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = comma, -1, true
	rows.TrimLeadingSpace = comma != '\t'
	return rows
}

var spacing = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "", "\ufeff", "")

// IsSameName compares the names of columns, and takes "Max Tokens" for max_tokens.
func IsSameName(a, b string) bool { return strings.EqualFold(spacing.Replace(a), spacing.Replace(b)) }

// IndexOfName returns the place of a name among others, by IsSameName, or -1.
func IndexOfName(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return IsSameName(other, name) })
}

// trimmed returns a row without the space around its fields, and without empty fields at its end.
func trimmed(row []string) []string {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return row
}

// ParseHeader splits a line at commas, semicolons, tabs or bars, whichever gives names that accept takes.
func ParseHeader(line string, accept func(names []string) bool) (Header, bool) {
	for _, comma := range ",;\t|" {
		if names, err := newCSV(strings.NewReader(line), comma).Read(); err == nil && accept(trimmed(names)) {
			return Header{Names: trimmed(names), Comma: comma}, true
		}
	}
	return Header{}, false
}

// FindHeader reads past any title, to the first line whose names accept takes.
func FindHeader(r *bufio.Reader, accept func(names []string) bool) (Header, error) {
	for n := 1; n <= headerWithin; n++ {
		line, err := r.ReadSlice('\n')
		if strings.Contains(strings.TrimSpace(string(line)), "\r") {
			return Header{}, fmt.Errorf("line %d ends in a lone carriage return; save the file with LF or CRLF", n)
		}
		if h, ok := ParseHeader(string(line), accept); ok {
			h.line = n
			return h, nil
		}
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			break
		} else if err != nil {
			return Header{}, err
		}
	}
	return Header{}, ErrNoHeader
}

// isRepeatedIn finds the header of a file that was joined to the end of another.
func (h Header) isRepeatedIn(row []string) bool {
	return len(row) == len(h.Names) && strings.TrimPrefix(row[0], "\ufeff") == h.Names[0] && slices.Equal(row[1:], h.Names[1:])
}

// Rows calls each with every row below the header that is not empty, until it returns an error.
// A row may be shorter than the header, and is valid only during the call.
func (h Header) Rows(r *bufio.Reader, each func(row []string) error) error {
	for rows := newCSV(r, h.Comma); ; {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w", h.line+bad.StartLine, bad.Err)
		} else if err != nil {
			return err
		}
		switch filled := trimmed(row); {
		case len(filled) == 0, h.isRepeatedIn(filled):
		case len(filled) > len(h.Names):
			err = fmt.Errorf("expected %d fields as in the header, found %d; quote a field that holds %q", len(h.Names), len(filled), h.Comma)
		default:
			err = each(row)
		}
		if err != nil {
			line, _ := rows.FieldPos(0)
			return fmt.Errorf("line %d: %w", h.line+line, err)
		}
	}
}
