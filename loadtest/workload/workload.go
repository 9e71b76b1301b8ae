// Package workload makes the requests of a load test: synthetic prompts, with or
// without shared prefixes and further turns, prompts from a file, or a trace.
//
// Every text follows from the seed, the salt and the session's number, so shards
// agree without talking and nothing is remembered from one session to the next.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/trace"
)

// A Request is one call to the server. Its slices must not be changed.
type Request struct {
	Messages []openai.Message
	// Fields are those that a prompt file gives this request, such as tools.
	Fields openai.Fields
	// InputTokens is the length asked for, template included, or 0 if unknown.
	InputTokens  int
	OutputTokens int
	// Turn counts the earlier requests of the conversation.
	Turn int
	// Blocks identifies the prompt's blocks of [Workload.BlockTokens], of which the
	// last may be partial. Within one Source, leading ids are equal where prefixes
	// are. It is nil if no reuse is planned, as for a prompt file.
	Blocks []int64
}

// A Session is one request, or the turns of a conversation. Sessions are
// independent: each may be used from a goroutine of its own.
type Session interface {
	// ID names the conversation among all shards. A trace gives each request as a
	// Session, unless it repeats a reply, and those of one conversation have the same ID.
	ID() string
	// At returns the time from the start of a trace, and otherwise 0.
	At() time.Duration
	// Pause returns the think time before a turn, counted from 0. That before the
	// first applies where the session follows another on one stream.
	Pause(turn int) time.Duration
	// Next returns the next request, given the reply to the last one, or false at
	// the end. An empty reply is replaced with text of the length asked for.
	Next(reply string) (Request, bool)
	// NeedsReply reports whether a later turn will repeat a reply. It does not
	// change over the session's life.
	NeedsReply() bool
}

// A Source gives one shard's sessions in order. It is not safe for concurrent use.
type Source interface {
	// Next returns false at the end of a trace. It builds no text.
	Next() (Session, bool)
}

// Options choose a workload. For Prefixes, Turns, BatchSize and Shards, 0 means 1.
type Options struct {
	// InputTokens is the length of a synthetic first turn. OutputTokens is that of
	// a reply, unless a file gives it.
	InputTokens, OutputTokens int
	// With a least length above 0, each conversation draws its own from that up to the one above.
	LeastInputTokens, LeastOutputTokens int
	// The distributions say how it is drawn.
	InputDistribution, OutputDistribution Distribution
	// OutputIsStated makes OutputTokens hold where a file gives a length too.
	OutputIsStated bool
	// API is the one that a prompt file is written for if empty, or else chat.
	API openai.API
	// BatchSize is the number of inputs or documents in a synthetic request to a pooling API.
	BatchSize int
	ThinkTime ThinkTime
	// PromptColumn, unless empty, names where a prompt file has its prompts.
	PromptColumn string
	// SharedPrefix is the share of a synthetic first turn, from 0 to 1, that is one
	// of Prefixes common beginnings.
	SharedPrefix float64
	Prefixes     int
	// Turns is the length of a synthetic conversation, and the limit on one from
	// a ShareGPT file.
	Turns                 int
	PromptFile, TraceFile string
	// TraceSpeed divides the pauses within a recorded conversation. At 0 there are none.
	TraceSpeed float64
	Seed       uint64
	// Shard counts from 0.
	Shard, Shards int
}

func (o Options) check() error {
	synthetic := o.PromptFile == "" && o.TraceFile == ""
	switch {
	case o.PromptFile != "" && o.TraceFile != "":
		return errors.New("give a prompt file or a trace, not both")
	case o.Shard < 0 || o.Shard >= o.Shards:
		return fmt.Errorf("there is no shard %d of %d; shards count from 0", o.Shard, o.Shards)
	case !(o.SharedPrefix >= 0 && o.SharedPrefix <= 1):
		return fmt.Errorf("the shared prefix is %v; give a share from 0 to 1", o.SharedPrefix)
	case o.Prefixes < 1 || o.Turns < 1:
		return fmt.Errorf("prefixes are %d and turns %d; each must be at least 1", o.Prefixes, o.Turns)
	case o.PromptColumn != "" && o.PromptFile == "":
		return errors.New("a prompt column needs a prompt file")
	case o.ThinkTime.Most > 0 && o.TraceFile != "":
		return errors.New("a trace brings its own times; leave out the think time")
	case o.BatchSize < 1 || o.BatchSize > MaxBatchSize:
		return fmt.Errorf("the batch size is %d; give 1 to %d", o.BatchSize, MaxBatchSize)
	case o.BatchSize > 1 && (!synthetic || !o.API.IsPooling()):
		return errors.New("a batch size is for synthetic requests to the embeddings or rerank API")
	case o.BatchSize > 1 && o.InputTokens > trace.MaxTokens/o.BatchSize:
		return fmt.Errorf("a batch could have over %d tokens; give fewer or shorter inputs", trace.MaxTokens)
	case o.API.IsPooling() && (o.Turns > 1 || o.SharedPrefix > 0 || o.TraceFile != ""):
		return fmt.Errorf("the %s API takes lengths or a prompt file, and no turns, shared prefix or trace", o.API)
	case o.SharedPrefix > 0 && !synthetic:
		return errors.New("a shared prefix is for synthetic prompts; a file brings its own prefixes")
	case o.Turns > 1 && o.TraceFile != "":
		return errors.New("a trace brings its own turns; leave out the number of turns")
	case synthetic && (o.InputTokens < 1 || o.InputTokens > trace.MaxTokens):
		return fmt.Errorf("input tokens are %d; give 1 to %d", o.InputTokens, trace.MaxTokens)
	case (o.TraceFile == "" || o.OutputIsStated) && (o.OutputTokens < 1 || o.OutputTokens > trace.MaxTokens):
		return fmt.Errorf("output tokens are %d; give 1 to %d", o.OutputTokens, trace.MaxTokens)
	case synthetic && o.Turns-1 > (trace.MaxTokens-o.InputTokens)/(o.InputTokens+o.OutputTokens):
		return fmt.Errorf("%d turns could make a prompt of over %d tokens; give fewer or shorter turns", o.Turns, trace.MaxTokens)
	}
	return nil
}

// A Workload is a plan from which any number of runs can start.
type Workload struct {
	options Options
	prompts []prompt     // From a prompt file.
	trace   *trace.Trace // With this shard's requests only.
	// chains has the rows of each of the trace's sessions.
	chains  [][]*trace.Request
	skipped int

	models, unsentColumns []string
}

// Open checks the options and reads the file that they name, if any.
func Open(o Options) (*Workload, error) {
	o.Prefixes, o.Turns, o.Shards = cmp.Or(o.Prefixes, 1), cmp.Or(o.Turns, 1), cmp.Or(o.Shards, 1)
	o.BatchSize = cmp.Or(o.BatchSize, 1)
	err := o.check()
	w := &Workload{options: o}
	switch {
	case err != nil:
	case o.PromptFile != "":
		err = w.openPrompts()
	case o.TraceFile != "":
		err = w.openTrace()
	}
	if err != nil {
		return nil, err
	}
	return w, nil
}

// Kind returns "synthetic", "shared-prefix", "multi-turn", "prompt-file" or "trace".
func (w *Workload) Kind() string {
	switch {
	case w.trace != nil:
		return "trace"
	case w.prompts != nil:
		return "prompt-file"
	case w.options.Turns > 1:
		return "multi-turn"
	case w.options.SharedPrefix > 0:
		return "shared-prefix"
	}
	return "synthetic"
}

// BlockTokens returns the size of the blocks in [Request.Blocks]. It is never 0.
func (w *Workload) BlockTokens() int {
	if w.trace != nil {
		return cmp.Or(w.trace.BlockTokens, blockTokens)
	}
	return blockTokens
}

// Len returns the number of this shard's sessions, or 0 if they never end. A
// prompt file wraps around, so only a trace ends.
func (w *Workload) Len() int {
	if w.trace != nil {
		return len(w.chains)
	}
	return 0
}

// Skipped returns the number of rows in the whole file that are not sent: a
// trace's failures, and ShareGPT conversations in which the user says nothing.
func (w *Workload) Skipped() int { return w.skipped }

// API returns the API that the requests are for.
func (w *Workload) API() openai.API { return cmp.Or(w.options.API, openai.Chat) }

// Models returns the models and adapters that a prompt file's entries name.
func (w *Workload) Models() []string { return w.models }

// HasField reports whether any entry of a prompt file sends a field of that name.
func (w *Workload) HasField(name string) bool {
	return slices.ContainsFunc(w.prompts, func(p prompt) bool { return p.fields[name] != nil })
}

// UnsentColumns returns those of a data set that are no part of a request.
func (w *Workload) UnsentColumns() []string { return w.unsentColumns }

// Start returns the sessions from the first on. The same salt gives the same
// prompts. Under different salts, prompts differ from their first words.
func (w *Workload) Start(c Calibration, salt uint64) Source {
	return &source{Workload: w, calibration: c, root: key(0).sub(w.options.Seed).sub(salt)}
}

type source struct {
	*Workload
	calibration Calibration
	root        key
	given       int
}

func (s *source) Next() (Session, bool) {
	i := s.given
	s.given++
	// Shards deal out the numbers of one endless sequence.
	number := i*s.options.Shards + s.options.Shard
	switch {
	case s.prompts != nil:
		return &fileSession{source: s, number: number}, true
	case s.options.API.IsPooling():
		return &poolingSession{source: s, number: number}, true
	case s.trace == nil:
		return &syntheticSession{source: s, number: number}, true
	case i < len(s.chains):
		return &traceSession{conversation{source: s, number: s.chains[i][0].Session}, s.chains[i]}, true
	}
	return nil, false
}
