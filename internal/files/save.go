package files

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// headBytes is how much of an existing file an Output gets to recognize it by.
const headBytes = 16 << 10

// An Output is a file to generate.
type Output struct {
	Path string
	// Recognize reports whether a file that starts with head is an earlier output
	// of the same kind. The head has no byte order mark, and its lines end in LF.
	Recognize func(head []byte) bool
	Write     func(io.Writer) error
	// isSealed says that Recognize also refuses an earlier output that was edited.
	isSealed bool
}

// Prefix returns a Recognize function for files that start with a fixed text.
func Prefix(text string) func([]byte) bool {
	return func(head []byte) bool { return bytes.HasPrefix(head, []byte(text)) }
}

// Bytes returns a Write function for content that is already in memory.
func Bytes(content []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

// Save writes the outputs in order and returns their paths. If any path holds a
// file that we did not write, it returns an error and writes nothing.
func Save(outputs ...Output) ([]string, error) {
	for _, o := range outputs {
		if err := o.check(); err != nil {
			return nil, err
		}
	}
	var paths []string
	for _, o := range outputs {
		if err := Replace(o.Path, o.Write); err != nil {
			return paths, err
		}
		paths = append(paths, o.Path)
	}
	return paths, nil
}

// check returns an error if writing o would destroy somebody else's content.
func (o Output) check() error {
	info, err := os.Stat(o.Path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil //nolint:nilerr // There is nothing to lose, and Replace names any fault.
	}
	head, err := Head(o.Path, headBytes)
	if err != nil {
		return err
	}
	if o.Recognize(withPlainLines(head)) {
		return nil
	}
	reason := "was not written by this command"
	if o.isSealed {
		reason += " or has been edited since"
	}
	return fmt.Errorf("%s exists and %s, so it is left as it is; choose another path, or remove the file", o.Path, reason)
}

// Replace puts what write produces at path, whatever is there, so it is for folders
// that hold only our own files. It makes the folder if need be, and writes through
// a symbolic link. On any error an older file stays as it was.
func Replace(path string, write func(io.Writer) error) error {
	if err := replace(path, write); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func replace(path string, write func(io.Writer) error) error {
	info, absent := os.Stat(path)
	if absent == nil && !info.Mode().IsRegular() {
		return writeInPlace(path, write)
	}
	path, err := followLinks(path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	content, pipe := io.Pipe()
	stored := make(chan error)
	go func() {
		err := atomic.WriteFile(path, content)
		content.CloseWithError(err)
		stored <- err
	}()
	err = writeBuffered(pipe, write)
	pipe.CloseWithError(err)
	if err = cmp.Or(err, <-stored); err != nil || absent == nil {
		return err
	}
	// A temporary file is private, but Prometheus and Grafana run as other users.
	return os.Chmod(path, 0o644)
}

// writeInPlace is for a pipe or a device, such as /dev/null, which a rename would remove.
func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return errors.Unwrap(err)
	}
	return errors.Join(writeBuffered(file, write), file.Close())
}

func writeBuffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	if err := write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// followLinks returns the path that path leads to, which need not exist yet.
func followLinks(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	target, err := os.Readlink(path)
	if err != nil {
		return path, nil //nolint:nilerr // It is no link, only a new file.
	}
	if filepath.IsAbs(target) {
		return followLinks(target)
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	return followLinks(filepath.Join(folder, target))
}
