package openai

import (
	"bytes"
	"strings"
	"time"

	"gpubooster/internal/jsonscan"

	"github.com/buger/jsonparser"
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
	usage, timings []byte
	// event is its "type", which only the Responses and Messages APIs send.
	event string
}

// readObject takes an event, or a whole reply, and reports whether it was a JSON object.
func (s *Stream) readObject(data []byte, at time.Time) bool {
	if data[0] != '{' || !jsonscan.ValidBytes(data) {
		return false
	}
	var o object
	eachField(data, func(key, value []byte, typ jsonparser.ValueType) {
		switch string(key) {
		case "id":
			if s.ID == "" && typ == jsonparser.String {
				s.ID = string(appendUnescaped(nil, value))
			}
		case "choices":
			if typ == jsonparser.Array {
				eachElement(value, func(choice []byte) { s.readChoice(&o, choice) })
			}
		case "usage":
			if typ == jsonparser.Object {
				o.usage = value
			}
		case "timings":
			o.timings = value
		case "error":
			if typ == jsonparser.Object || typ == jsonparser.String && len(value) > 0 {
				s.fail(ErrorMessage(data))
			}
		case "type":
			o.event = string(value)
		case "object":
			if string(value) == "error" { // Older releases of vLLM do not nest an error.
				s.fail(ErrorMessage(data))
			} else if string(value) == "response" {
				s.readResponse(data)
			}
		}
	})
	if o.event != "" {
		s.readTypedEvent(&o, data)
	}
	if o.kind != noTokens {
		s.addChunk(o.kind, o.extra == o.parts, at)
	}
	if o.usage != nil && o.event == "" {
		s.readUsage(o.usage, o.timings)
	}
	s.shape.forget()
	if o.parts == 1 && o.text != nil && o.usage == nil && s.format == events {
		s.shape.learn(data, o.text, o.kind, o.extra > 0)
	}
	return true
}

func (s *Stream) readChoice(o *object, choice []byte) {
	index, before, ended := 0, o.parts, false
	eachField(choice, func(key, value []byte, typ jsonparser.ValueType) {
		switch string(key) {
		case "index":
			if n, err := jsonparser.ParseInt(value); err == nil && n < maxChoices {
				index = int(n)
			}
		case "text":
			s.readTokens(o, answer, value, typ)
		case "delta", "message":
			if typ == jsonparser.Object {
				s.readDelta(o, value)
			}
		case "finish_reason":
			if typ != jsonparser.String || len(value) == 0 {
				return
			}
			s.FinishReason, ended = string(appendUnescaped(nil, value)), true
			if s.FinishReason == "error" || s.FinishReason == "abort" {
				s.fail("the server ended the reply with the finish reason " + s.FinishReason)
			}
		}
	})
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

func (s *Stream) readDelta(o *object, delta []byte) {
	eachField(delta, func(key, value []byte, typ jsonparser.ValueType) {
		switch string(key) {
		case "content", "refusal":
			s.readTokens(o, answer, value, typ)
		case "reasoning", "reasoning_content":
			s.readTokens(o, reasoning, value, typ)
		case "tool_calls", "function_call":
			nested := typ == jsonparser.Array || typ == jsonparser.Object
			if nested && len(bytes.TrimSpace(value[1:len(value)-1])) > 0 {
				o.kind = max(o.kind, toolCall)
				o.parts++
			}
		}
	})
}

func (s *Stream) readTokens(o *object, k kind, value []byte, typ jsonparser.ValueType) {
	if typ == jsonparser.String && len(value) > 0 {
		o.kind, o.text = max(o.kind, k), value
		o.parts++
		s.addText(k, value)
	}
}

// readUsage ignores a usage that lacks either count, so that none reads as 0.
func (s *Stream) readUsage(usage, timings []byte) {
	prompt, hasPrompt := count(usage, "prompt_tokens")
	completion, hasCompletion := count(usage, "completion_tokens")
	if !hasPrompt || !hasCompletion {
		return
	}
	if s.Usage == nil {
		s.Usage = new(Usage)
	}
	s.Usage.Prompt, s.Usage.Completion = prompt, completion
	cached, ok := count(usage, "prompt_tokens_details", "cached_tokens")
	if !ok {
		cached, ok = count(timings, "cache_n")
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

// eachField visits the fields of a valid JSON object. Strings come without their
// quotes and still escaped.
func eachField(data []byte, visit func(key, value []byte, typ jsonparser.ValueType)) {
	// Valid JSON fails only at a key that is no valid UTF-16, which ends the visit.
	_ = jsonparser.ObjectEach(data, func(key, value []byte, typ jsonparser.ValueType, _ int) error {
		visit(key, value, typ)
		return nil
	})
}

// eachElement visits the objects in a valid JSON array.
func eachElement(data []byte, visit func(object []byte)) {
	_, _ = jsonparser.ArrayEach(data, func(value []byte, typ jsonparser.ValueType, _ int, _ error) {
		if typ == jsonparser.Object {
			visit(value)
		}
	})
}

// count returns the whole number, not below zero, at a path in a JSON object.
func count(data []byte, path ...string) (int, bool) {
	value, typ, _, _ := jsonparser.Get(data, path...)
	if typ != jsonparser.Number {
		return 0, false
	}
	n, err := jsonparser.ParseInt(value)
	return int(n), err == nil && n >= 0
}

// appendUnescaped appends the text of the inside of a valid JSON string.
func appendUnescaped(to, text []byte) []byte {
	if bytes.IndexByte(text, '\\') < 0 {
		return append(to, text...)
	}
	return append(to, gjson.Parse(`"`+string(text)+`"`).Str...)
}
