// Package trace reads traces of LLM traffic: the tap's, Mooncake, Qwen Bailian, Azure
// LLM inference and BurstGPT. A trace has times, lengths and sometimes the ids of
// prompt blocks, but no text.
package trace

import (
	"bufio"
	"cmp"
	"errors"
	"slices"
	"time"

	"gpubooster/loadtest/textfile"
)

// A Format names the publisher whose layout a file has.
type Format string

// The formats.
const (
	Mooncake Format = "Mooncake"
	Bailian  Format = "Bailian"
	Azure    Format = "Azure"
	BurstGPT Format = "BurstGPT"
	// Recorded is Mooncake's layout with the size of its blocks on each line, as the tap writes it.
	Recorded Format = "Recorded"
	// PromptFile is a trace that was worked out from prompts, and not read.
	PromptFile Format = "Prompt file"
)

// An unknownError says that a file is in none of the formats.
type unknownError string

func (e unknownError) Error() string { return string(e) }

// IsUnknown reports whether an error of Read says that the file is no trace at all, and not a damaged one.
func IsUnknown(err error) bool {
	unknown, _ := errors.AsType[unknownError](err)
	return unknown != ""
}

// MaxTokens is the longest prompt or reply that is believed.
const MaxTokens = 1 << 24

// A Trace is the content of one file.
type Trace struct {
	Format Format
	// BlockTokens is the size of a block, or 0 if the trace has no blocks.
	BlockTokens int
	// Requests has at least one. They are in order of time, and ties keep the
	// order of the file.
	Requests []Request
	// Failed counts the rows that BurstGPT marks as failures. Requests omits them.
	Failed int
	// Estimated counts the requests whose lengths no server counted.
	Estimated int
}

// A Request is one row of a trace.
type Request struct {
	// At is the time since the first request.
	At                        time.Duration
	InputTokens, OutputTokens int
	// Blocks identifies the prompt's blocks, of which the last may be partial. Two
	// prompts have a common prefix as far as their leading ids are equal.
	Blocks []int64
	// Session numbers conversations from 0 in order of time. A request that the
	// trace links to no other is a conversation of its own.
	Session int
	// Turn counts the earlier requests of the session.
	Turn int
	// RepeatsReply says that the prompt begins with the prompt and the reply of the
	// session's last request, and was sent Pause after the end of that reply.
	RepeatsReply bool
	Pause        time.Duration
}

// Read reads the trace at path, and tells its format from its content.
func Read(path string) (*Trace, error) { return textfile.Read(path, parse) }

func parse(r *bufio.Reader) (*Trace, error) {
	read := readCSV
	if first := textfile.First(r); first == '{' || first == '[' {
		read = readJSON
	}
	t, err := read(r)
	if err != nil {
		return nil, err
	}
	if len(t.Requests) == 0 {
		return nil, errors.New("the trace has no requests")
	}
	t.order()
	return t, nil
}

// order sorts the requests, starts the clock at the first, and numbers sessions
// and turns. Until then a session is named by the index of its first row.
func (t *Trace) order() {
	slices.SortStableFunc(t.Requests, func(a, b Request) int { return cmp.Compare(a.At, b.At) })
	start := t.Requests[0].At
	states := make([]struct{ number, turns int32 }, len(t.Requests))
	var count int32
	for i := range t.Requests {
		r := &t.Requests[i]
		s := &states[r.Session]
		if s.turns == 0 {
			s.number = count
			count++
		}
		r.At, r.Session, r.Turn = r.At-start, int(s.number), int(s.turns)
		s.turns++
	}
}

// sessions remembers the first row of each conversation that a trace names.
type sessions map[string]int

// of returns the first row of the named conversation, which may be this row.
func (s sessions) of(name string, row int) int {
	if first, ok := s[name]; ok {
		return first
	}
	s[name] = row
	return row
}
