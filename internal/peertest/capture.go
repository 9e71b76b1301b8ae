package peertest

import (
	"bytes"
	"compress/gzip"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed vllm/captured
var captured embed.FS

// A Capture is what a real engine showed around one load, and what the clients counted.
// With them, tests that need only Go read the engines' real dialects.
type Capture struct {
	Name string `json:"-"`
	// Before and After hold the engine's page and then, if there is one, that of LMCache's server.
	Before, After []string
	Log           string
	Clients       Counts
}

// Counts are what a load's clients saw.
type Counts struct{ Requests, Failed, PromptTokens, CachedTokens, OutputTokens int64 }

const captureExtension = ".json.gz"

// Captures returns those that "make captures" wrote.
func Captures(tb testing.TB) []Capture {
	tb.Helper()
	paths, _ := fs.Glob(captured, "vllm/captured/*"+captureExtension)
	if len(paths) == 0 {
		tb.Fatal("there are no captures")
	}
	all := make([]Capture, len(paths))
	for i, path := range paths {
		packed, _ := captured.ReadFile(path)
		text, err := gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			err = json.NewDecoder(text).Decode(&all[i])
		}
		if err != nil {
			tb.Fatalf("%s: %v", path, err)
		}
		all[i].Name = strings.TrimSuffix(filepath.Base(path), captureExtension)
	}
	return all
}

// Save writes c into a folder.
func (c Capture) Save(tb testing.TB, dir string) {
	tb.Helper()
	var packed bytes.Buffer
	text := gzip.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(text).Encode(c), text.Close())
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, c.Name+captureExtension), packed.Bytes(), 0o644)); err != nil {
		tb.Fatal(err)
	}
}
