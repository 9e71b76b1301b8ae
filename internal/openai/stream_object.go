package openai

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/jsonscan"

	"github.com/tidwall/gjson"
)

const (
	maxMessageBytes = 1000
	maxChoices      = 1 << 20
)

// A kind says what tokens a chunk carries. A chunk with several has the highest.
type kind uint8

const (
	noTokens kind = iota
	reasoning
	toolCall
	answer
)

// An object gathers what one JSON object of a reply holds.
type object struct {
	kind  kind
	text  []byte // The last string with tokens, still escaped.
	parts int    // How many strings and tool calls had tokens.
	extra int    // How many of those were not of the first choice.
	// usage and timings are the server's counts. Only llama.cpp sends timings.
	usage, timings gjson.Result
	// event is its "type", which only the Responses and Messages APIs send.
	event string
}

// readObject takes an event, or a whole reply, and reports whether it was a JSON object.
func (s *Stream) readObject(data []byte, at time.Time) bool {
	if data[0] != '{' || !jsonscan.ValidBytes(data) {
		return false
	}
	var o object
	reply := jsonscan.Borrow(data)
	for key, value := range reply.ForEach {
		switch key.Str {
		case "id":
			if s.ID == "" {
				s.ID = strings.Clone(value.Str)
			}
		case "choices":
			if value.IsArray() {
				for _, choice := range value.ForEach {
					s.readChoice(&o, choice)
				}
			}
		case "data", "results":
			if s.Pooling && value.IsArray() {
				s.Results = int(value.Get("#").Int())
			}
		case "usage":
			o.usage = value
		case "timings":
			o.timings = value
		case "error":
			if value.IsObject() || value.Str != "" {
				s.fail(ErrorMessage(data))
			}
		case "type":
			o.event = value.Str
		case "object":
			switch value.Str {
			case "error": // Older releases of vLLM do not nest an error.
				s.fail(ErrorMessage(data))
			case "response":
				s.readResponse(reply)
			}
		}
	}
	if o.event != "" {
		s.readTypedEvent(&o, reply)
	}
	if o.kind != noTokens {
		s.addChunk(o.kind, o.extra == o.parts, at)
	}
	if o.usage.IsObject() && o.event == "" {
		s.readUsage(o.usage, o.timings)
	}
	s.shape.forget()
	if o.parts == 1 && o.text != nil && !o.usage.IsObject() && s.format == events {
		s.shape.learn(data, o.text, o.kind, o.extra > 0)
	}
	return true
}

func (s *Stream) readChoice(o *object, choice gjson.Result) {
	index, before, ended := 0, o.parts, false
	for key, value := range choice.ForEach {
		switch key.Str {
		case "index":
			if n, ok := count(value); ok && n < maxChoices {
				index = n
			}
		case "text":
			s.readTokens(o, answer, value)
		case "delta", "message":
			s.readDelta(o, value)
		case "finish_reason":
			if value.Str == "" {
				continue
			}
			s.FinishReason, ended = strings.Clone(value.Str), true
			if s.FinishReason == "error" || s.FinishReason == "abort" {
				s.fail("the server ended the reply with the finish reason " + s.FinishReason)
			}
		}
	}
	if ended {
		if s.finished == nil {
			s.finished = map[int]struct{}{}
		}
		s.finished[index] = struct{}{}
	}
	if index > 0 {
		s.ExtraChoices, o.extra = max(s.ExtraChoices, index), o.extra+o.parts-before
	}
}

func (s *Stream) readDelta(o *object, delta gjson.Result) {
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content", "refusal":
			s.readTokens(o, answer, value)
		case "reasoning", "reasoning_content":
			s.readTokens(o, reasoning, value)
		case "tool_calls", "function_call":
			if value.Type == gjson.JSON && strings.TrimSpace(value.Raw[1:len(value.Raw)-1]) != "" {
				o.kind = max(o.kind, toolCall)
				o.parts++
				s.TextBytes += len(value.Raw)
			}
		}
	}
}

func (s *Stream) readTokens(o *object, k kind, value gjson.Result) {
	if text := jsonscan.Inside(value); len(text) > 0 {
		o.kind, o.text = max(o.kind, k), text
		o.parts++
		s.addText(k, text)
	}
}

// readUsage ignores a usage that lacks either count, so that none reads as 0.
func (s *Stream) readUsage(usage, timings gjson.Result) {
	prompt, hasPrompt := count(usage.Get("prompt_tokens"))
	completion, hasCompletion := count(usage.Get("completion_tokens"))
	if s.Pooling {
		if !hasPrompt {
			prompt, hasPrompt = count(usage.Get("total_tokens"))
		}
		completion, hasCompletion = 0, true
	}
	if !hasPrompt || !hasCompletion {
		return
	}
	if s.Usage == nil {
		s.Usage = new(Usage)
	}
	s.Usage.Prompt, s.Usage.Completion = prompt, completion
	s.Usage.Reasoning, _ = count(usage.Get("completion_tokens_details.reasoning_tokens"))
	cached, ok := count(usage.Get("prompt_tokens_details.cached_tokens"))
	if !ok {
		cached, ok = count(timings.Get("cache_n"))
	}
	if ok {
		if s.Usage.Cached == nil {
			s.Usage.Cached = new(int)
		}
		*s.Usage.Cached = cached
	}
}

// ErrorMessage returns the message in the body of an error reply, as one line of
// bounded length. A body in no known form is its own message.
func ErrorMessage(body []byte) string {
	message := string(body)
	if jsonscan.ValidBytes(body) {
		for _, path := range []string{"error.message", "error", "message", "detail"} {
			if found := gjson.Get(message, path); found.String() != "" {
				message = found.String()
				break
			}
		}
	}
	if len(message) > maxMessageBytes {
		message = message[:maxMessageBytes] + "…"
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(message, ""), isBlank), " ")
}

// isBlank includes the control characters, which could drive a terminal.
func isBlank(r rune) bool { return r <= ' ' || 0x7f <= r && r <= 0x9f }

// count returns a value that is a whole number, not below zero.
func count(value gjson.Result) (int, bool) {
	if value.Type != gjson.Number {
		return 0, false
	}
	n, err := strconv.Atoi(value.Raw)
	return n, err == nil && n >= 0
}

// appendUnescaped appends the text of the inside of a valid JSON string.
func appendUnescaped(to, text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return append(to, text...)
	}
	return append(to, gjson.Parse(`"`+string(text)+`"`).Str...)
}
