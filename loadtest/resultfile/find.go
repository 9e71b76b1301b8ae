package resultfile

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpubooster/loadtest/result"
	"gpubooster/loadtest/textfile"
)

// A source is a file to read.
type source struct {
	path string
	// named is false for one that was only found in a folder.
	named bool
	// arguments are the indexes of the paths that led to it.
	arguments []int
}

// find lists each file once, in the order of the paths.
func find(paths []string) ([]*source, error) {
	if len(paths) == 0 {
		return nil, errors.New("name a result file, or a folder that holds some")
	}
	var sources []*source
	byPath := map[string]*source{}
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		files := []string{path}
		if info.IsDir() {
			if files, err = search(path); err != nil {
				return nil, err
			}
		}
		for _, file := range files {
			file = principal(file, !info.IsDir() && len(paths) == 1)
			s := byPath[absolute(file)]
			if s == nil {
				s = &source{path: file}
				sources, byPath[absolute(file)] = append(sources, s), s
			}
			s.named, s.arguments = s.named || !info.IsDir(), append(s.arguments, i)
		}
	}
	return sources, nil
}

var digits = regexp.MustCompile(`\d+`)

// search lists the files under dir that may be results, with c8 before c16.
func search(dir string) ([]string, error) {
	var files []string
	order := map[string]string{}
	err := filepath.WalkDir(dir+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := strings.ToLower(entry.Name())
		hidden := strings.HasPrefix(name, ".") && filepath.Clean(path) != filepath.Clean(dir)
		switch {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
		case slices.Contains([]string{"inputs.json", "breakdown.json", "worker_state.json", result.WindowFile, evalScopeArguments}, name): // No results, and some are huge.
		case restatesStages(path):
		case filepath.Ext(name) == ".json" || name == result.RecordsFile || name == aiperfRecords:
			files = append(files, path)
			order[path] = digits.ReplaceAllStringFunc(path, func(n string) string { return strings.Repeat("0", max(20-len(n), 0)) + n })
		}
		return nil
	})
	slices.SortStableFunc(files, func(a, b string) int { return strings.Compare(order[a], order[b]) })
	return withoutRepeatedPhases(files), err
}

// principal returns the summary that a file belongs to, or else the file. Records
// that the user named alone stand for themselves.
func principal(path string, alone bool) string {
	dir, name := filepath.Split(path)
	var summary string
	switch {
	case name == evalScopePercentiles || name == evalScopeArguments:
		summary = filepath.Join(dir, evalScopeSummary)
	case name == aiperfRecords && !alone:
		summary = filepath.Join(dir, aiperfSummary)
	case name == result.RecordsFile && !alone || name == result.WindowFile:
		// Another replayer's records may lie beside a summary of its own.
		if f, err := open(filepath.Join(dir, result.SummaryFile)); err == nil && slices.ContainsFunc(f.objects, isSummary) {
			return f.path
		}
	}
	if _, err := os.Stat(summary); err != nil {
		return path
	}
	return summary
}

// recordsReader returns the function that sums a file with a line for each
// request, or nil for any other file. A pipe, which can be read only once, is
// taken for a summary.
func recordsReader(path string) (func(string) (*result.Run, error), error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, err
	}
	head, err := textfile.Read(path, func(r *bufio.Reader) (string, error) {
		head, _ := r.Peek(r.Size()) // An error recurs when the file is read.
		return strings.ToLower(string(head)), nil
	})
	switch name := filepath.Base(path); {
	case err != nil:
		return nil, err
	case name == result.RecordsFile || strings.Contains(head, `"t_dispatch_unix"`) && strings.HasPrefix(strings.TrimSpace(head), "{") && filepath.Ext(name) != ".json":
		return readRecords, nil
	case name == aiperfRecords || strings.Contains(head, `"request_start_ns"`) && filepath.Ext(name) != ".json":
		return readAIPerfRecords, nil
	default:
		return nil, nil
	}
}

// absolute returns the one name of a file, as far as that can be found.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
