//go:build bench

package trace

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestSpeedRead(t *testing.T) {
	for _, name := range []string{"conversation_trace.jsonl", "AzureLLMInferenceTrace_conv.csv"} {
		text, err := os.ReadFile(published + name)
		if err != nil {
			t.Skip(err)
		}
		path := write(t, strings.Repeat(string(text)+"\n", 10))
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		start := time.Now()
		trace, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		took := time.Since(start)
		runtime.GC()
		runtime.ReadMemStats(&after)
		t.Logf("%s ten times: %d requests, %d MB, read in %v and held in %d MB", trace.Format, len(trace.Requests),
			10*len(text)/1e6, took.Round(time.Millisecond), (after.HeapAlloc-before.HeapAlloc)/1e6)
		runtime.KeepAlive(trace)
	}
}
