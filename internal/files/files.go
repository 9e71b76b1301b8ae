// Package files reads small files within a limit, and writes generated files so
// that a reader never sees a part of one.
package files

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/natefinch/atomic"
)

// Head returns at most the first n bytes of the file at path, which may be a pipe
// or have no end. Ask for one more than a limit to tell whether the file is over it.
func Head(path string, n int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, n))
}

// Replace puts what write produces at path, making its folder if need be. On any
// error an older file stays as it was.
func Replace(path string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	_, absent := os.Stat(path)
	content, pipe := io.Pipe()
	stored := make(chan error)
	go func() {
		err := atomic.WriteFile(path, content)
		content.CloseWithError(err)
		stored <- err
	}()
	buffer := bufio.NewWriterSize(pipe, 64<<10)
	err := write(buffer)
	if err == nil {
		err = buffer.Flush()
	}
	pipe.CloseWithError(err)
	if err = cmp.Or(err, <-stored); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	if absent != nil {
		// A temporary file is private, but Prometheus and Grafana run as other users.
		return os.Chmod(path, 0o644)
	}
	return nil
}
