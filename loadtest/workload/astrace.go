package workload

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/internal/promptblock"
	"gpubooster/loadtest/trace"
)

// TraceOptions say how a prompt file would be sent.
type TraceOptions struct {
	// Column, unless empty, names where the file has its prompts.
	Column string
	// OutputTokens is the length of a reply that the file does not give.
	OutputTokens int
	// Conversations is how many take turns at a time.
	Conversations int
	// Rate is the requests a second, which arrive at random.
	Rate float64
}

// AsTrace returns the trace of sending each entry of a prompt file once, with all of its turns.
// Lengths are estimated from bytes.
func AsTrace(path string, o TraceOptions) (*trace.Trace, error) {
	file, err := readPromptFile(Options{PromptFile: path, PromptColumn: o.Column, Turns: math.MaxInt})
	if err != nil {
		return nil, err
	}
	t := &trace.Trace{Format: trace.PromptFile, BlockTokens: promptblock.DefaultTokens}
	namer, random := promptblock.NewNamer(t.BlockTokens), rand.New(rand.NewPCG(1, 1))
	session := 0
	for group := range slices.Chunk(file.prompts, o.Conversations) {
		first := len(t.Requests)
		for _, p := range group {
			t.Requests = append(t.Requests, p.rows(session, o.OutputTokens, namer)...)
			session++
		}
		slices.SortStableFunc(t.Requests[first:], func(a, b trace.Request) int { return cmp.Compare(a.Turn, b.Turn) })
	}
	for i := 1; i < len(t.Requests); i++ {
		t.Requests[i].At = t.Requests[i-1].At + time.Duration(random.ExpFloat64()/o.Rate*float64(time.Second))
	}
	t.Estimated = len(t.Requests)
	return t, nil
}

// rows returns a request for each turn. The replies are made up, and no other conversation has them.
func (p prompt) rows(session, outputTokens int, namer *promptblock.Namer) (rows []trace.Request) {
	scope, text := slices.Concat(p.fields["model"], p.fields["cache_salt"]), slices.Clone(p.fields["tools"])
	for _, m := range p.opening {
		text = appendMessage(text, m)
	}
	for i, t := range p.turns {
		if i > 0 {
			words := min(rows[i-1].OutputTokens*promptblock.BytesPerToken/wordBytes+1, trace.MaxTokens)
			text = appendMessage(text, assistant(key(session).at(replyBranch, i).text(words)))
			text = appendMessage(text, user(t.question))
		}
		tokens := min(len(text)/promptblock.BytesPerToken+1, trace.MaxTokens)
		rows = append(rows, trace.Request{
			InputTokens: tokens, OutputTokens: cmp.Or(t.outputTokens, t.replyBytes/promptblock.BytesPerToken, outputTokens),
			Blocks: namer.Blocks(scope, text, tokens), Session: session, Turn: i, RepeatsReply: i > 0,
		})
	}
	return rows
}

// appendMessage writes a digest for what is not text, such as an image.
func appendMessage(text []byte, m openai.Message) []byte {
	text = append(text, m.Role+"\n"+m.Content+"\n"...)
	for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
		digest := sha256.Sum256(m.Fields[name])
		text = append(text, digest[:]...)
	}
	return text
}
