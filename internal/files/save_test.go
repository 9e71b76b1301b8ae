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

func generated(path, text string) files.Output {
	return files.Output{Path: path, Recognize: files.Prefix("# Ours.\n"), Write: files.Bytes([]byte("# Ours.\n" + text))}
}

func TestSaveReplacesOnlyOurOwnFiles(t *testing.T) {
	for before, replaced := range map[string]bool{"# Ours.\nold": true, "\ufeff# Ours.\r\nold": true, "": true, "# Mine.\n": false} {
		t.Chdir(t.TempDir())
		if err := os.WriteFile("second", []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := files.Save(generated("first", "new"), generated("second", "new"))
		after, _ := os.ReadFile("second")
		_, missing := os.Stat("first")
		if replaced && (err != nil || string(after) != "# Ours.\nnew") {
			t.Errorf("%q became %q: %v", before, after, err)
		}
		if !replaced && (err == nil || string(after) != before || missing == nil) {
			t.Errorf("%q became %q, or the other output was written: %v", before, after, err)
		}
	}
}

func TestSaveWritesThroughLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.Mkdir("links", 0o700), os.Symlink("../real", "links/one"), os.Symlink("links/one", "two"), os.Symlink("loop", "loop")); err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"to a file that is not there yet", "again"} {
		_, err := files.Save(generated("two", text))
		got, _ := os.ReadFile("real")
		if target, _ := os.Readlink("two"); err != nil || target != "links/one" || string(got) != "# Ours.\n"+text {
			t.Errorf("the link leads to %q and the file holds %q: %v", target, got, err)
		}
	}
	if _, err := files.Save(generated("loop", "")); err == nil {
		t.Error("a link to itself was written")
	}
}
