package workload

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/loadtest/textfile"
)

const (
	jsonLines = `{"prompt": "=1+1 <b>é</b>", "output_tokens": 3}
{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"type": "text", "text": "Why?"}]}]}
{"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "four word long text"}]}
`
	shareGPT = `[
 {"id": "a", "conversations": [{"from": "gpt", "value": "..."}, {"from": "human", "value": "One"}, {"from": "gpt", "value": "just four"},
   {"from": "human", "value": "Two"}, {"from": "human", "value": "Three"}]},
 {"id": "b", "conversations": []},
 {"id": "c", "conversations": [{"from": "system", "value": "Be brief."}, {"from": "user", "value": "Why?"}]}
]
`
)

func TestPromptFiles(t *testing.T) {
	const tag = keyWords * wordBytes
	for _, c := range []struct {
		text                     string
		turns, sessions, skipped int
		want                     []string
	}{
		{jsonLines, 1, 4, 0, []string{
			"[{user =1+1 <b>é</b>}] 3", "[{system Be brief.} {user Why?}] 9", "[{user Hi}] 4", "[{user =1+1 <b>é</b>}] 3",
		}},
		{shareGPT, 1, 2, 1, []string{"[{user One}] 2", "[{system Be brief.} {user Why?}] 9"}},
		{shareGPT, 2, 1, 1, []string{"[{user One}] 2", "[{user One} {assistant Yes} {user Two}] 9"}},
	} {
		for _, text := range []string{c.text, "\ufeff\r\n" + strings.ReplaceAll(c.text, "\n", "\r\n\r\n")} {
			w := open(t, Options{PromptFile: write(t, text), OutputTokens: 9, Turns: c.turns})
			if w.Kind() != "prompt-file" || w.Len() != 0 || w.Skipped() != c.skipped {
				t.Errorf("%s, %d sessions, %d skipped", w.Kind(), w.Len(), w.Skipped())
			}
			var got []string
			source := w.Start(Calibration{}, 0)
			for range c.sessions {
				s, _ := source.Next()
				for _, r := range requests(s, "Yes") {
					messages := slices.Clone(r.Messages)
					messages[0].Content = messages[0].Content[tag:]
					got = append(got, fmt.Sprint(messages, r.OutputTokens))
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		}
	}
}

func TestPromptFileKeepsItsOwnPrefixesWithinALap(t *testing.T) {
	line := `{"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]}` + "\n"
	source := open(t, Options{PromptFile: write(t, line+line), OutputTokens: 1}).Start(Calibration{}, 0)
	a, b, c := next(source).Messages[0], next(source).Messages[0], next(source).Messages[0]
	if a != b || a == c {
		t.Errorf("got %q, %q and in the next lap %q", a, b, c)
	}
}

func TestPromptFileErrors(t *testing.T) {
	for _, c := range [][2]string{
		{"", "the file has no prompts"},
		{"What is Go?", "line 1: invalid character"},
		{jsonLines[:len(jsonLines)-9], "line 3: unexpected end of JSON input"},
		{`{"text": "a"}`, `line 1: expected a JSON object with "prompt"`},
		{`["a"]`, `item 1: expected a JSON object with "prompt"`},
		{`{"prompt": [1, 2]}`, "line 1: expected a prompt or content to be a string"},
		{`{"prompt": "caf` + "\xe9" + `"}`, "line 1: expected UTF-8"},
		{`{"prompt": "a", "max_tokens": 0}`, "line 1: the output length is 0"},
		{`{"messages": "a"}`, "line 1: messages cannot be a JSON string"},
		{`{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}`, "line 1: expected a prompt or content to be a string"},
		{`{"messages": [{"role": "tool", "content": "a"}]}`, `line 1: message 1 has the role "tool"`},
		{`{"messages": [{"role": "system", "content": "a"}]}`, "line 1: expected the messages to end with the user's"},
		{shareGPT[:len(shareGPT)-9], "item 3: unexpected EOF"},
		{shareGPT[:len(shareGPT)-2], "item 4: "},
		{strings.Replace(shareGPT, "human", "me", 1), `item 1: turn 2 is from "me"`},
		{`{"prompt": "a", "max_tokens": "n/a"}`, "line 1: expected the output length to be a number"},
		{shareGPT + shareGPT, "expected nothing after the list of 3 items"},
	} {
		if _, err := Open(Options{PromptFile: write(t, c[0]), OutputTokens: 1}); err == nil || !strings.Contains(err.Error(), "input.txt: "+c[1]) {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
}

func FuzzPromptFile(f *testing.F) {
	f.Add(jsonLines)
	f.Add(shareGPT)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := textfile.Parse(strings.NewReader(text), func(r *bufio.Reader) (*promptFile, error) { return readPrompts(r, 3) })
		if err != nil {
			return
		}
		w := Workload{options: Options{OutputTokens: 1, Shards: 1}, prompts: file.prompts}
		source := w.Start(Calibration{}, 0)
		for range file.prompts {
			s, _ := source.Next()
			all := requests(s, "Yes")
			if len(all) < 1 || len(all) > 3 {
				t.Fatalf("%d turns", len(all))
			}
			for _, r := range all {
				if last := r.Messages[len(r.Messages)-1]; r.OutputTokens < 1 || last.Role != "user" || last.Content == "" {
					t.Fatalf("%+v", r)
				}
			}
		}
	})
}
