package openai

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

func atMilli(ms int) time.Time { return time.UnixMilli(1_000_000 + int64(ms)) }

func deltaEvent(fields string) string {
	return `data: {"id":"c1","choices":[{"index":0,"delta":{` + fields + `},"finish_reason":null}]}` + "\n\n"
}

const (
	finishEvent = `data: {"id":"c1","choices":[{"delta":{},"finish_reason":"length"}]}` + "\n\n"
	doneEvent   = "data: [DONE]\n\n"
)

func usageEvent(completion int) string {
	return fmt.Sprintf(`data: {"id":"c1","choices":[],"usage":{"prompt_tokens":7,"completion_tokens":%d}}`+"\n\n", completion)
}

// A piece is bytes that arrive at a time in milliseconds.
type piece struct {
	ms    int
	bytes string
}

func readPieces(pieces ...piece) Reply {
	s := Stream{KeepText: true}
	for _, p := range pieces {
		s.Feed([]byte(p.bytes), atMilli(p.ms))
	}
	s.End()
	return s.Reply
}

func TestStreamReadsWhatServersSend(t *testing.T) {
	const ms = time.Millisecond
	a := deltaEvent(`"content":"a"`)
	one := func(r Reply) Reply {
		r.First, r.FirstAnswer, r.Last, r.Chunks = atMilli(1), atMilli(1), atMilli(1), 1
		return r
	}
	for name, c := range map[string]struct {
		pieces []piece
		want   Reply
	}{
		"a role or usage starts no clock and adds no gap": {
			[]piece{{5, deltaEvent(`"role":"assistant","content":""`)}, {214, a}, {224, a}, {300, finishEvent + usageEvent(2) + doneEvent}},
			Reply{
				First: atMilli(214), FirstAnswer: atMilli(214), Last: atMilli(224), Chunks: 2, Gaps: []time.Duration{10 * ms},
				Usage: &Usage{Prompt: 7, Completion: 2}, FinishReason: "length", ID: "c1", Done: true, Text: "aa",
			},
		},
		"reasoning is output but no answer": {
			[]piece{{100, deltaEvent(`"reasoning":"hm"`)}, {200, deltaEvent(`"reasoning_content":"hm","content":null`)}, {9000, a}},
			Reply{
				First: atMilli(100), FirstAnswer: atMilli(9000), Last: atMilli(9000), Chunks: 3,
				Gaps: []time.Duration{100 * ms, 8800 * ms}, ID: "c1", Text: "a",
			},
		},
		"reasoning under both names counts once, and no answer follows": {
			[]piece{{100, deltaEvent(`"reasoning":"hm","reasoning_content":"hm"`)}},
			Reply{First: atMilli(100), Last: atMilli(100), Chunks: 1, ID: "c1"},
		},
		"a tool call is an answer, an empty list is not": {
			[]piece{{0, deltaEvent(`"tool_calls":[ ],"function_call":null`)}, {1, deltaEvent(`"tool_calls":[{"function":{"name":"f"}}]`)}},
			one(Reply{ID: "c1"}),
		},
		"comments and empty events are neither tokens nor errors": {
			[]piece{{0, ":\n\n: ping\n\ndata:\n\nevent: ping\nid: 3\nretry: 5\n\n\n"}, {1, a}},
			one(Reply{ID: "c1", Text: "a"}),
		},
		"an error inside the stream": {
			[]piece{{1, a}, {2, `data: {"error":{"message":"engine\ndied","code":500}}` + "\n\n" + doneEvent}},
			one(Reply{ID: "c1", Text: "a", Error: "engine died", Done: true}),
		},
		"a flat error":       {[]piece{{1, `data: {"object":"error","message":"no"}` + "\n\n"}}, Reply{Error: "no"}},
		"an error field":     {[]piece{{1, `error: {"code":400,"message":"too long"}` + "\n\n"}}, Reply{Error: "too long"}},
		"a null is no error": {[]piece{{1, `data: {"error":null,"usage":null}` + "\n\n"}}, Reply{}},
		"an aborted request": {
			[]piece{{1, `data: {"choices":[{"text":"","finish_reason":"abort"}]}` + "\n\n"}},
			Reply{FinishReason: "abort", Error: "the server ended the reply with the finish reason abort"},
		},
		"llama.cpp's completions put usage and timings in the finish chunk": {
			[]piece{
				{1, `data: {"choices":[{"text":"a","finish_reason":null}],"id":"x"}` + "\n\n"},
				{2, `data: {"choices":[{"text":"","finish_reason":"length"}],"usage":{"completion_tokens":1,"prompt_tokens":9},"timings":{"cache_n":4}}` + "\n\n"},
			},
			one(Reply{ID: "x", Text: "a", FinishReason: "length", Usage: &Usage{Prompt: 9, Completion: 1, Cached: new(4)}}),
		},
		"the last running total holds, and no cached tokens is not unknown": {
			[]piece{{1, usageEvent(1) + `data: {"usage":{"prompt_tokens":7,"completion_tokens":5,"prompt_tokens_details":{"cached_tokens":0}}}` + "\n\n"}},
			Reply{ID: "c1", Usage: &Usage{Prompt: 7, Completion: 5, Cached: new(0)}},
		},
		"a usage without counts is none": {[]piece{{1, `data: {"usage":{"prompt_tokens":7,"completion_tokens":null}}` + "\n\n"}}, Reply{}},
		"malformed events": {
			[]piece{{1, a + "data: {\"choices\":[\n\ndata: hello\n\ndata: [1]\n\n" + deltaEvent(`"content":"a"b"`) + deltaEvent("\"content\":\"\x01\"")}},
			one(Reply{ID: "c1", Text: "a", Malformed: 5}),
		},
		"a last event without its blank line": {[]piece{{1, "\ufeff" + a + "data: [DONE]"}}, one(Reply{ID: "c1", Text: "a", Done: true})},
		"a last event that was cut off":       {[]piece{{1, a + a[:30]}}, one(Reply{ID: "c1", Text: "a"})},
		"a reply that is not streamed": {
			[]piece{{0, "\n{\"id\":\"w\",\n\n"}, {1, `"choices":[{"message":{"content":"\u00e9\n"},"finish_reason":"stop"}]}`}},
			one(Reply{ID: "w", Text: "é\n", FinishReason: "stop", Done: true}),
		},
		"an error that is not streamed": {[]piece{{1, `{"error":"no"}`}}, Reply{Error: "no", Done: true}},
		"half a reply":                  {[]piece{{1, `{"choices":[`}}, Reply{Malformed: 1}},
		"deep nesting":                  {[]piece{{1, `data: {"a":` + strings.Repeat("[", 1<<20) + "\n\n"}}, Reply{Malformed: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, readPieces(c.pieces...), cmpopts.IgnoreFields(Reply{}, "TextBytes")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTPOTCountsTokensNotChunks(t *testing.T) {
	var pieces []piece
	for i := range 25 {
		pieces = append(pieces, piece{500 + 40*i, deltaEvent(`"content":"a b c d"`)})
	}
	r := readPieces(append(pieces, piece{2000, usageEvent(100)})...)
	if got, ok := r.TPOT(); !ok || got != 24*40*time.Millisecond/99 || r.Gaps[0] != 40*time.Millisecond {
		t.Errorf("TPOT is %v, %v with a gap of %v", got, ok, r.Gaps[0])
	}
	const hidden = `data: {"usage":{"prompt_tokens":7,"completion_tokens":100,"completion_tokens_details":{"reasoning_tokens":75}}}` + "\n\n"
	r = readPieces(append(pieces, piece{2000, hidden})...)
	if got, _ := r.TPOT(); got != 40*time.Millisecond {
		t.Errorf("TPOT is %v after hidden reasoning", got)
	}
	for _, r := range []Reply{readPieces(pieces...), readPieces(pieces[0], piece{600, usageEvent(4)})} {
		if got, ok := r.TPOT(); ok {
			t.Errorf("TPOT is %v without usage or without a second chunk", got)
		}
	}
}

func TestStreamAgreesWithItsWriterForAnySplit(t *testing.T) {
	texts := rapid.StringOfN(rapid.RuneFrom([]rune("ab \"\\\n\r:{}é😀<")), 0, 4, -1)
	var s Stream
	rapid.Check(t, func(t *rapid.T) {
		s.Reset()
		s.KeepText = true
		var want Reply
		newline := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "newline")
		indent := rapid.Bool().Draw(t, "indent")
		for i := range rapid.IntRange(0, 30).Draw(t, "events") {
			field := rapid.SampledFrom([]string{"content", "reasoning", "reasoning_content", "role"}).Draw(t, "field")
			text, at := texts.Draw(t, "text"), atMilli(i*i)
			chunk := map[string][]map[string]map[string]string{"choices": {{"delta": {field: text}}}}
			data, _ := json.Marshal(chunk)
			if indent {
				data, _ = json.MarshalIndent(chunk, "data:", " ")
			}
			event := rapid.SampledFrom([]string{"data: ", "data:", ": ping\ndata: "}).Draw(t, "start") + string(data) + "\n\n"
			for rest := []byte(strings.ReplaceAll(event, "\n", newline)); len(rest) > 0; {
				n := rapid.IntRange(1, len(rest)).Draw(t, "split")
				s.Feed(rest[:n], at)
				clear(rest[:n])
				rest = rest[n:]
			}

			if text == "" || field == "role" {
				continue
			}
			quoted, _ := json.Marshal(text)
			want.TextBytes += len(quoted) - len(`""`)
			if want.Chunks++; want.Chunks == 1 {
				want.First = at
			} else {
				want.Gaps = append(want.Gaps, at.Sub(want.Last))
			}
			if want.Last = at; field == "content" {
				if want.Text == "" {
					want.FirstAnswer = at
				}
				want.Text += text
			}
		}
		s.End()
		if diff := cmp.Diff(want, s.Reply, cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	})
}

// FuzzStream holds a body read at once against the same read byte by byte, with
// every event parsed in full.
func FuzzStream(f *testing.F) {
	a := deltaEvent(`"content":"a"`)
	f.Add(a + a + deltaEvent(`"content":"b","reasoning":"c"`) + finishEvent + usageEvent(3) + doneEvent)
	f.Add(a + deltaEvent(`"content":"\ud83d"`) + ": x\r\n\r\nerror: {}\r\rdata: {\"error\":{}}")
	f.Add(`{"choices":[{"message":{"tool_calls":[{}]},"text":"a"}],"timings":1,"usage":{"prompt_tokens":1,"completion_tokens":1}}`)
	f.Fuzz(func(t *testing.T, body string) {
		slow := Stream{KeepText: true}
		for i := range len(body) {
			slow.Feed([]byte{body[i]}, atMilli(0))
			slow.shape.forget()
		}
		slow.End()
		if diff := cmp.Diff(slow.Reply, readPieces(piece{0, body})); diff != "" {
			t.Error(diff)
		}
	})
}

func TestStreamDropsAnEndlessEventAndReadsOn(t *testing.T) {
	filler := strings.Repeat("x", 1<<20)
	for _, part := range []string{filler, filler + "\ndata: "} {
		var s Stream
		s.Feed([]byte("data: "), atMilli(0))
		for range 40 {
			s.Feed([]byte(part), atMilli(0))
		}
		s.Feed([]byte("\n\n"+deltaEvent(`"content":"a"`)), atMilli(1))
		if held := cap(s.line) + cap(s.data); s.Malformed != 1 || s.Chunks != 1 || held > 2*maxEventBytes {
			t.Errorf("%d malformed, %d chunks, %d bytes held", s.Malformed, s.Chunks, held)
		}
	}
}

// The JSON scanner allocates for a string with an escape.
func TestStreamAllocatesNothingForPlainChunks(t *testing.T) {
	chunks := []byte(deltaEvent(`"content":"a"`) + deltaEvent(`"content":"bc"`) + deltaEvent(`"reasoning":"é"`) +
		`data: {"choices":[{"text":"a"}],"usage":{"prompt_tokens":1,"completion_tokens":2,"prompt_tokens_details":{"cached_tokens":1}}}` + "\n\n")
	s := Stream{Gaps: make([]time.Duration, 0, 1000)}
	if n := testing.AllocsPerRun(100, func() {
		s.Feed(chunks[:40], atMilli(0))
		s.Feed(chunks[40:], atMilli(0))
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestErrorMessage(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":{"message":"too long","code":400}}`: "too long",
		`{"object":"error","message":"too long"}`:     "too long",
		`{"error":"Unauthorized"}`:                    "Unauthorized",
		`{"detail":[{"msg":"missing"}]}`:              `[{"msg":"missing"}]`,
		"<h1>Bad\r\n  Gateway\x1b\xff</h1>\n":         "<h1>Bad Gateway </h1>",
		"x" + strings.Repeat("é", 900):                "x" + strings.Repeat("é", 499) + "…",
		"":                                            "",
	} {
		if got := ErrorMessage([]byte(body)); got != want {
			t.Errorf("%q gives %q, want %q", body, got, want)
		}
	}
}
