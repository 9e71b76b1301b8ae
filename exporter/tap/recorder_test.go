package tap_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/prometheus/common/promslog"

	"gpubooster/exporter/tap"
)

type recordedLine struct {
	Input     int     `json:"input_length"`
	Output    int     `json:"output_length"`
	Estimated bool    `json:"estimated"`
	ReplyID   int64   `json:"reply_id"`
	Continues int64   `json:"continues"`
	IDs       []int64 `json:"hash_ids"`
}

func recordOptions(path string) tap.RecordOptions {
	return tap.RecordOptions{Path: path, MaxBytes: 1 << 20, BlockTokens: 16, Logger: promslog.NewNopLogger()}
}

// record sends chat requests through a tap. Its engine answers "a", and counts a token for every four bytes if asked to.
func record(t *testing.T, opts tap.RecordOptions, bodies ...string) (lines []recordedLine, text string) {
	t.Helper()
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), "refuse") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, token, finish)
		if strings.Contains(string(body), "include_usage") {
			fmt.Fprintf(w, `data: {"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":3}}`+"\n\n", strings.Count(string(body), "word"))
		}
	}))
	defer engine.Close()
	recorder, err := tap.NewRecorder(opts)
	if err != nil {
		t.Fatal(err)
	}
	base, _ := url.Parse(engine.URL)
	front := tap.New(tap.Options{Engine: base, Recorder: recorder, Logger: opts.Logger})
	for _, body := range bodies {
		// A server's bodies end with their last bytes, and so before the engine can answer.
		upload := iotest.DataErrReader(strings.NewReader(body))
		front.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, chat, upload))
	}
	if err := recorder.Close(); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(opts.Path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		var l recordedLine
		if err := json.Unmarshal([]byte(line), &l); err != nil {
			t.Fatal(err)
		}
		lines = append(lines, l)
	}
	return lines, string(data)
}

func chatBody(model string, texts ...string) string {
	var messages []string
	for i, text := range texts {
		messages = append(messages, fmt.Sprintf(`{"role":%q,"content":%q}`, []string{"user", "assistant"}[i%2], text))
	}
	return fmt.Sprintf(`{"model":%q,"stream_options":{"include_usage":true},"messages":[%s]}`, model, strings.Join(messages, ","))
}

var question = strings.Repeat("word", 100)

func TestRecordsLengthsAndPrefixesAndNoText(t *testing.T) {
	lines, text := record(t, recordOptions(filepath.Join(t.TempDir(), "trace.jsonl")),
		chatBody("m", question), chatBody("m", question, "a", question), chatBody("m", question, "not its reply", question),
		chatBody("adapter", question), chatBody("m", "refuse"), strings.Replace(chatBody("m", question), "include_usage", "other", 1))
	if len(lines) != 5 || strings.Contains(text, "word") || strings.Contains(text, "adapter") {
		t.Fatal(text)
	}
	first, next, edited, other, uncounted := lines[0], lines[1], lines[2], lines[3], lines[4]
	if first.Input != 100 || first.Output != 3 || len(first.IDs) != 7 || first.Estimated || len(next.IDs) != 13 {
		t.Errorf("%+v, %+v", first, next)
	}
	if !slices.Equal(first.IDs[:6], next.IDs[:6]) || first.IDs[6] == next.IDs[6] || other.IDs[0] == first.IDs[0] {
		t.Errorf("%v, %v, %v", first.IDs, next.IDs, other.IDs)
	}
	if first.ReplyID == 0 || next.Continues != first.ReplyID || edited.Continues == first.ReplyID {
		t.Errorf("%d is continued by %d and %d", first.ReplyID, next.Continues, edited.Continues)
	}
	if !uncounted.Estimated || uncounted.Input < 95 || uncounted.Input > 105 || uncounted.Output != 1 {
		t.Errorf("%+v", uncounted)
	}
}

func TestRecordingResumesAndStopsAtItsLimit(t *testing.T) {
	opts, body := recordOptions(filepath.Join(t.TempDir(), "trace.jsonl")), chatBody("m", question)
	_, text := record(t, opts, body)
	if err := os.WriteFile(opts.Path, []byte(text+text[:40]), 0o600); err != nil {
		t.Fatal(err)
	}
	opts.MaxBytes = int64(len(text)) * 7 / 2
	lines, all := record(t, opts, slices.Repeat([]string{body}, 5)...)
	if len(lines) != 3 || !strings.HasPrefix(all, text) || lines[0].IDs[0] == lines[1].IDs[0] {
		t.Error(all)
	}

	opts.BlockTokens = 512
	for want, content := range map[string]string{"its blocks have 16 tokens": all, "not a trace that a tap wrote": "my notes"} {
		if err := os.WriteFile(opts.Path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := tap.NewRecorder(opts)
		if left, _ := os.ReadFile(opts.Path); err == nil || !strings.Contains(err.Error(), want) || string(left) != content {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
