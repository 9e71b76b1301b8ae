//go:build !unix

package client

// ReserveFiles checks that this process may open a connection for each of so
// many streams. This system sets no such limit.
func ReserveFiles(int) error { return nil }
