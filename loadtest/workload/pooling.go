package workload

import "gpubooster/internal/openai"

// MaxBatchSize is the most inputs or documents in one synthetic request.
const MaxBatchSize = 4096

// A poolingSession is one synthetic request for embeddings or reranking. The asked length is
// that of each input, or of each document with the query.
type poolingSession struct{ conversation }

func (*poolingSession) NeedsReply() bool { return false }

func (s *poolingSession) Next(string) (Request, bool) {
	if s.turn > 0 {
		return Request{}, false
	}
	var r Request
	o := s.source.options
	if o.API == openai.Rerank {
		r.Messages = append(r.Messages, user(s.key().sub(prefixBranch).text(keyWords)))
	}
	for i := range o.BatchSize {
		own := s.key().at(ownBranch, i)
		tokens := o.inputLengths().draw(own.sub(choiceBranch))
		r.Messages = append(r.Messages, user(own.text(s.source.calibration.promptWords(tokens))))
		r.InputTokens += tokens
	}
	return s.send(r)
}

// AsOneInput returns a request to a pooling API that has the text of all messages as its only
// input. A query for reranking is as long as a synthetic one, so [Calibrate] counts it as overhead.
func AsOneInput(api openai.API, messages []openai.Message) []openai.Message {
	input := user(openai.Text(messages))
	if api == openai.Rerank {
		return []openai.Message{user(key(0).text(keyWords)), input}
	}
	return []openai.Message{input}
}
