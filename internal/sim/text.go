package sim

import (
	"encoding/binary"
	"hash/fnv"
	"strings"

	"gpubooster/internal/perfmodel"
)

const (
	vocabularySize = 128_000
	maxTokenBytes  = 8
)

// tokenize makes a token of each word, or of each eight bytes of a longer one,
// so that a test can count a prompt's tokens by eye.
func tokenize(text string) []uint32 {
	var tokens []uint32
	for word := range strings.FieldsSeq(text) {
		for ; word != ""; word = word[min(len(word), maxTokenBytes):] {
			h := fnv.New32a()
			h.Write([]byte(word[:min(len(word), maxTokenBytes)]))
			tokens = append(tokens, h.Sum32()%vocabularySize)
		}
	}
	return tokens
}

// hashPrompt returns a span for each whole block of tokens, and a digest of all
// of them. Prompts with different salts share nothing.
func hashPrompt(tokens []uint32, salt string, blockSize int) (spans []perfmodel.Span, digest uint64) {
	h := fnv.New64a()
	h.Write([]byte(salt))
	var encoded [4]byte
	for i, token := range tokens {
		binary.LittleEndian.PutUint32(encoded[:], token)
		h.Write(encoded[:])
		if (i+1)%blockSize == 0 {
			spans = append(spans, perfmodel.Span{Key: h.Sum64(), From: len(spans), To: len(spans) + 1})
		}
	}
	return spans, h.Sum64()
}

// replyWords are one token each, so a reply tokenizes to its own length.
var replyWords = strings.Fields("this reply is made up by a model of vLLM and means nothing at all")

// replyText returns the tokens [from, to) of a reply.
func replyText(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		text.WriteByte(' ')
		text.WriteString(replyWords[i%len(replyWords)])
	}
	return text.String()
}
