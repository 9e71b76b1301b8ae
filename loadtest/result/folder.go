package result

import (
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
	run.recordFiles = []string{filepath.Join(run.Path, RecordsFile)}
	records, err := os.Create(run.recordFiles[0])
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

// Load reads the run in a folder.
func Load(dir string) (*Run, error) {
	path := filepath.Join(dir, SummaryFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	run, err := DecodeSummary(text, dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return run, nil
}

// DecodeSummary reads the text of a SummaryFile. A run that was killed is summed
// from the records in dir.
func DecodeSummary(text []byte, dir string) (*Run, error) {
	s := summary{Run: &Run{}}
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, err
	}
	if s.Schema != Schema {
		return nil, fmt.Errorf("it has schema %d, and this release reads %d", s.Schema, Schema)
	}
	if err := s.Check(); err != nil {
		return nil, err
	}
	if s.Path = dir; s.Finished {
		records := filepath.Join(dir, RecordsFile)
		if _, err := os.Stat(records); err == nil {
			s.recordFiles = []string{records}
		}
		s.DivideByGPUs()
		return s.Run, s.restore(s.Histograms)
	}
	s.Interrupted = true
	s.Warnings = append(s.Warnings, "The run did not finish. Its records give every figure but ITL.")
	return s.Run, s.SumRecords(filepath.Join(dir, RecordsFile))
}

// SumRecords sets the run's figures from a records file.
func (r *Run) SumRecords(path string) error {
	var fold Fold
	skipped, err := ReadRecords(path, RefuseBadLines, func(r *Record) { fold.Add(r, nil) })
	if err != nil {
		return err
	}
	r.recordFiles = []string{path}
	if fold.Into(r); skipped.Lines > 0 {
		r.Warnings = append(r.Warnings, "The last line of "+path+" is cut short, and was left out.")
	}
	return nil
}
