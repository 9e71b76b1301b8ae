// Package serverlog turns the log of a vLLM server into a measurement.
//
// A Reader takes a log line by line. It strips what a container runtime or journald put
// in front, follows each replica through its starts and crashes, and adds the periodic
// lines into short cells of time. The cells widen as they grow many, so memory hardly
// depends on the size of the log.
package serverlog

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// longestLine is the part of a line that is read. The rest is skipped.
	longestLine  = 1 << 20
	mostReplicas = 2000
)

// A Range chooses a part of a log. What is left zero is that of the log.
type Range struct {
	Start, End time.Time
	// Length counts from Start if that is set, and back from the end otherwise.
	Length time.Duration
}

// A Reader collects one or more logs.
type Reader struct {
	part Range
	// yearNear is the time that a log's first date is taken to be nearest to.
	yearNear time.Time
	cells    cellStore
	// replicas are in order of appearance, and current has the last of each name.
	replicas []*replica
	current  map[string]*replica

	lacksZone bool
	// unreadable counts the periodic lines that were cut short or garbled.
	unreadable int
	// cutShort names the compressed logs that end too early.
	cutShort []string
}

// NewReader returns a reader of the given part of logs. vLLM writes no year, so a log is
// taken to begin near that part or, without one, in the year before now.
func NewReader(part Range, now time.Time) *Reader {
	const day = 24 * time.Hour
	r := &Reader{part: part, yearNear: now.Add(day - halfYear), cells: newCellStore(), current: map[string]*replica{}}
	if !part.Start.IsZero() {
		r.yearNear = part.Start
	} else if !part.End.IsZero() {
		r.yearNear = part.End
	}
	return r
}

// Read adds a log, which may be compressed with gzip. Lines whose prefix names no pod,
// container or host count for a replica with the log's name.
func (r *Reader) Read(ctx context.Context, name string, log io.Reader) error {
	lines, err := textOf(log)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	parser, unnamed := lineParser{}, []byte(name)
	for isRestOfLine := false; ctx.Err() == nil; {
		text, readErr := lines.ReadSlice('\n')
		if l, ok := parser.parse(text); ok && !isRestOfLine {
			if len(l.origin) == 0 {
				l.origin = unnamed
			}
			if err := r.take(&l); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		isRestOfLine = errors.Is(readErr, bufio.ErrBufferFull)
		switch {
		case readErr == nil || isRestOfLine:
		case errors.Is(readErr, io.EOF):
			return nil
		case errors.Is(readErr, io.ErrUnexpectedEOF):
			r.cutShort = append(r.cutShort, name)
			return nil
		default:
			return fmt.Errorf("%s: %w", name, readErr)
		}
	}
	return ctx.Err()
}

// textOf undoes gzip, and the UTF-16 that PowerShell's redirection writes.
func textOf(log io.Reader) (*bufio.Reader, error) {
	packed := bufio.NewReaderSize(log, 1<<16)
	log = packed
	// An error of Peek comes again at the first read.
	if magic, _ := packed.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if log, err = gzip.NewReader(packed); err != nil {
			return nil, err
		}
	}
	return bufio.NewReaderSize(transform.NewReader(log, unicode.BOMOverride(transform.Nop)), longestLine), nil
}

// take gives a line its time and hands it to its replica.
func (r *Reader) take(l *line) error {
	rep := r.current[string(l.origin)]
	if rep == nil {
		if len(r.replicas) >= mostReplicas {
			return fmt.Errorf("the log names more than %d pods or hosts; choose fewer", mostReplicas)
		}
		rep = r.newReplica(string(l.origin))
	}
	at := l.stamp
	if at == 0 && l.date.month != 0 {
		at = rep.calendar.timeOf(l.date)
	}
	if text, isStart := bytes.CutPrefix(l.message, []byte("non-default args: ")); isStart && at != 0 {
		if !rep.repeats(at) {
			r.start(rep, at, parseArguments(string(text)))
		}
		return nil
	}
	if !rep.advance(at) {
		return nil
	}
	switch reading, err := parseReading(l.message); {
	case errors.Is(err, errNotPeriodic):
		rep.notice(l)
	case err != nil || at == 0:
		r.unreadable++
	default:
		r.lacksZone = r.lacksZone || l.stamp == 0
		reading.at = at
		rep.addReading(l.apiServer, reading)
	}
	return r.cells.err
}

// start begins a new process. If it serves another model, it is another replica of the same name.
func (r *Reader) start(rep *replica, at instant, args arguments) {
	rep.stop()
	if rep.model != "" && args.model != rep.model {
		before := rep
		rep = r.newReplica(rep.name)
		rep.calendar, rep.release = before.calendar, before.release
	}
	rep.start(at, args)
}

func (r *Reader) newReplica(name string) *replica {
	rep := &replica{name: name, calendar: calendar{near: r.yearNear}, cells: r.cells.newRow(), streams: map[streamKey]*stream{}}
	r.replicas, r.current[name] = append(r.replicas, rep), rep
	return rep
}
