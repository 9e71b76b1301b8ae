//go:build peers || bench

package peertest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// LlamaModel is the name of the model that LlamaServer serves.
const LlamaModel = "tiny"

// LlamaServer starts llama.cpp's server with its metrics page on, and returns its
// base URL. The model has random weights: it answers at once, in made-up words.
// It has 8 slots of 512 tokens, and a prompt takes about a token a byte.
//
// The server closes a connection after a stream although it announces
// keep-alive, so a client that streams should not reuse connections.
func LlamaServer(tb testing.TB) string {
	tb.Helper()
	model := filepath.Join(tb.TempDir(), "tiny.gguf")
	if err := os.WriteFile(model, tinyModel(), 0o600); err != nil {
		tb.Fatal(err)
	}
	address := FreeAddress(tb)
	url := "http://" + address.String()
	start(tb, "llama/bin/llama-server", url+"/health",
		"--host", address.IP.String(), "--port", strconv.Itoa(address.Port),
		"--model", model, "--alias", LlamaModel, "--chat-template", "chatml",
		"--parallel", "8", "--ctx-size", "4096", "--threads", "1",
		"--offline", "--metrics",
	)
	return url
}
