// Package peertest starts real third-party servers for tests, each on a free
// loopback port until the test ends. "make test-peers" installs the programs
// into .cache/ and runs the tests named TestPeer*, which need the peers build tag.
package peertest

import (
	"net"
	"testing"
)

// FreeAddress returns a loopback address that was free a moment ago. Not every
// peer can be asked which port it took, so none is given port 0.
func FreeAddress(tb testing.TB) *net.TCPAddr {
	tb.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		tb.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr)
}

// FreePorts returns the first of so many loopback ports in a row that were free a moment ago.
func FreePorts(tb testing.TB, count int) int {
	tb.Helper()
	isFree := func(port int) bool {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
		return err == nil && listener.Close() == nil
	}
	for {
		first, free := FreeAddress(tb).Port, 1
		for free < count && isFree(first+free) {
			free++
		}
		if free == count {
			return first
		}
	}
}
