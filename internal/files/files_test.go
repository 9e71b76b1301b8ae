package files_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"gpubooster/internal/files"
)

func TestAFailedWriteLeavesTheOldFileAndNoOther(t *testing.T) {
	path, broken := filepath.Join(t.TempDir(), "new", "file"), errors.New("broken")
	write := func(size int, result error) error {
		return files.Replace(path, func(w io.Writer) error {
			_, err := w.Write(make([]byte, size))
			return errors.Join(err, result)
		})
	}
	if err := write(3, nil); err != nil {
		t.Fatal(err)
	}
	if err := write(1<<20, broken); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
	text, err := os.ReadFile(path)
	if beside, _ := os.ReadDir(filepath.Dir(path)); err != nil || len(text) != 3 || len(beside) != 1 {
		t.Errorf("%d bytes (%v) among %v", len(text), err, beside)
	}
}
