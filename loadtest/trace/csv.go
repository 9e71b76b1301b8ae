package trace

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"gpubooster/loadtest/textfile"
)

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
	textfile.Header
	timeAt, inputAt, outputAt, sessionAt int
}

// take finds the columns of a format among the names, and reports whether it did.
func (h *header) take(names []string) bool {
	find := func(name string) int { return textfile.IndexOfName(names, name) }
	for _, l := range layouts {
		h.layout, h.timeAt, h.inputAt, h.outputAt, h.sessionAt = l, find("Timestamp"), find(l.input), find(l.output), find("Session ID")
		if min(h.timeAt, h.inputAt, h.outputAt) >= 0 {
			return true
		}
	}
	return false
}

func readCSV(r *bufio.Reader) (*Trace, error) {
	var h header
	found, err := textfile.FindHeader(r, h.take)
	if errors.Is(err, textfile.ErrNoHeader) {
		return nil, unknownError("line 1: expected a Mooncake or Bailian trace in JSON, " +
			"or a CSV header with TIMESTAMP, ContextTokens and GeneratedTokens (Azure) " +
			"or Timestamp, Request tokens and Response tokens (BurstGPT)")
	} else if err != nil {
		return nil, err
	}
	h.Header = found
	t, named := &Trace{Format: h.format}, sessions{}
	err = h.Rows(r, func(row []string) error {
		request, err := h.request(row)
		if err != nil {
			return err
		}
		if h.format == BurstGPT && request.OutputTokens == 0 {
			t.Failed++
			return nil
		}
		request.Session = len(t.Requests)
		if h.sessionAt >= 0 && row[h.sessionAt] != "" {
			request.Session = named.of(strings.Clone(row[h.sessionAt]), request.Session)
		}
		t.Requests = append(t.Requests, request)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (h *header) request(row []string) (r Request, err error) {
	if len(row) < len(h.Names) {
		return r, fmt.Errorf("expected %d fields as in the header, found %d", len(h.Names), len(row))
	}
	switch at := row[h.timeAt]; {
	case h.format == Azure:
		r.At, err = date(h.Names[h.timeAt], at)
	case h.Comma == ';': // Where semicolons separate fields, a comma is the decimal mark.
		r.At, err = offset(h.Names[h.timeAt], strings.Replace(at, ",", ".", 1), time.Second)
	default:
		r.At, err = offset(h.Names[h.timeAt], at, time.Second)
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
