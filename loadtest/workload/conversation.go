package workload

import (
	"strconv"
	"time"

	"gpubooster/internal/openai"
)

func user(content string) openai.Message { return openai.Message{Role: "user", Content: content} }

func assistant(content string) openai.Message {
	return openai.Message{Role: "assistant", Content: content}
}

// A conversation is what synthetic sessions and those from a prompt file share.
type conversation struct {
	source *source
	number int
	turn   int // Requests made so far.
	last   Request
}

func (c *conversation) ID() string { return strconv.Itoa(c.number) }

func (*conversation) At() time.Duration { return 0 }

func (c *conversation) Pause(turn int) time.Duration {
	return c.source.options.ThinkTime.draw(c.choice(thinkTime).sub(uint64(turn)))
}

// The choices that a conversation makes at random.
const (
	promptLength = iota
	replyLength
	thinkTime
)

func (c *conversation) choice(which uint64) key { return c.key().sub(choiceBranch).sub(which) }

func (c *conversation) key() key { return c.source.root.at(ownBranch, c.number) }

// followUp returns the last request's messages with the reply and a new question.
func (c *conversation) followUp(reply, question string) []openai.Message {
	if reply == "" {
		reply = c.key().at(replyBranch, c.turn).text(max(1, c.source.calibration.words(float64(c.last.OutputTokens))))
	}
	return append(c.last.Messages, assistant(reply), user(question))
}

// send makes r the next turn.
func (c *conversation) send(r Request) (Request, bool) {
	r.Turn = c.turn
	c.turn++
	c.last = r
	return r, true
}
