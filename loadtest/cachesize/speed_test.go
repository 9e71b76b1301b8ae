//go:build bench

package cachesize

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"gpubooster/loadtest/trace"
)

// TestSpeedCurve times reading and analysis. Each copy of the trace has blocks
// of its own, so that the stack grows too.
func TestSpeedCurve(t *testing.T) {
	one, err := trace.Read(mooncake)
	if err != nil {
		t.Skip(err)
	}
	for _, c := range []struct {
		copies int
		hashed bool
	}{{1, false}, {10, false}, {30, false}, {10, true}} {
		copies := c.copies
		var text bytes.Buffer
		for n := range copies {
			for _, r := range one.Requests {
				ids := slices.Clone(r.Blocks)
				for i := range ids {
					if ids[i] += int64(n) << 20; c.hashed {
						ids[i] *= 0x5851f42d4c957f2d
					}
				}
				list, _ := json.Marshal(ids)
				fmt.Fprintf(&text, `{"timestamp": %d, "input_length": %d, "output_length": %d, "hash_ids": %s}`+"\n",
					(r.At + time.Duration(n)*time.Hour).Milliseconds(), r.InputTokens, r.OutputTokens, list)
			}
		}
		path := filepath.Join(t.TempDir(), "trace.jsonl")
		if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		tr, err := trace.Read(path)
		if err != nil {
			t.Fatal(err)
		}
		read := time.Since(start)
		r := analyze(t, tr, Options{})
		if r.Unlimited.HitBlocks != int64(copies)*105710 {
			t.Errorf("%+v", r.Unlimited)
		}
		t.Logf("Mooncake %d times, hashed ids %t, %d blocks: %v, of which reading %v", copies, c.hashed, r.Trace.Blocks, time.Since(start).Round(time.Millisecond), read.Round(time.Millisecond))
	}
}
