package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// headerWithin is the number of lines in which the header is sought.
const headerWithin = 20

// A layout names the columns of a format.
type layout struct {
	format        Format
	input, output string
}

var layouts = [...]layout{
	{Azure, "ContextTokens", "GeneratedTokens"},
	{BurstGPT, "Request tokens", "Response tokens"},
}

// A header says where a file has those columns. Session is -1 if it has none.
type header struct {
	layout
	comma                                rune
	names                                []string
	timeAt, inputAt, outputAt, sessionAt int
}

func newCSV(r io.Reader, comma rune) *csv.Reader {
	rows := csv.NewReader(r)
	rows.Comma, rows.FieldsPerRecord, rows.ReuseRecord = comma, -1, true
	rows.TrimLeadingSpace = comma != '\t'
	return rows
}

var spacing = strings.NewReplacer(" ", "", "_", "", "-", "", "\u00a0", "")

func (h *header) find(name string) int {
	return slices.IndexFunc(h.names, func(s string) bool { return strings.EqualFold(spacing.Replace(s), spacing.Replace(name)) })
}

func parseHeader(line string) (header, bool) {
	for _, comma := range ",;\t|" {
		names, err := newCSV(strings.NewReader(line), comma).Read()
		if err != nil {
			continue
		}
		for _, l := range layouts {
			h := header{layout: l, comma: comma, names: names}
			h.timeAt, h.inputAt, h.outputAt, h.sessionAt = h.find("Timestamp"), h.find(l.input), h.find(l.output), h.find("Session ID")
			if min(h.timeAt, h.inputAt, h.outputAt) >= 0 {
				return h, true
			}
		}
	}
	return header{}, false
}

// findHeader reads past any title, and returns the header and its line.
func findHeader(r *bufio.Reader) (header, int, error) {
	for n := 1; n <= headerWithin; n++ {
		line, err := r.ReadSlice('\n')
		if strings.Contains(strings.TrimSpace(string(line)), "\r") {
			return header{}, 0, fmt.Errorf("line %d ends in a lone carriage return; save the file with LF or CRLF", n)
		}
		if h, ok := parseHeader(string(line)); ok {
			return h, n, nil
		}
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			break
		} else if err != nil {
			return header{}, 0, err
		}
	}
	return header{}, 0, unknownError("line 1: expected a Mooncake or Bailian trace in JSON, " +
		"or a CSV header with TIMESTAMP, ContextTokens and GeneratedTokens (Azure) " +
		"or Timestamp, Request tokens and Response tokens (BurstGPT)")
}

func readCSV(r *bufio.Reader) (*Trace, error) {
	h, above, err := findHeader(r)
	if err != nil {
		return nil, err
	}
	t, named, rows := &Trace{Format: h.format}, sessions{}, newCSV(r, h.comma)
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return t, nil
		} else if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", above+bad.StartLine, bad.Err)
		} else if err != nil {
			return nil, err
		}
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		// Files joined end to end repeat the header.
		if filled(row) == 0 || len(row) > h.inputAt && row[h.inputAt] == h.names[h.inputAt] {
			continue
		}
		request, err := h.request(row)
		if err != nil {
			line, _ := rows.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", above+line, err)
		}
		if h.format == BurstGPT && request.OutputTokens == 0 {
			t.Failed++
			continue
		}
		request.Session = len(t.Requests)
		if h.sessionAt >= 0 && row[h.sessionAt] != "" {
			request.Session = named.of(strings.Clone(row[h.sessionAt]), request.Session)
		}
		t.Requests = append(t.Requests, request)
	}
}

// filled returns the number of fields up to the last that is not empty.
func filled(row []string) int {
	for len(row) > 0 && row[len(row)-1] == "" {
		row = row[:len(row)-1]
	}
	return len(row)
}

func (h *header) request(row []string) (r Request, err error) {
	if len(row) < filled(h.names) || filled(row) > len(h.names) {
		return r, fmt.Errorf("expected %d fields as in the header, found %d", filled(h.names), len(row))
	}
	switch at := row[h.timeAt]; {
	case h.format == Azure:
		r.At, err = date(h.names[h.timeAt], at)
	case h.comma == ';': // Where semicolons separate fields, a comma is the decimal mark.
		r.At, err = offset(h.names[h.timeAt], strings.Replace(at, ",", ".", 1), time.Second)
	default:
		r.At, err = offset(h.names[h.timeAt], at, time.Second)
	}
	if err != nil {
		return r, err
	}
	if r.InputTokens, err = tokens(h.input, row[h.inputAt]); err != nil {
		return r, err
	}
	r.OutputTokens, err = tokens(h.output, row[h.outputAt])
	return r, err
}
