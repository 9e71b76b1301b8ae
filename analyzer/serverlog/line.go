package serverlog

import (
	"bytes"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// A line is one record of vLLM or of its web server. Its slices hold until the next is parsed.
type line struct {
	// origin is the pod, container or host that a prefix names.
	origin []byte
	// stamp is the time that a prefix gives, with its year and zone.
	stamp instant
	// date is vLLM's own. The web server's lines have none.
	date date
	// apiServer numbers the process that wrote it, where there are several.
	apiServer int
	isError   bool
	message   []byte
}

// A lineParser keeps its buffers from line to line.
type lineParser struct{ unwrapped, plain []byte }

// parse reads a line such as
//
//	[pod/a/vllm] 2027-01-04T20:33:24Z (APIServer pid=7) INFO 01-04 20:33:24 [loggers.py:347] Engine 000: …
//
// It finds the level first, so a prefix that it does not know does no harm.
func (p *lineParser) parse(text []byte) (l line, ok bool) {
	if bytes.HasPrefix(text, []byte(`{"`)) {
		text = p.unwrap(text, &l)
	}
	text = p.withoutColours(text)
	at, level := findLevel(text)
	if at < 0 {
		return l, false
	}
	prefix, rest := text[:at], text[at+len(level):]
	if message, isWebServer := bytes.CutPrefix(rest, []byte(":")); isWebServer {
		l.message = bytes.TrimSpace(message)
	} else if l.date, ok = parseDate(bytes.TrimLeft(rest, " ")); ok {
		_, message, _ = bytes.Cut(rest, []byte("] "))
		l.message = bytes.TrimRight(message, "\r\n ")
	} else {
		return l, false
	}
	l.isError = level[0] == 'E'
	l.readPrefix(prefix)
	return l, true
}

var levels = [][]byte{[]byte("INFO"), []byte("ERROR"), []byte("WARNING"), []byte("DEBUG")}

// findLevel returns the first name of a level in text. A later one is part of the message.
func findLevel(text []byte) (at int, level []byte) {
	at = -1
	for _, name := range levels {
		if i := bytes.Index(text, name); i >= 0 {
			at, level, text = i, name, text[:i]
		}
	}
	return at, level
}

// unwrap returns the line inside a record of Docker's json-file driver.
func (p *lineParser) unwrap(record []byte, l *line) []byte {
	p.unwrapped = p.unwrapped[:0]
	gjson.ParseBytes(record).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "log":
			p.unwrapped = append(p.unwrapped, value.Str...)
		case "time":
			l.stamp = parseStamp([]byte(value.Str))
		}
		return true
	})
	return p.unwrapped
}

func (p *lineParser) withoutColours(text []byte) []byte {
	const escape = 0x1b
	i := bytes.IndexByte(text, escape)
	if i < 0 {
		return text
	}
	p.plain = p.plain[:0]
	for ; i >= 0; i = bytes.IndexByte(text, escape) {
		p.plain, text = append(p.plain, text[:i]...), text[i+1:]
		// A sequence ends with its first letter.
		end := slices.IndexFunc(text, isLetter)
		text = text[end+1:]
	}
	p.plain = append(p.plain, text...)
	return p.plain
}

func isLetter(c byte) bool { return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' }

// readPrefix takes the origin, the time and the process from what stands before the level.
func (l *line) readPrefix(prefix []byte) {
	var before []byte
	for i := 0; len(prefix) > 0; i++ {
		var word []byte
		word, prefix, _ = bytes.Cut(bytes.TrimLeft(prefix, " "), []byte(" "))
		switch {
		case bytes.HasPrefix(word, []byte("(")): // vLLM's own prefix is the last.
			if number, isOneOfSeveral := bytes.CutPrefix(word, []byte("(ApiServer_")); isOneOfSeveral {
				n, _ := leadingNumber(number)
				l.apiServer = int(n)
			}
			return
		case bytes.HasPrefix(word, []byte("[pod/")): // kubectl logs --prefix: [pod/NAME/CONTAINER]
			l.origin, _, _ = bytes.Cut(word[len("[pod/"):], []byte("/"))
		case i == 1 && string(word) == "|": // docker compose: NAME |
			l.origin = before
		case bytes.HasSuffix(word, []byte("]:")) && word[0] != '[' && i > 1: // journald: TIME HOST UNIT[PID]:
			l.origin = before
		case l.stamp == 0:
			l.stamp = parseStamp(word)
		}
		before = word
	}
}

// parseStamp reads RFC 3339, and journald's form of it with no colon in the zone. It returns 0 for other words.
func parseStamp(word []byte) instant {
	if len(word) < len("2006-01-02T15:04:05Z") || word[10] != 'T' {
		return 0
	}
	var t time.Time
	err := t.UnmarshalText(word)
	if err != nil {
		t, err = time.Parse("2006-01-02T15:04:05Z0700", string(word))
	}
	if err != nil || t.Unix() <= 0 {
		return 0
	}
	return instantOf(t)
}
