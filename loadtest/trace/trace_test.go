package trace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"gpubooster/loadtest/textfile"
)

const (
	mooncake = `{"timestamp": 2500, "input_length": 1030, "output_length": 7, "hash_ids": [0, 1, 18446744073709551615]}
{"timestamp": 1000, "input_length": 600, "output_length": 5, "hash_ids": [0, 2]}
{"timestamp": 1000, "input_length": 9, "output_length": 1, "hash_ids": [-3]}
`
	bailian = `{"chat_id": 7, "parent_chat_id": -1, "timestamp": 61.114, "input_length": 20, "output_length": 3, "type": "text", "turn": 1, "hash_ids": [1, 2]}
{"chat_id": 8, "parent_chat_id": 2, "timestamp": 62, "input_length": 16, "output_length": 4, "type": "text", "turn": 4, "hash_ids": [9]}
{"chat_id": 9, "parent_chat_id": 7, "timestamp": 63.114, "input_length": 30, "output_length": 5, "type": "text", "turn": 2, "hash_ids": [1, 3]}
{"chat_id": 10, "parent_chat_id": 9, "timestamp": 64.114, "input_length": 40, "output_length": 6, "type": "text", "turn": 3, "hash_ids": [1, 4, 5]}
`
	azure = `TIMESTAMP,ContextTokens,GeneratedTokens
2023-11-16 23:59:59.6805900,1374,44
2023-11-17 00:00:01.0000000,396,109
`
	burst = `Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,Log Type
5,a,2,ChatGPT,472,18,490,Conversation log
6,,0,ChatGPT,0,0,0,API log
7.5,,1,GPT-4,30,2,32,API log
45,a,9,ChatGPT,1087,230,1317,Conversation log
`
)

const ms = time.Millisecond

func row(at time.Duration, input, output int, blocks []int64, session, turn int) Request {
	return Request{At: at, InputTokens: input, OutputTokens: output, Blocks: blocks, Session: session, Turn: turn}
}

var samples = map[string]*Trace{
	mooncake: {Format: Mooncake, BlockTokens: 512, Requests: []Request{
		row(0, 600, 5, []int64{0, 2}, 0, 0),
		row(0, 9, 1, []int64{-3}, 1, 0),
		row(1500*ms, 1030, 7, []int64{0, 1, -1}, 2, 0),
	}},
	bailian: {Format: Bailian, BlockTokens: 16, Requests: []Request{
		row(0, 20, 3, []int64{1, 2}, 0, 0),
		row(886*ms, 16, 4, []int64{9}, 1, 0),
		row(2000*ms, 30, 5, []int64{1, 3}, 0, 1),
		row(3000*ms, 40, 6, []int64{1, 4, 5}, 0, 2),
	}},
	azure: {Format: Azure, BlockTokens: 0, Requests: []Request{
		row(0, 1374, 44, nil, 0, 0),
		row(1319410*time.Microsecond, 396, 109, nil, 1, 0),
	}},
	burst: {Format: BurstGPT, BlockTokens: 0, Requests: []Request{
		row(0, 472, 18, nil, 0, 0),
		row(2500*ms, 30, 2, nil, 1, 0),
		row(40000*ms, 1087, 230, nil, 0, 1),
	}, Failed: 1},
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "day.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func replace(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func TestFormatsAsPeopleSaveThem(t *testing.T) {
	for text, want := range samples {
		ways := map[string]func(string) string{
			"plain":           replace(),
			"from Windows":    func(s string) string { return "\ufeff" + replace("\n", "\r\n")(s) },
			"empty lines":     func(s string) string { return "\n" + replace("\n", "\n \n")(s) },
			"no last newline": strings.TrimSpace,
			"capitals":        strings.ToUpper,
			"UTF-16": func(s string) string {
				s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
				return s
			},
		}
		if want.BlockTokens == 0 {
			ways["title"] = func(s string) string { return "Monday's \"trace\"\n,,\n" + s + ",,\n" }
			ways["semicolons"] = replace(",", ";", "7.5", "7,5")
			ways["tabs"] = replace(",", "\t")
			ways["spaces"] = replace(",", " , ")
			ways["repeated header"] = func(s string) string { return s + strings.Split(s, "\n")[0] }
			ways["data frame"] = replace(",44", ",44.0", " 00:00:01.0000000", "T01:00:01+01:00")
		}
		for name, save := range ways {
			got, err := Read(write(t, save(text)))
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s, %s: %v\n%s", want.Format, name, err, diff)
			}
		}
	}
}

func TestErrorsNameFileLineAndCause(t *testing.T) {
	for _, c := range [][2]string{
		{"", "line 1: expected a Mooncake or Bailian trace"},
		{"a,b\n1,2\n", "line 1: expected a Mooncake or Bailian trace"},
		{`{"prompt": "hello"}`, "line 1: expected a Mooncake or Bailian trace"},
		{"\x1f\x8b\x08\x00", "expected text, found application/x-gzip; unpack"},
		{"[\n" + mooncake, "item 2: invalid character"},
		{mooncake[:len(mooncake)-5], "line 3: expected one whole JSON object"},
		{replace(`"timestamp": 2500, `, "")(mooncake), "line 1: timestamp is missing; expected milliseconds"},
		{replace("2500", "1e30")(mooncake), `line 1: timestamp is "1e30"`},
		{replace("600", "-600")(mooncake), `line 2: input_length is "-600"`},
		{replace("600", "60000")(mooncake), "line 2: hash_ids has 2 ids for 60000 tokens; expected 118"},
		{replace("[-3]", `["x"]`)(mooncake), "line 3: an id in hash_ids"},
		{replace("[-3]", "3")(mooncake), `line 3: hash_ids is "3"; expected a list`},
		{bailian + `{"timestamp":0,"input_length":1,"output_length":1}`, "line 5: chat_id is missing"},
		{strings.Split(azure, "\n")[0], "the trace has no requests"},
		{"title\n" + azure[:len(azure)-6], "line 4: expected 3 fields as in the header, found 2"},
		{replace("1374", "1,374")(azure), "line 2: expected 3 fields as in the header, found 4"},
		{replace("1374", "1.000")(azure), `line 2: ContextTokens is "1.000"`},
		{replace("2023-11-17", "01/02/2024")(azure), "line 3: TIMESTAMP is \"01/02/2024 00:00:01.0000000\"; expected a time such as"},
		{replace("396", `"396`)(azure), "line 3: extraneous or missing"},
		{replace("\n", "\r")(azure), "line 1 ends in a lone carriage return"},
		{replace("7.5", "NaN")(burst), `line 4: Timestamp is "NaN"; expected seconds`},
	} {
		if _, err := Read(write(t, c[0])); err == nil || !strings.Contains(err.Error(), "day.txt: "+c[1]) {
			t.Errorf("got %v, want %q", err, c[1])
		}
	}
}

func TestLimits(t *testing.T) {
	path := write(t, mooncake)
	if err := os.Truncate(path, textfile.MaxSize+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "larger than 2 GiB") {
		t.Errorf("a large file: %v", err)
	}
	path = write(t, mooncake+strings.Repeat("[", textfile.MaxLine+1))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "line 4 is longer than 64 MiB") {
		t.Errorf("a long line: %v", err)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	for _, start := range []string{"", `{"hash_ids":`} {
		_, err := Read(write(t, mooncake+start+strings.Repeat("[", 20<<20)))
		if err == nil || !strings.Contains(err.Error(), "line 4: expected one whole JSON object a line") {
			t.Errorf("after %q: %.200v", start, err)
		}
	}
}

const published = "../../../shared/data/traces/"

func readPublished(t *testing.T, name string) *Trace {
	t.Helper()
	trace, err := Read(published + name)
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return trace
}

func TestPublishedMooncakeTrace(t *testing.T) {
	trace := readPublished(t, "conversation_trace.jsonl")
	var input, output, references, hits int
	seen := map[int64]bool{}
	for _, r := range trace.Requests {
		input, output, references = input+r.InputTokens, output+r.OutputTokens, references+len(r.Blocks)
		for i := 0; i < len(r.Blocks) && seen[r.Blocks[i]]; i++ {
			hits++
		}
		for _, id := range r.Blocks {
			seen[id] = true
		}
	}
	n := len(trace.Requests)
	got := []int{n, input, (output + n/2) / n, references, len(seen), hits}
	if want := []int{12_031, 144_793_823, 343, 288_500, 182_790, 105_710}; !slices.Equal(got, want) {
		t.Errorf("requests, input, mean output, references, blocks, hits: got %v, want %v", got, want)
	}
}

func TestPublishedAzureTrace(t *testing.T) {
	trace := readPublished(t, "AzureLLMInferenceTrace_conv.csv")
	var input, output int
	for _, r := range trace.Requests {
		input, output = input+r.InputTokens, output+r.OutputTokens
	}
	if got, want := []int{len(trace.Requests), input, output}, []int{19_366, 22_361_870, 4_088_665}; !slices.Equal(got, want) {
		t.Errorf("requests, input, output: got %v, want %v", got, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{mooncake, bailian, azure, burst} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := textfile.Parse(strings.NewReader(text), parse)
		if err != nil {
			return
		}
		var last time.Duration
		turns := map[int]int{}
		for i, r := range trace.Requests {
			if r.At < last || i == 0 && r.At != 0 || r.Session > len(turns) || r.Turn != turns[r.Session] ||
				min(r.InputTokens, r.OutputTokens) < 0 || max(r.InputTokens, r.OutputTokens) > MaxTokens ||
				len(r.Blocks) > 0 && (len(r.Blocks)-1)*trace.BlockTokens >= r.InputTokens {
				t.Fatalf("request %d is %+v", i, r)
			}
			last = r.At
			turns[r.Session]++
		}
	})
}
