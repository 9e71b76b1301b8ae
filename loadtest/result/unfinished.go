package result

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// UnfinishedFile lies in a folder of runs from the start of a load test until it has ended well.
// A test that cannot reach its server stores no run, and the older ones must not be taken for it.
const UnfinishedFile = ".unfinished"

// MarkUnfinished notes in dir that a load test has begun.
func MarkUnfinished(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, UnfinishedFile), []byte("The latest load test into this folder is still running, or it failed.\n"), 0o644)
}

// MarkFinished removes that note, unless another shard has.
func MarkFinished(dir string) error {
	if err := os.Remove(filepath.Join(dir, UnfinishedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// FindUnfinished returns a folder at or under path whose latest load test did not end well, or "".
func FindUnfinished(path string) (dir string) {
	// What cannot be walked is reported when the runs are read.
	_ = fs.WalkDir(os.DirFS(path), ".", func(name string, _ fs.DirEntry, _ error) error {
		if filepath.Base(name) == UnfinishedFile {
			dir = filepath.Join(path, filepath.Dir(name))
		}
		return nil
	})
	return dir
}
