package sim

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

// api tells OpenAI's two generation routes apart.
type api int

const (
	completionAPI api = iota
	chatAPI
)

func (s *Server) handleGeneration(a api) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		p, refusal := readParams(w, r, s.config.ServedModelName)
		if refusal != nil {
			refusal.write(w)
			return
		}
		req, refusal := p.request(a, s.config)
		if refusal != nil {
			refusal.write(w)
			return
		}
		rep := reply{
			api: a, params: p, config: s.config, number: s.replies.Add(1), created: time.Now(),
			promptTokens: req.PromptTokens, reason: reasonOf(&req.Request), digest: req.digest,
		}
		if tokens := s.engine.generate(r.Context(), &req.Request); p.Stream {
			rep.stream(w, tokens)
		} else {
			rep.send(w, tokens)
		}
	}
}

// A reply writes one generation in the shape that its request asked for.
type reply struct {
	api          api
	params       params
	config       ServerConfig
	number       uint64
	created      time.Time
	promptTokens int
	reason       finishReason
	digest       uint64
}

// send writes the whole reply once it is finished.
func (r reply) send(w http.ResponseWriter, tokens iter.Seq[progress]) {
	for p := range tokens {
		if p.finished {
			writeJSON(w, http.StatusOK, r.completion(r.finalUsage(p), r.choice(0, p)))
		}
	}
}

// stream writes the reply as server-sent events. As in vLLM, the headers leave
// at once but a chat's role only with its first token, the last token's chunk
// has the finish reason, and usage follows in a chunk without choices.
func (r reply) stream(w http.ResponseWriter, tokens iter.Seq[progress]) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	// A write fails only when the client has gone. That also ends the
	// request's context, and with it tokens.
	flush := func() { _ = http.NewResponseController(w).Flush() }
	event := func(c completion) {
		data, _ := json.Marshal(c)
		_, _ = fmt.Fprintf(w, "data: %s\n\n", data)
	}
	flush()

	sent := 0
	for p := range tokens {
		if sent == 0 && r.api == chatAPI {
			event(r.completion(r.runningUsage(0), choice{Delta: &chatText{Role: "assistant"}}))
		}
		event(r.completion(r.runningUsage(p.generated), r.choice(sent, p)))
		sent = p.generated
		if p.finished {
			if o := r.params.StreamOptions; o != nil && o.IncludeUsage {
				event(r.completion(r.finalUsage(p)))
			}
			_, _ = fmt.Fprint(w, "data: [DONE]\n\n")
		}
		flush()
	}
}

func (r reply) completion(u *usage, choices ...choice) completion {
	prefix, object := "cmpl", "text_completion"
	if r.api == chatAPI {
		prefix, object = "chatcmpl", "chat.completion"
		if r.params.Stream {
			object = "chat.completion.chunk"
		}
	}
	return completion{
		ID:      fmt.Sprintf("%s-%016x", prefix, r.number),
		Object:  object,
		Created: r.created.Unix(),
		Model:   r.config.ServedModelName,
		Choices: append([]choice{}, choices...), // Never null.
		Usage:   u,
	}
}

// choice holds the tokens that follow the first sent.
func (r reply) choice(sent int, p progress) choice {
	var c choice
	switch text := replyText(sent, p.generated); {
	case r.api == completionAPI:
		c.Text, c.Logprobs = &text, r.logprobs(sent, p)
	case r.params.Stream:
		c.Delta = &chatText{Content: text}
	default:
		c.Message = &chatText{Role: "assistant", Content: text}
	}
	if p.finished {
		c.FinishReason = &r.reason
	}
	return c
}

// logprobs makes up those of the tokens that follow the first sent, if the request
// asked for any. They follow from the prompt, as long as its cache is sound.
func (r reply) logprobs(sent int, p progress) *logprobs {
	count, err := strconv.Atoi(string(r.params.Logprobs))
	if err != nil {
		return nil
	}
	context := r.digest
	if r.config.CorruptExternalTier && p.usedExternalTier {
		context++
	}
	l := &logprobs{}
	for position := sent; position < p.generated; position++ {
		random, top, logprob := rand.New(rand.NewPCG(context, uint64(position))), map[string]float64{}, 0.0
		for rank := range min(max(count, 1), len(replyWords)) {
			logprob -= 2 * random.Float64()
			top[replyText(position+rank, position+rank+1)] = logprob
		}
		token := replyText(position, position+1)
		l.Tokens, l.Chosen, l.Top = append(l.Tokens, token), append(l.Chosen, top[token]), append(l.Top, top)
	}
	return l
}

func (r reply) usage(generated int) *usage {
	return &usage{PromptTokens: r.promptTokens, CompletionTokens: generated, TotalTokens: r.promptTokens + generated}
}

// runningUsage is nil unless the request asked for totals on every chunk.
func (r reply) runningUsage(generated int) *usage {
	if o := r.params.StreamOptions; o == nil || !o.IncludeUsage || !o.ContinuousUsageStats {
		return nil
	}
	return r.usage(generated)
}

func (r reply) finalUsage(p progress) *usage {
	u := r.usage(p.generated)
	if r.config.EnablePromptTokensDetails {
		u.Details = &usageDetails{CachedTokens: p.cachedTokens}
	}
	return u
}
