package analyzer

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"

	"gpubooster/internal/files"
	"gpubooster/internal/report"
)

// Format is a way to write a result.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	Markdown Format = "markdown"
)

// Write writes r in one format.
func (r *Result) Write(w io.Writer, format Format) error {
	switch format {
	case Text:
		return report.WriteText(w, r.Document())
	case Markdown:
		return report.WriteMarkdown(w, r.Document())
	case JSON:
		encoder := json.NewEncoder(w)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	default:
		return fmt.Errorf("unknown format %q", format)
	}
}

// Save writes the report's files into dir and returns their paths.
func (r *Result) Save(dir string) ([]string, error) {
	var paths []string
	for _, file := range []struct {
		name   string
		format Format
	}{{"performance_report.json", JSON}, {"performance_report.md", Markdown}} {
		path := filepath.Join(dir, file.name)
		if err := files.Replace(path, func(w io.Writer) error { return r.Write(w, file.format) }); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
