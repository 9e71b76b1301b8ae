// Package files reads small files within a limit, and writes generated files so
// that a reader never sees a part of one and a person's own file is never lost.
package files

import (
	"io"
	"os"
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
