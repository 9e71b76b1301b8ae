// Package enginelog passes an engine's log on, and reads from it how far a start
// has come and why the engine failed.
package enginelog

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	maxLineBytes  = 64 << 10 // A longer line is passed on in parts.
	maxQuoteBytes = 2000
	// minSecretBytes spares ordinary words from being masked as a placeholder key.
	minSecretBytes = 8
	// cascade is for how long errors count as following from a first one.
	cascade = time.Minute
)

var (
	// Pydantic, which checks vLLM's settings, puts an error's text on a line of its own.
	exception = regexp.MustCompile(`\w(Error|Exception): | Value error, `)
	colour    = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)
)

// A Reader watches the output of one start. It is safe for concurrent use.
type Reader struct {
	// secrets has the longest first, since one may be a part of another.
	secrets       [][]byte
	longestSecret int

	mu    sync.Mutex
	phase int
	// signs holds the last line with each sign.
	signs           [len(signs)]quote
	exception, last quote
}

type quote struct {
	line []byte
	at   time.Time
}

func (q *quote) set(line []byte) {
	q.line, q.at = append(q.line[:0], line[:min(len(line), maxQuoteBytes)]...), time.Now()
}

func (q *quote) isSince(t time.Time) bool { return len(q.line) > 0 && !q.at.Before(t) }

func (q *quote) String() string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, colour.ReplaceAllString(string(q.line), "")))
}

// NewReader returns a reader that masks secrets wherever the log shows them.
func NewReader(secrets ...string) *Reader {
	r := &Reader{}
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			r.secrets, r.longestSecret = append(r.secrets, []byte(secret)), max(r.longestSecret, len(secret))
		}
	}
	slices.SortFunc(r.secrets, func(a, b []byte) int { return len(b) - len(a) })
	return r
}

// Tee returns a writer for one stream of a process, which passes it on to w line by line.
func (r *Reader) Tee(w io.Writer) io.WriteCloser { return &stream{reader: r, to: w} }

type stream struct {
	reader *Reader
	to     io.Writer
	rest   []byte
}

func (s *stream) Write(p []byte) (int, error) {
	s.rest = append(s.rest, p...)
	whole := bytes.LastIndexAny(s.rest, "\r\n") + 1 // Progress bars end their lines with CR.
	if len(s.rest)-whole > maxLineBytes {
		// The end of a long line stays behind, as it may be the start of a secret.
		s.rest = s.reader.mask(s.rest)
		whole = max(0, len(s.rest)-s.reader.longestSecret)
	}
	return len(p), s.flush(whole)
}

func (s *stream) Close() error { return s.flush(len(s.rest)) }

func (s *stream) flush(n int) error {
	if n == 0 {
		return nil
	}
	text := s.reader.mask(s.rest[:n])
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		s.reader.read(line)
	}
	_, err := s.to.Write(text)
	s.rest = append(s.rest[:0], s.rest[n:]...)
	return err
}

func (r *Reader) mask(text []byte) []byte {
	for _, secret := range r.secrets {
		if bytes.Contains(text, secret) {
			text = bytes.ReplaceAll(text, secret, []byte("***"))
		}
	}
	return text
}

func (r *Reader) read(line []byte) {
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last.set(line)
	for i := r.phase + 1; i < len(phases); i++ {
		if slices.ContainsFunc(phases[i].texts, has) {
			r.phase = i
		}
	}
	for i, s := range signs {
		if slices.ContainsFunc(s.texts, has) {
			r.signs[i].set(line)
		}
	}
	raised := (has("rror") || has("Exception: ")) && exception.Match(line) && !slices.ContainsFunc(mentions, has)
	if (raised || has(death)) && !r.exception.isSince(time.Now().Add(-cascade)) {
		r.exception.set(line)
	}
}

// Phase names the step that a start has reached.
func (r *Reader) Phase() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return phases[r.phase].name
}

// ForgetPhase takes the phase back to the first.
func (r *Reader) ForgetPhase() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phase = 0
}

// A Diagnosis is the line that best explains a failure. It is empty if nothing was logged.
type Diagnosis struct {
	Line string
	// Fix is empty if the line is not a known one.
	Fix string
	// Incurable says that a start that failed so would fail again.
	Incurable bool
	// Last says that Line is no error, only the last that was logged.
	Last bool
}

// Diagnose looks at the lines since a time. It prefers a known cause, then the
// exception that set off the last run of errors.
func (r *Reader) Diagnose(since time.Time) Diagnosis {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, s := range signs {
		if r.signs[i].isSince(since) {
			return Diagnosis{Line: r.signs[i].String(), Fix: s.fix, Incurable: s.incurable}
		}
	}
	if r.exception.isSince(since) {
		d := Diagnosis{Line: r.exception.String()}
		if strings.Contains(d.Line, death) {
			d.Fix = deathFix
		}
		return d
	}
	return Diagnosis{Line: r.last.String(), Last: len(r.last.line) > 0}
}
