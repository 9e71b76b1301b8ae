package result

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"gpubooster/internal/files"
)

// The files of a run's folder.
const (
	SummaryFile = "summary.json"
	RecordsFile = "metrics.jsonl"
	WindowFile  = "run_window.json"
)

type summary struct {
	Schema int `json:"schema"`
	// Finished is false while the run goes on, and so after a kill.
	Finished bool `json:"finished"`
	*Run
	Histograms map[string]storedSamples `json:"histograms,omitempty"`
}

// A Window is the content of WindowFile. Both ends are inclusive.
type Window struct {
	Start float64 `json:"t_start_unix"`
	End   float64 `json:"t_end_unix"`
}

// A Folder stores one run as it goes.
type Folder struct {
	run     *Run
	records *os.File
	encoder *json.Encoder
}

// Create makes a new folder under parent, with a number after the name if that
// is taken, and sets run.Path. The run's settings are stored at once.
func Create(parent, name string, run *Run) (*Folder, error) {
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return nil, err
	}
	run.Path = filepath.Join(parent, name)
	for n := 2; ; n++ {
		if err := os.Mkdir(run.Path, 0o755); err == nil {
			break
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		run.Path = filepath.Join(parent, fmt.Sprintf("%s-%d", name, n))
	}
	if err := writeJSON(filepath.Join(run.Path, SummaryFile), summary{Schema: Schema, Run: run}); err != nil {
		return nil, err
	}
	records, err := os.Create(filepath.Join(run.Path, RecordsFile))
	return &Folder{run, records, json.NewEncoder(records)}, err
}

// Write appends a record in one write, so that a kill leaves whole lines.
func (f *Folder) Write(r *Record) error { return f.encoder.Encode(r) }

// Close stores the run as it now is.
func (f *Folder) Close() error {
	histograms, err := f.run.store()
	if err := errors.Join(err, f.records.Close()); err != nil {
		return err
	}
	if !f.run.Start.IsZero() {
		if err := writeJSON(filepath.Join(f.run.Path, WindowFile), Window{Unix(f.run.Start), Unix(f.run.End)}); err != nil {
			return err
		}
	}
	return writeJSON(filepath.Join(f.run.Path, SummaryFile), summary{Schema, true, f.run, histograms})
}

func writeJSON[T summary | Window](path string, v T) error {
	return files.Replace(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(v)
	})
}

// Load reads the run in a folder. One that was killed is summed from its records.
func Load(dir string) (*Run, error) {
	path := filepath.Join(dir, SummaryFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	s := summary{Run: &Run{}}
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if s.Schema != Schema {
		return nil, fmt.Errorf("%s has schema %d, and this release reads %d", path, s.Schema, Schema)
	}
	if s.Path = dir; s.Finished {
		if err := s.restore(s.Histograms); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return s.Run, nil
	}
	var fold Fold
	if err := ReadRecords(filepath.Join(dir, RecordsFile), func(r *Record) { fold.Add(r, nil) }); err != nil {
		return nil, err
	}
	fold.Into(s.Run)
	s.Interrupted = true
	s.Warnings = append(s.Warnings, "The run did not finish. Its records give every figure but ITL.")
	return s.Run, nil
}

// ReadRecords calls each for every line of a records file.
func ReadRecords(path string, each func(*Record)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 16<<20)
	for n := 1; lines.Scan(); n++ {
		var r Record
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			return fmt.Errorf("%s:%d: expected a request's record: %w", path, n, err)
		}
		each(&r)
	}
	return lines.Err()
}
