package workload

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/internal/openai"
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
					got = append(got, fmt.Sprint(untagged(r), " ", r.OutputTokens))
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		}
	}
}

var tag = regexp.MustCompile(`^([a-z]{4} ){7}[a-z]{4}\n`)

// untagged words a request's messages as the file has them.
func untagged(r Request) string {
	var messages []string
	for _, m := range r.Messages {
		messages = append(messages, "{"+m.Role+" "+tag.ReplaceAllString(m.Content, "")+"}")
	}
	return "[" + strings.Join(messages, " ") + "]"
}

func TestOnlyASharedSystemPromptRepeatsInTheNextLap(t *testing.T) {
	line := func(system string) string {
		return `{"messages": [{"role": "system", "content": "` + system + `"}, {"role": "user", "content": "Why?"}]}` + "\n"
	}
	source := open(t, Options{PromptFile: write(t, line("Shared")+line("Shared")+line("Own")), OutputTokens: 1}).Start(Calibration{}, 0)
	var sent [6][]openai.Message
	for i := range sent {
		sent[i] = next(source).Messages
	}
	if !cmp.Equal(sent[0], sent[1]) {
		t.Errorf("equal entries of one lap differ: %v", sent[:2])
	}
	if sent[0][0].Content != "Shared" || sent[3][0].Content != "Shared" || sent[0][1].Content == sent[3][1].Content {
		t.Errorf("two laps gave %v and %v", sent[0], sent[3])
	}
	if sent[2][0].Content[:keyWords*wordBytes] == sent[5][0].Content[:keyWords*wordBytes] {
		t.Errorf("an entry's own system prompt repeats: %v", sent[5])
	}
}

func TestFormats(t *testing.T) {
	for name, c := range map[string]struct{ text, column, want string }{
		"text":          {"[INST] Yes, or no?\r\n\r\nNext\n", "", "[{user [INST] Yes, or no?}] 9 map[]"},
		"strings":       {`["a", "b"]`, "", "[{user a}] 9 map[]"},
		"Alpaca":        {`[{"instruction": "Add", "input": "1 2", "output": "just four", "id": 7}]`, "", "[{user Add\n\n1 2}] 2 map[]"},
		"batch":         {`{"custom_id": "a", "body": {"model": "m", "prompt": "a", "max_tokens": 5, "stream": false}}`, "", `[{user a}] 5 map[model:"m"]`},
		"CSV":           {"ID,Prompt,Max Tokens,Temperature\n1,\"Yes, \"\"or\"\"\nno\",12.0,0.5\n", "", "[{user Yes, \"or\"\nno}] 12 map[temperature:0.5]"},
		"titled CSV":    {"Export\n\nask;temperature\n;\n42;0,5\n", "Ask", "[{user 42}] 9 map[temperature:0.5]"},
		"named key":     {`{"prompt": "no", "article": "a", "label": 1}`, "article", "[{user a}] 9 map[]"},
		"named chat":    {`{"chosen": [{"role": "user", "content": "a"}]}`, "chosen", "[{user a}] 9 map[]"},
		"named turns":   {`{"turns": ["a", "b"]}`, "turns", "[{user a}] 9 map[]"},
		"system column": {`{"question": "a", "system_prompt": "b"}`, "", "[{system b} {user a}] 9 map[]"},
	} {
		r := next(open(t, Options{PromptFile: write(t, c.text), PromptColumn: c.column, OutputTokens: 9}).Start(Calibration{}, 0))
		if got := fmt.Sprintf("%s %d %s", untagged(r), r.OutputTokens, r.Fields); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// PyArrow wrote the file, with its default options. Its rows have id, question, messages, max_tokens and temperature.
func TestParquet(t *testing.T) {
	for column, want := range map[string][]string{
		"":         {"[{system Be brief.} {user Why?}] 5 map[temperature:0.5]", "[{user Grüß Gott}] 9 map[]"},
		"question": {"[{user One}] 5 map[temperature:0.5]", "[{user Two}] 9 map[]"},
	} {
		source := open(t, Options{PromptFile: "testdata/prompts.parquet", PromptColumn: column, OutputTokens: 9}).Start(Calibration{}, 0)
		for _, want := range want {
			r := next(source)
			if got := fmt.Sprintf("%s %d %s", untagged(r), r.OutputTokens, r.Fields); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
}

func TestPromptFileErrors(t *testing.T) {
	for _, c := range [][2]string{
		{"", "the file has no prompts"},
		{"{\"prompt\": \"a\"}\nWhat is Go?", "line 2: invalid character"},
		{jsonLines[:len(jsonLines)-9], "line 3: unexpected end of JSON input"},
		{`{"title": "a"}`, `line 1: expected one of messages, prompt`},
		{`["a", 1]`, `item 2: expected a JSON object or a string`},
		{`{"prompt": [1, 2]}`, "line 1: prompt: expected a string"},
		{`{"prompt": "caf` + "\xe9" + `"}`, "line 1: expected UTF-8"},
		{`{"prompt": "a", "max_tokens": 0}`, "line 1: the output length is 0"},
		{`{"messages": "a"}`, "line 1: expected messages to be a JSON list"},
		{`{"messages": [{"content": "a"}]}`, "line 1: message 1: expected a role"},
		{`{"url": "/v1/moderations", "body": {"input": "a"}}`, `line 1: the url is "/v1/moderations"`},
		{`{"input": ["a"]}` + "\n" + `{"query": "a", "documents": ["b"]}`, "line 2: this is a request for rerank, after some for embeddings"},
		{"id,prompt\n1,Yes, or no", "line 2: expected 2 fields as in the header, found 3"},
		{"prompt,top_p\nHi,high", `line 2: top_p is "high"`},
		{"PAR1 and no more", "expected a whole Parquet file"},
		{`{"messages": [{"role": "system", "content": "a"}]}`, "line 1: expected a message beside the system prompt"},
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
		file := newPromptFile(Options{Turns: 3})
		_, err := textfile.Parse(strings.NewReader(text), func(r *bufio.Reader) (*promptFile, error) { return file, file.readText(r, "") })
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
				if _, err := new(openai.Template).Body(r.Messages, r.OutputTokens, r.Fields); r.OutputTokens < 1 || err != nil {
					t.Fatalf("%+v: %v", r, err)
				}
			}
		}
	})
}
