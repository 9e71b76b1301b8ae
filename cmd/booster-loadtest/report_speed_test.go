//go:build bench && linux

package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"gpubooster/internal/peertest"
	"gpubooster/loadtest/result"
)

func writeManyRecords(t *testing.T, path string, count int) {
	t.Helper()
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	w, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
	encoder := json.NewEncoder(w)
	for i := range count {
		at := time.Unix(1.8e9, 0).Add(time.Duration(i) * 1003 * time.Microsecond)
		ttft, tpot := time.Duration(random.Int64N(3e8)), time.Duration(random.Int64N(5e7))
		latency := ttft + 255*tpot
		if err := encoder.Encode(result.Record{
			RequestID: fmt.Sprint(i, "/0"), SessionID: fmt.Sprint(i), InputLength: 512, OutputLength: 256, RequestType: "chat",
			EffectiveInputLength: new(512), CachedTokens: new(0), Latency: new(latency.Seconds()), TTFT: new(ttft.Seconds()), TPOT: new(tpot.Seconds()),
			ActualOutputTokens: 256, RequestedOutputTokens: 256, FinishReason: new("length"), Dispatch: result.Unix(at),
			FirstToken: new(result.Unix(at.Add(ttft))), Finish: result.Unix(at.Add(latency)), ProxyID: new(fmt.Sprintf("chatcmpl-%016x", i)),
			EndpointURL: "http://localhost:8000", RequestedInputTokens: 512, FirstAnswer: new(ttft.Seconds()), Good: true,
		}); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
}

func TestSpeedReportOfAMillionRecords(t *testing.T) {
	dir := t.TempDir()
	program, path := filepath.Join(dir, "booster-loadtest"), filepath.Join(dir, result.RecordsFile)
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, count := range []int{100_000, 1_000_000} {
		writeManyRecords(t, path, count)
		var printed bytes.Buffer
		cmd, began, done := exec.CommandContext(t.Context(), program, "report", "--format=json", path), time.Now(), make(chan error, 1)
		cmd.Stdout = &printed
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		go func() { done <- cmd.Wait() }()
		var mebibytes float64
		for ; len(done) == 0; time.Sleep(10 * time.Millisecond) {
			mebibytes = max(mebibytes, peertest.Mebibytes(cmd.Process.Pid, "VmHWM"))
		}
		if err := <-done; err != nil || gjson.GetBytes(printed.Bytes(), "runs.0.requests.ok").Int() != int64(count) {
			t.Fatalf("%v: %s", err, &printed)
		}
		t.Logf("%d records: %.2f s, %.2f s of CPU, %.0f MiB", count, time.Since(began).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), mebibytes)
	}
}
