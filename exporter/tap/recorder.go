package tap

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gpubooster/internal/jsonscan"
	"gpubooster/internal/openai"
	"gpubooster/internal/promptblock"
)

// RecordOptions configure a Recorder.
type RecordOptions struct {
	// Path is the trace, which is added to if it exists.
	Path string
	// MaxBytes is the size of the file at which recording ends.
	MaxBytes    int64
	BlockTokens int
	Logger      *slog.Logger
}

// A Recorder writes a line in Mooncake's form for each generation: its time, its lengths and keyed hashes
// of its prompt's blocks. It does so after the reply, on a goroutine of its own, and leaves a request
// out sooner than have it wait.
type Recorder struct {
	opts        RecordOptions
	queue       chan served
	stop, ended chan struct{}
	held        atomic.Int64
	leftOut     atomic.Int64
	isFull      atomic.Bool

	// The rest belongs to the goroutine.
	file    *os.File
	size    int64
	written int
	namer   *promptblock.Namer
	// These sum the prompts that the engine counted.
	countedBytes, countedTokens float64
}

// A served request waits to be written.
type served struct {
	body         *capture
	began, ended time.Time
	usage        *openai.Usage
	chunks       int
	// reply is the answer, if isRepeatable says that a later prompt could repeat all that was generated.
	reply        string
	isRepeatable bool
}

// A traceLine has times in milliseconds. The first four fields are in the order that ownLine expects.
type traceLine struct {
	Timestamp    int64   `json:"timestamp"`
	InputLength  int     `json:"input_length"`
	OutputLength int     `json:"output_length"`
	BlockTokens  int     `json:"block_tokens"`
	Duration     int64   `json:"duration"`
	Estimated    bool    `json:"estimated,omitempty"`
	ReplyID      int64   `json:"reply_id,omitempty"`
	Continues    int64   `json:"continues,omitempty"`
	HashIDs      []int64 `json:"hash_ids"`
}

var ownLine = regexp.MustCompile(`^\{"timestamp":\d+,"input_length":\d+,"output_length":\d+,"block_tokens":(\d+),`)

const (
	queueLength = 4096
	// mostTokens is the longest prompt or reply that a trace may have.
	mostTokens = 1 << 24
)

// NewRecorder opens the trace. It refuses a file that is not one of its own with the same size of block.
func NewRecorder(opts RecordOptions) (*Recorder, error) {
	file, err := os.OpenFile(opts.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	r := &Recorder{
		opts: opts, file: file, namer: promptblock.NewNamer(opts.BlockTokens),
		queue: make(chan served, queueLength), stop: make(chan struct{}), ended: make(chan struct{}),
	}
	if err := r.resume(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", opts.Path, err), file.Close())
	}
	go r.run()
	return r, nil
}

// resume checks what the file holds, and drops a last line that a crash cut short.
func (r *Recorder) resume() error {
	info, err := r.file.Stat()
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return errors.New("expected a regular file")
	case info.Size() == 0:
		return nil
	}
	part := make([]byte, 4096)
	n, err := r.file.ReadAt(part, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if own := ownLine.FindSubmatch(part[:n]); own == nil {
		return errors.New("it is not a trace that a tap wrote; name a new file")
	} else if string(own[1]) != strconv.Itoa(r.opts.BlockTokens) {
		return fmt.Errorf("its blocks have %s tokens, not %d; name a new file", own[1], r.opts.BlockTokens)
	}
	for end := info.Size(); end > 0 && r.size == 0; end -= int64(len(part)) {
		part = part[:min(end, int64(len(part)))]
		start := end - int64(len(part))
		if _, err := r.file.ReadAt(part, start); err != nil {
			return err
		}
		if i := bytes.LastIndexByte(part, '\n'); i >= 0 {
			r.size = start + int64(i) + 1
		}
	}
	return r.file.Truncate(r.size)
}

// Close writes the requests that wait, and closes the file.
func (r *Recorder) Close() error {
	close(r.stop)
	<-r.ended
	r.opts.Logger.Info("Closed the trace", "file", r.opts.Path, "requests", r.written, "left_out", r.leftOut.Load())
	return r.file.Close()
}

// capture returns the place for a request's body, or nil if nothing is being recorded. r may be nil.
func (r *Recorder) capture() *capture {
	if r == nil || r.isFull.Load() {
		return nil
	}
	return &capture{held: &r.held}
}

// add never waits.
func (r *Recorder) add(s served) {
	select {
	case r.queue <- s:
	default:
		s.body.release()
		r.leftOut.Add(1)
	}
}

func (r *Recorder) run() {
	defer close(r.ended)
	hasWarned := false
	for {
		select {
		case s := <-r.queue:
			r.record(s)
		case <-r.stop:
			for range len(r.queue) {
				r.record(<-r.queue)
			}
			return
		}
		if !hasWarned && r.leftOut.Load() > 0 {
			hasWarned = true
			r.opts.Logger.Warn("The trace leaves out requests that came too fast, were too large, or were not plain JSON", "file", r.opts.Path)
		}
	}
}

func (r *Recorder) record(s served) {
	body := bytes.Join(s.body.release(), nil)
	if r.isFull.Load() {
		return
	}
	if !jsonscan.ValidBytes(body) {
		r.leftOut.Add(1)
		return
	}
	line, _ := json.Marshal(r.describe(s, readPrompt(jsonscan.Borrow(body)))) // It has only numbers.
	if err := r.write(append(line, '\n')); err != nil {
		r.isFull.Store(true)
		r.opts.Logger.Warn("Recording has ended", "file", r.opts.Path, "requests", r.written, "reason", err)
	}
}

func (r *Recorder) write(line []byte) error {
	if r.size+int64(len(line)) > r.opts.MaxBytes {
		return errors.New("the trace has reached its size limit")
	}
	if _, err := r.file.Write(line); err != nil {
		return errors.Join(err, r.file.Truncate(r.size))
	}
	r.size += int64(len(line))
	r.written++
	return nil
}

func (r *Recorder) describe(s served, p *prompt) traceLine {
	l := traceLine{Timestamp: s.began.UnixMilli(), Duration: s.ended.Sub(s.began).Milliseconds(), BlockTokens: r.opts.BlockTokens}
	if u := s.usage; u != nil && u.Prompt > 0 {
		l.InputLength, l.OutputLength = u.Prompt, max(u.Completion, 0)
		r.countedBytes, r.countedTokens = r.countedBytes+float64(len(p.text)), r.countedTokens+float64(u.Prompt)
	} else {
		l.InputLength, l.OutputLength, l.Estimated = r.estimateTokens(len(p.text)), s.chunks, true
	}
	l.InputLength, l.OutputLength = min(l.InputLength, mostTokens), min(l.OutputLength, mostTokens)
	l.HashIDs = r.namer.Blocks(p.scope, p.text, l.InputLength)
	// A conversation up to a reply has the same name, whether the engine gave that reply or a client repeats it.
	if p.isChat && s.isRepeatable {
		l.ReplyID = r.namer.Name(p.scope, p.text, []byte(strings.TrimSpace(s.reply)))
	}
	if p.lastReplyAt > 0 {
		l.Continues = r.namer.Name(p.scope, p.text[:p.lastReplyAt], []byte(strings.TrimSpace(p.lastReply)))
	}
	return l
}

// estimateTokens goes by the prompts that the engine has counted, if there are any.
func (r *Recorder) estimateTokens(textBytes int) int {
	if r.countedBytes == 0 {
		return textBytes/promptblock.BytesPerToken + 1
	}
	return int(float64(textBytes)*r.countedTokens/r.countedBytes) + 1
}
