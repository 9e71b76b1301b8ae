package openai

import (
	"bytes"
	"time"
)

// Limits that bound a Stream's memory whatever a server sends.
const (
	maxEventBytes = 16 << 20 // A longer event, or reply that is not streamed, is malformed.
	maxTextBytes  = 16 << 20 // Later text is not kept.
	maxGaps       = 1 << 20  // Later gaps are not kept.
)

// Usage is the server's own count of a request's tokens.
type Usage struct {
	Prompt, Completion int
	// Cached is the part of Prompt that came from a cache, if the server says.
	Cached *int
	// Reasoning is the part of Completion that was reasoning, or 0 if the server does not say.
	Reasoning int
}

// A Reply is what a server has sent for one request. A chunk is an event that
// carries tokens: answer text, reasoning or a tool call. Events with only a
// role, a finish reason or usage start no clock and add no gap.
type Reply struct {
	// First and Last are when the first and last chunk arrived, and FirstAnswer
	// the first that was not reasoning. They are zero if there was none.
	First, FirstAnswer, Last time.Time
	// Chunks is no count of tokens, since a chunk may hold several.
	Chunks int
	// TextBytes is the size of their text and tool calls, as JSON has them.
	TextBytes int
	// Results counts the embeddings or the ranked documents of a pooling API's reply.
	Results int
	// Gaps holds the time between each chunk and the next, of the first choice.
	Gaps []time.Duration
	// ExtraChoices counts the choices after the first, as n over 1 or several prompts give.
	ExtraChoices int
	// Usage is the last that the server sent, or nil.
	Usage *Usage
	// Error is the first error that the server reported in the body.
	FinishReason, Error, ID string
	// Done says that the server marked the end of the reply.
	Done bool
	// Malformed counts the events that could not be read.
	Malformed int
	// Text is the answer without the reasoning, if the Stream keeps text.
	Text string
}

// HiddenReasoning returns the number of reasoning tokens that the server counted, if it sent none of them.
func (r *Reply) HiddenReasoning() int {
	if r.Usage == nil || !r.First.Equal(r.FirstAnswer) {
		return 0
	}
	return min(r.Usage.Reasoning, r.Usage.Completion)
}

// TPOT returns the mean time per streamed token after the first. It needs the
// server's count of tokens, at least two chunks, and no more than one choice, since
// the count is of all.
func (r *Reply) TPOT() (time.Duration, bool) {
	if r.Usage == nil || r.Chunks < 2 || r.ExtraChoices > 0 {
		return 0, false
	}
	streamed := r.Usage.Completion - r.HiddenReasoning()
	if streamed < 2 {
		return 0, false
	}
	return r.Last.Sub(r.First) / time.Duration(streamed-1), true
}

// A Stream reads the body of one chat, completions, Responses or Messages reply as it arrives. The
// body is a series of server-sent events or, if it starts with a brace, one JSON
// object. The zero value is ready to use.
//
// The embedded Reply is current after each Feed, but for Text and a reply that
// is not streamed, which need End.
type Stream struct {
	Reply
	// KeepText asks for Reply.Text.
	KeepText bool
	// Pooling says that the reply is one of embeddings or reranking.
	Pooling bool

	format   format
	afterCR  bool      // The last byte was a CR, so an LF now ends no second line.
	longLine bool      // The line in progress passed the limit and is being dropped.
	longData bool      // So did the event in progress.
	line     []byte    // The line in progress, or all of a reply that is not streamed.
	data     []byte    // The event in progress: its data lines, each ended by LF.
	at       time.Time // When the last of those bytes arrived.
	previous time.Time // When the first choice's last chunk did.
	text     []byte
	shape    shape
	// finished holds the index of each choice that has ended.
	finished map[int]struct{}
}

// IsFinished reports whether every choice that has begun has ended too.
func (s *Stream) IsFinished() bool {
	return s.FinishReason != "" && (s.ExtraChoices == 0 || len(s.finished) > s.ExtraChoices)
}

type format uint8

const (
	undecided format = iota
	events
	whole
)

// Reset readies s for another reply. It keeps KeepText and Pooling, and reuses its memory,
// that of Gaps included.
func (s *Stream) Reset() {
	clear(s.finished)
	*s = Stream{
		Gaps:     s.Gaps[:0],
		KeepText: s.KeepText,
		Pooling:  s.Pooling,
		finished: s.finished,
		line:     s.line[:0],
		data:     s.data[:0],
		text:     s.text[:0],
		shape:    shape{frame: s.shape.frame[:0]},
	}
}

// Feed reads the next bytes of the body, which arrived at the given time. They
// may end anywhere. Feed does not keep or change p.
func (s *Stream) Feed(p []byte, at time.Time) {
	if s.format == undecided {
		if p = skipPreamble(p); len(p) == 0 {
			return
		}
		s.format = events
		if p[0] == '{' {
			s.format = whole
		}
	}
	if s.format == events {
		s.feedLines(p, at)
	} else if len(p) > 0 {
		s.hold(p)
		s.at = at
	}
}

// End says that the body is over, and completes the Reply. A last event that
// lacks its blank line counts if it is whole. One that was cut off is dropped.
func (s *Stream) End() {
	switch {
	case s.format == whole:
		if s.Done = !s.longLine && s.readObject(s.line, s.at); !s.Done {
			s.Malformed++
		}
	case !s.longLine:
		if len(s.line) > 0 {
			s.readLine(s.line, s.at)
		}
		if !s.longData {
			s.readEvent(s.data, s.at)
		}
	}
	s.format, s.line, s.data = events, s.line[:0], s.data[:0]
	s.Text = string(s.text)
}

// skipPreamble drops white space and the bytes of a byte order mark.
func skipPreamble(p []byte) []byte {
	for len(p) > 0 && bytes.IndexByte([]byte(" \t\r\n\xef\xbb\xbf"), p[0]) >= 0 {
		p = p[1:]
	}
	return p
}

// feedLines splits p at LF, CR or CRLF.
func (s *Stream) feedLines(p []byte, at time.Time) {
	hasCR := bytes.IndexByte(p, '\r') >= 0
	for len(p) > 0 {
		if s.afterCR {
			if s.afterCR = false; p[0] == '\n' {
				p = p[1:]
				continue
			}
		}
		var end int
		if hasCR {
			end = bytes.IndexAny(p, "\r\n")
		} else {
			end = bytes.IndexByte(p, '\n')
		}
		if end < 0 {
			s.hold(p)
			s.at = at
			return
		}
		line := p[:end]
		s.afterCR, p = p[end] == '\r', p[end+1:]
		if len(s.line) > 0 || len(line) > maxEventBytes {
			s.hold(line)
			line, s.line = s.line, s.line[:0]
		}
		if s.longLine {
			s.longLine, s.longData = false, true
			continue
		}
		s.readLine(line, at)
	}
}

// hold adds p to the line in progress.
func (s *Stream) hold(p []byte) {
	if s.longLine = s.longLine || len(s.line)+len(p) > maxEventBytes; !s.longLine {
		s.line = append(s.line, p...)
	}
}

// readLine takes one line of an event. An event is timed by the blank line that
// ends it, since no client can act on it sooner.
func (s *Stream) readLine(line []byte, at time.Time) {
	if len(line) == 0 {
		if s.longData || !s.readEvent(s.data, at) {
			s.Malformed++
		}
		s.data, s.longData = s.data[:0], false
		return
	}
	switch field, value, _ := bytes.Cut(line, []byte(":")); string(field) {
	case "data":
		if s.longData = s.longData || len(s.data)+len(value) > maxEventBytes; !s.longData {
			s.data = append(append(s.data, value...), '\n')
			s.at = at
		}
	case "error": // Older releases of llama.cpp report errors in a field of their own.
		s.fail(ErrorMessage(value))
	}
}

// readEvent takes an event's data and reports whether it was well formed.
func (s *Stream) readEvent(data []byte, at time.Time) bool {
	data = bytes.TrimSpace(data)
	if text, ok := s.shape.match(data); ok {
		s.addChunk(s.shape.kind, s.shape.extra, at)
		s.addText(s.shape.kind, text)
		return true
	}
	switch string(data) {
	case "":
		return true
	case "[DONE]":
		s.Done = true
		return true
	}
	return s.readObject(data, at)
}

// addChunk takes a chunk, which is extra if it has no tokens of the first choice.
func (s *Stream) addChunk(k kind, extra bool, at time.Time) {
	if s.Chunks == 0 {
		s.First = at
	}
	if !extra {
		if !s.previous.IsZero() && len(s.Gaps) < maxGaps {
			s.Gaps = append(s.Gaps, at.Sub(s.previous))
		}
		s.previous = at
	}
	if k != reasoning && s.FirstAnswer.IsZero() {
		s.FirstAnswer = at
	}
	s.Chunks++
	s.Last = at
}

// addText takes the inside of a JSON string.
func (s *Stream) addText(k kind, text []byte) {
	s.TextBytes += len(text)
	if s.KeepText && k == answer && len(s.text) < maxTextBytes {
		s.text = appendUnescaped(s.text, text)
	}
}

func (s *Stream) fail(message string) {
	if s.Error == "" {
		s.Error = message
	}
	if s.Error == "" {
		s.Error = "the server reported an error without a message"
	}
}
