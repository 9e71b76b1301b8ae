package tune

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpubooster/internal/files"
	"gpubooster/internal/forecast"
	"gpubooster/loadtest/projection"
	"gpubooster/loadtest/resultfile"
)

// progressFile is in the folder of a search until that has finished.
const progressFile = "unfinished-search.state"

// A folder holds the runs and logs of one search. Its exported fields are the progress file.
type folder struct {
	// Question is a digest of all that makes trials comparable.
	Question string   `json:"question"`
	Trials   []*Trial `json:"trials"`
	// Servers and Hardware complete Trials, whose JSON leaves out what only the model needs.
	Servers  []forecast.Server `json:"servers"`
	Hardware forecast.Hardware `json:"hardware"`

	path string
}

// openFolder returns the latest unfinished search of a question under dir, or else a new one.
func openFolder(dir, question string) (*folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range slices.Backward(entries) {
		f := &folder{path: filepath.Join(dir, entry.Name())}
		if f.readProgress() && f.Question == question {
			return f, f.readRuns()
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(dir, time.Now().UTC().Format("20060102-150405")+"-tune-")
	return &folder{Question: question, path: path}, err
}

// readProgress reports whether the folder has a whole progress file.
func (f *folder) readProgress() bool {
	text, err := os.ReadFile(filepath.Join(f.path, progressFile))
	if err != nil || json.Unmarshal(text, f) != nil {
		return false
	}
	lacksLoads := func(t *Trial) bool { return len(t.Loads) != len(t.Runs) }
	return len(f.Servers) == len(f.Trials) && !slices.ContainsFunc(f.Trials, lacksLoads)
}

func (f *folder) readRuns() error {
	for i, t := range f.Trials {
		t.Server, t.Hardware = f.Servers[i], f.Hardware
		for j, path := range t.Runs {
			runs, err := resultfile.Load(path)
			if err != nil {
				return fmt.Errorf("cannot go on with the search in %s: %w; remove that folder to start anew", f.path, err)
			}
			t.observe(t.Loads[j], projection.Observe(runs[0], t.Server))
		}
	}
	return nil
}

func (f *folder) save(trials []*Trial) error {
	f.Trials, f.Servers, f.Hardware = trials, nil, trials[0].Hardware
	for _, t := range trials {
		f.Servers = append(f.Servers, t.Server)
	}
	return files.Replace(filepath.Join(f.path, progressFile), func(w io.Writer) error { return json.NewEncoder(w).Encode(f) })
}

// finish makes the same command start a new search, since the engine or the host may change.
func (f *folder) finish() error { return os.Remove(filepath.Join(f.path, progressFile)) }
