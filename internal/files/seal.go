package files

import (
	"bytes"
	"crypto/sha256"
	"fmt"
)

// maxSealedBytes is the size over which a file is not taken for a sealed one.
const maxSealedBytes = 16 << 20

// Sealed returns the output for a file that people are meant to edit. Its first line is a
// comment with the command's name and a checksum, so that only an unedited file is replaced.
func Sealed(path, command string, content []byte) Output {
	return Output{
		Path:      path,
		isSealed:  true,
		Recognize: func([]byte) bool { return IsSealed(path, command) },
		Write:     Bytes(seal(command, content)),
	}
}

// IsSealed reports whether the file at path is as a command's Sealed output left it.
func IsSealed(path, command string) bool {
	text, err := Head(path, maxSealedBytes)
	text = withPlainLines(text)
	_, content, _ := bytes.Cut(text, []byte("\n"))
	return err == nil && bytes.Equal(text, seal(command, content))
}

func seal(command string, content []byte) []byte {
	sum := sha256.Sum256(content)
	return fmt.Appendf(nil, "# Written by %q, which never replaces it once you edit it. Checksum: %x\n%s", command, sum[:8], content)
}

// withPlainLines drops a byte order mark and carriage returns, which a checkout or an editor on Windows may add.
func withPlainLines(text []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}
