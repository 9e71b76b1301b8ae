//go:build peers || bench

package peertest

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// LlamaModel is the name of the model that LlamaServer serves.
const LlamaModel = "tiny"

// LlamaServer starts llama.cpp's server with its metrics page on, and returns its
// base URL. The model has random weights: it answers at once, in made-up words.
// It has 8 slots of 512 tokens, and a prompt takes a token a byte and three a space.
//
// The server closes a connection after a stream although it announces
// keep-alive, so a client that streams should not reuse connections.
func LlamaServer(tb testing.TB) string {
	tb.Helper()
	address := FreeAddress(tb)
	url := "http://" + address.String()
	start(tb, LlamaProgram, answers(url+"/health"), LlamaArguments(tb, address)...)
	return url
}

// LlamaProgram is the server's path for Program.
const LlamaProgram = "llama/bin/llama-server"

// LlamaArguments writes the model and returns LlamaServer's arguments, for a test
// that starts the program itself.
func LlamaArguments(tb testing.TB, address *net.TCPAddr) []string {
	tb.Helper()
	model := filepath.Join(tb.TempDir(), "tiny.gguf")
	if err := os.WriteFile(model, tinyModel(), 0o600); err != nil {
		tb.Fatal(err)
	}
	return []string{
		"--host", address.IP.String(), "--port", strconv.Itoa(address.Port),
		"--model", model, "--alias", LlamaModel, "--chat-template", "chatml",
		"--parallel", "8", "--ctx-size", "4096", "--threads", "1",
		"--offline", "--metrics",
	}
}
