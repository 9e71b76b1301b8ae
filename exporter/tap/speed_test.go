//go:build bench

package tap_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpubooster/exporter/tap"
)

// TestSpeedRecording alternates between a tap that records and one that does not, over loopback.
func TestSpeedRecording(t *testing.T) {
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, token)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(5 * time.Millisecond) // The rest of the reply.
		fmt.Fprintf(w, finish+`data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":1}}`+"\n\n", size/4)
	}))
	defer engine.Close()
	base, _ := url.Parse(engine.URL)
	opts := recordOptions(filepath.Join(t.TempDir(), "trace.jsonl"))
	opts.MaxBytes = 1 << 30
	recorder, err := tap.NewRecorder(opts)
	if err != nil {
		t.Fatal(err)
	}
	defer recorder.Close()
	plain := httptest.NewServer(tap.New(tap.Options{Engine: base, Logger: opts.Logger}))
	defer plain.Close()
	recording := httptest.NewServer(tap.New(tap.Options{Engine: base, Logger: opts.Logger, Recorder: recorder}))
	defer recording.Close()

	const pairs = 400
	for _, tokens := range []int{1000, 32_000} {
		body := chatBody("m", strings.Repeat("word", tokens))
		var without, with []time.Duration
		for range pairs {
			without, with = append(without, firstByte(t, plain, body)), append(with, firstByte(t, recording, body))
		}
		slices.Sort(without)
		slices.Sort(with)
		t.Logf("%d tokens: TTFT p10 %v and p50 %v; while recording %v and %v", tokens, without[pairs/10], without[pairs/2], with[pairs/10], with[pairs/2])
		if with[pairs/2]-without[pairs/2] > 200*time.Microsecond {
			t.Error("recording adds over 0.2 ms")
		}
	}
}

func firstByte(t *testing.T, front *httptest.Server, body string) time.Duration {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, front.URL+chat, strings.NewReader(body))
	time.Sleep(10 * time.Millisecond) // Each request starts from rest, with the last one hashed.
	began := time.Now()
	resp, err := front.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := resp.Body.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	took := time.Since(began)
	_, _ = io.Copy(io.Discard, resp.Body)
	return took
}
