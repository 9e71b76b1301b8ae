package workload

import (
	"context"
	"fmt"
	"math"
	"strings"

	"gpubooster/internal/openai"
)

// A Calibration says how a server counts tokens. The zero value counts one a word
// and no template.
type Calibration struct {
	// TokensPerWord is the cost of a synthetic word. 0 means 1.
	TokensPerWord float64 `json:"tokens_per_word"`
	// Overhead is what the template adds to a prompt of one message.
	Overhead float64 `json:"overhead_tokens"`
	// PerMessage is what it adds for each further message.
	PerMessage float64 `json:"tokens_per_message"`
}

// Calibrate learns a server's Calibration from three calls of count, which
// returns the tokens of a prompt. No prompt has more than 304 words.
func Calibrate(ctx context.Context, count func(context.Context, []openai.Message) (int, error)) (Calibration, error) {
	const sample, all = 48, len(vocabulary) / wordBytes
	measure := func(messages ...openai.Message) (float64, error) {
		n, err := count(ctx, messages)
		if err != nil {
			return 0, fmt.Errorf("counting the tokens of a prompt: %w", err)
		}
		return float64(n), nil
	}
	inOrder := func(words int) string { return strings.Repeat(vocabulary, 2)[:words*wordBytes-1] }

	first, err := measure(user(inOrder(sample)))
	if err != nil {
		return Calibration{}, err
	}
	// Every word once more gives their exact mean. But where words are spelled out
	// in bytes they all cost the same, and that many may not fit 2,048 tokens.
	words := sample + all
	if first > 6*sample {
		words = keyWords
	}
	second, err := measure(user(inOrder(words)))
	if err != nil {
		return Calibration{}, err
	}
	c := Calibration{TokensPerWord: (second - first) / float64(words-sample)}
	c.Overhead = first - sample*c.TokensPerWord
	// A word is at least half a token, and at most its bytes, with three for
	// SentencePiece's space. The overhead is below 0 only by a missing space, or by
	// the sample's difference from the mean.
	if c.TokensPerWord < 0.5 || c.TokensPerWord > wordBytes+3 || c.Overhead < -sample/4 {
		return Calibration{}, fmt.Errorf("the server counts %.0f tokens in %d words and %.0f in %d, which no tokenizer does",
			first, sample, second, words)
	}

	short := inOrder(keyWords)
	third, err := measure(user(short), assistant(short), user(short))
	if err != nil {
		return Calibration{}, err
	}
	c.PerMessage = (third - c.Overhead - 3*keyWords*c.TokensPerWord) / 2
	if c.PerMessage < -keyWords*c.TokensPerWord/2 {
		return Calibration{}, fmt.Errorf("the server counts only %.0f tokens in three messages of %d words", third, keyWords)
	}
	return c, nil
}

// Estimate guesses the tokens of a prompt from its size in bytes. It is close for
// synthetic prompts, and rough for other text.
func (c Calibration) Estimate(messages []openai.Message) int {
	if len(messages) == 0 {
		return 0
	}
	tokens := c.Overhead + c.PerMessage*float64(len(messages)-1)
	for _, m := range messages {
		tokens += c.tokensIn(len(m.Content))
	}
	return max(1, int(math.Round(tokens)))
}

func (c Calibration) perWord() float64 {
	if c.TokensPerWord > 0 {
		return c.TokensPerWord
	}
	return 1
}

// tokensIn estimates the tokens in a text of the given size.
func (c Calibration) tokensIn(bytes int) float64 {
	return float64(bytes+1) / wordBytes * c.perWord()
}

// words returns the number of words that comes closest to the given tokens.
func (c Calibration) words(tokens float64) int {
	return max(0, int(math.Round(tokens/c.perWord())))
}

// promptWords returns the number of words in a prompt of one message.
func (c Calibration) promptWords(tokens int) int {
	return max(1, c.words(float64(tokens)-c.Overhead))
}
