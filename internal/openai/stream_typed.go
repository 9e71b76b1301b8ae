package openai

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// readTypedEvent takes an event of OpenAI's Responses API or Anthropic's Messages API,
// or a whole reply of the second. Each names its type.
func (s *Stream) readTypedEvent(o *object, event gjson.Result) {
	switch o.event {
	case "error", "response.error":
		s.fail(ErrorMessage([]byte(event.Raw)))

	case "response.output_text.delta", "response.refusal.delta":
		s.readTokens(o, answer, event.Get("delta"))
	case "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		s.readTokens(o, reasoning, event.Get("delta"))
	case "response.completed", "response.incomplete", "response.failed":
		s.readResponse(event.Get("response"))

	case "content_block_delta":
		s.readTokens(o, answer, event.Get("delta.text"))
		s.readTokens(o, reasoning, event.Get("delta.thinking"))
		s.readTokens(o, toolCall, event.Get("delta.partial_json"))
	case "message_start":
		s.readMessageUsage(event.Get("message.usage"))
	case "message_delta", "message":
		s.readMessageUsage(o.usage)
		if reason := cmp.Or(event.Get("delta.stop_reason").Str, event.Get("stop_reason").Str); reason != "" {
			s.FinishReason = strings.Clone(reason)
		}
	case "message_stop":
		s.Done = true

	default:
		// The Responses API has an event of this form for each kind of tool call.
		if strings.HasPrefix(o.event, "response.") && strings.HasSuffix(o.event, ".delta") {
			s.readTokens(o, toolCall, event.Get("delta"))
		}
	}
}

// readResponse takes a response of the Responses API as it stands at its end.
func (s *Stream) readResponse(response gjson.Result) {
	status := strings.Clone(response.Get("status").Str)
	s.FinishReason, s.Done = status, true
	if status == "failed" {
		s.fail(ErrorMessage([]byte(response.Raw)))
	}
	prompt, hasPrompt := count(response.Get("usage.input_tokens"))
	completion, hasCompletion := count(response.Get("usage.output_tokens"))
	if hasPrompt && hasCompletion {
		s.Usage = &Usage{Prompt: prompt, Completion: completion}
		if cached, ok := count(response.Get("usage.input_tokens_details.cached_tokens")); ok {
			s.Usage.Cached = &cached
		}
	}
}

// readMessageUsage takes the counts of the Messages API, whose input_tokens leaves out
// what came from a cache or went into one. A later event need not repeat the input.
func (s *Stream) readMessageUsage(usage gjson.Result) {
	completion, hasCompletion := count(usage.Get("output_tokens"))
	if !hasCompletion {
		return
	}
	if s.Usage == nil {
		s.Usage = new(Usage)
	}
	s.Usage.Completion = completion
	if uncached, hasInput := count(usage.Get("input_tokens")); hasInput {
		written, _ := count(usage.Get("cache_creation_input_tokens"))
		cached, hasCached := count(usage.Get("cache_read_input_tokens"))
		if s.Usage.Prompt = uncached + written + cached; hasCached {
			s.Usage.Cached = &cached
		}
	}
}
