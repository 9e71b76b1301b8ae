package report

import (
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpubooster/internal/files"
)

// Save writes s into dir as name.html, name.md and name.json, and returns those
// paths. The Markdown's charts go into the folder name_charts.
func Save(dir, name string, s Subject) ([]string, error) {
	d, base := s.Document(), filepath.Join(dir, name)
	charts := chartFolder{path: base + "_charts"}
	var paths []string
	for _, file := range []struct {
		extension string
		write     func(io.Writer) error
	}{
		{".html", func(w io.Writer) error { return WriteHTML(w, d) }},
		{".md", func(w io.Writer) error { return writeMarkdown(w, d, charts.save) }},
		{".json", func(w io.Writer) error { return Write(w, FormatJSON, s) }},
	} {
		if err := files.Replace(base+file.extension, file.write); err != nil {
			return nil, err
		}
		paths = append(paths, base+file.extension)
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
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	name := fmt.Sprintf("chart-%02d-%.60s.svg", len(f.saved)+1, strings.Join(words, "-"))
	f.saved = append(f.saved, name)
	return url.PathEscape(filepath.Base(f.path)) + "/" + name, files.Replace(filepath.Join(f.path, name), func(w io.Writer) error { return writeImage(w, c) })
}

// removeOthers removes the charts of an earlier report, which would pass for this one's.
func (f *chartFolder) removeOthers() error {
	names, err := fs.Glob(os.DirFS(f.path), "chart-[0-9][0-9]*.svg")
	for _, name := range names {
		if err == nil && !slices.Contains(f.saved, name) {
			err = os.Remove(filepath.Join(f.path, name))
		}
	}
	return err
}
