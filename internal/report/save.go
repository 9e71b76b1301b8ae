package report

import (
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gpubooster/internal/files"
)

// The ways in which our files start.
var (
	ownHTML  = regexp.MustCompile(`^<!doctype html>\n<html lang="en">\n(<meta [^\n]*>\n){2}<meta http-equiv="Content-Security-Policy" content="default-src 'none';`)
	ownJSON  = regexp.MustCompile(`^\{"schema":\d+,`)
	ownChart = files.Prefix(`<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" viewBox=`)
)

// ownMarkdown matches the title of d, with any remark in brackets, above a headline.
func ownMarkdown(d Document) *regexp.Regexp {
	title, _, _ := strings.Cut(d.Title, " (")
	return regexp.MustCompile(`^# ` + regexp.QuoteMeta(escapeMarkdown(title)) + `( \(.*\))?\n\n\*\*.*\*\*\n\n`)
}

// Save writes s into dir as name.html, name.md and name.json, with any further
// outputs, and returns their paths. The Markdown's charts go into the folder name_charts.
func Save(dir, name string, s Subject, further ...files.Output) ([]string, error) {
	d, base := s.Document(), filepath.Join(dir, name)
	charts := chartFolder{path: base + "_charts"}
	paths, err := files.Save(append([]files.Output{
		{Path: base + ".html", Recognize: ownHTML.Match, Write: func(w io.Writer) error { return WriteHTML(w, d) }},
		{Path: base + ".md", Recognize: ownMarkdown(d).Match, Write: func(w io.Writer) error { return writeMarkdown(w, d, charts.save) }},
		{Path: base + ".json", Recognize: ownJSON.Match, Write: func(w io.Writer) error { return Write(w, FormatJSON, s) }},
	}, further...)...)
	if err != nil {
		return nil, err
	}
	return paths, charts.removeOthers()
}

// A chartFolder holds the images of one Markdown file.
type chartFolder struct {
	path  string
	saved []string
}

// save returns the image's address, relative to the Markdown file.
func (f *chartFolder) save(c Chart) (string, error) {
	title, _ := c.caption()
	name := fmt.Sprintf("chart-%02d-%.60s.svg", len(f.saved)+1, slug(title))
	f.saved = append(f.saved, name)
	_, err := files.Save(files.Output{Path: filepath.Join(f.path, name), Recognize: ownChart, Write: func(w io.Writer) error { return writeImage(w, c) }})
	return url.PathEscape(filepath.Base(f.path)) + "/" + name, err
}

// slug joins a title's words of ASCII letters and digits with hyphens.
func slug(title string) string {
	isSeparator := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(title), isSeparator), "-")
}

// removeOthers removes the charts of an earlier report, which would pass for this one's.
func (f *chartFolder) removeOthers() error {
	names, err := fs.Glob(os.DirFS(f.path), "chart-[0-9][0-9]*.svg")
	for _, name := range names {
		if err != nil || slices.Contains(f.saved, name) {
			continue
		}
		path := filepath.Join(f.path, name)
		if head, _ := files.Head(path, 1<<10); ownChart(head) {
			err = os.Remove(path)
		}
	}
	return err
}
