package report

import (
	"encoding/json"
	"fmt"
	"io"
)

// Format is a way to write a report. Its values are those of --format.
type Format string

// The formats.
const (
	FormatText     Format = "text"
	FormatJSON     Format = "json"
	FormatMarkdown Format = "markdown"
	FormatHTML     Format = "html"
	FormatSlack    Format = "slack"
)

// A Subject is what a command reports. Programs get its own JSON form, and
// people its document.
type Subject interface{ Document() Document }

// Document makes a document a Subject, for the formats that people read.
func (d Document) Document() Document { return d }

// Write writes s in one format.
func Write(w io.Writer, format Format, s Subject) error {
	switch format {
	case FormatText:
		return WriteText(w, s.Document())
	case FormatMarkdown:
		return WriteMarkdown(w, s.Document())
	case FormatHTML:
		return WriteHTML(w, s.Document())
	case FormatSlack:
		return writeSlack(w, s.Document())
	case FormatJSON:
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(s)
	default:
		return fmt.Errorf("unknown format %q; use text, json, markdown, html or slack", format)
	}
}
