package openai

import (
	"strings"

	"github.com/buger/jsonparser"
)

// readTypedEvent takes an event of OpenAI's Responses API or Anthropic's Messages API,
// or a whole reply of the second. Each names its type.
func (s *Stream) readTypedEvent(o *object, data []byte) {
	field := func(path ...string) ([]byte, jsonparser.ValueType) {
		value, typ, _, _ := jsonparser.Get(data, path...)
		return value, typ
	}
	tokens := func(k kind, path ...string) {
		value, typ := field(path...)
		s.readTokens(o, k, value, typ)
	}
	switch o.event {
	case "error", "response.error":
		s.fail(ErrorMessage(data))

	case "response.output_text.delta", "response.refusal.delta":
		tokens(answer, "delta")
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		tokens(reasoning, "delta")
	case "response.completed", "response.incomplete", "response.failed":
		response, _ := field("response")
		s.readResponse(response)

	case "content_block_delta":
		tokens(answer, "delta", "text")
		tokens(reasoning, "delta", "thinking")
		tokens(toolCall, "delta", "partial_json")
	case "message_start":
		usage, _ := field("message", "usage")
		s.readMessageUsage(usage)
	case "message_delta", "message":
		s.readMessageUsage(o.usage)
		for _, path := range [][]string{{"delta", "stop_reason"}, {"stop_reason"}} {
			if reason, typ := field(path...); typ == jsonparser.String {
				s.FinishReason = string(reason)
			}
		}
	case "message_stop":
		s.Done = true

	default:
		// The Responses API has an event of this form for each kind of tool call.
		if strings.HasPrefix(o.event, "response.") && strings.HasSuffix(o.event, ".delta") {
			tokens(toolCall, "delta")
		}
	}
}

// readResponse takes a response of the Responses API as it stands at its end.
func (s *Stream) readResponse(response []byte) {
	status, _ := jsonparser.GetString(response, "status")
	s.FinishReason, s.Done = status, true
	if status == "failed" {
		s.fail(ErrorMessage(response))
	}
	prompt, hasPrompt := count(response, "usage", "input_tokens")
	completion, hasCompletion := count(response, "usage", "output_tokens")
	if hasPrompt && hasCompletion {
		s.Usage = &Usage{Prompt: prompt, Completion: completion}
		if cached, ok := count(response, "usage", "input_tokens_details", "cached_tokens"); ok {
			s.Usage.Cached = &cached
		}
	}
}

// readMessageUsage takes the counts of the Messages API, whose input_tokens leaves out
// what came from a cache or went into one. A later event need not repeat the input.
func (s *Stream) readMessageUsage(usage []byte) {
	completion, hasCompletion := count(usage, "output_tokens")
	if !hasCompletion {
		return
	}
	if s.Usage == nil {
		s.Usage = new(Usage)
	}
	s.Usage.Completion = completion
	if uncached, hasInput := count(usage, "input_tokens"); hasInput {
		written, _ := count(usage, "cache_creation_input_tokens")
		cached, hasCached := count(usage, "cache_read_input_tokens")
		if s.Usage.Prompt = uncached + written + cached; hasCached {
			s.Usage.Cached = &cached
		}
	}
}
