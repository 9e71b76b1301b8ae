package workload

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func saved(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestARecordedTurnRepeatsTheServersReply(t *testing.T) {
	w, err := Open(Options{TraceSpeed: 2, TraceFile: saved(t, `{"timestamp":0,"input_length":20,"output_length":10,"block_tokens":16,"duration":500,"reply_id":7,"hash_ids":[1,2]}
{"timestamp":2500,"input_length":45,"output_length":5,"block_tokens":16,"continues":7,"hash_ids":[1,3,4]}`)})
	if err != nil || w.Len() != 1 {
		t.Fatal(w, err)
	}
	session, _ := w.Start(Calibration{}, 0).Next()
	first, _ := session.Next("")
	second, _ := session.Next("the reply")
	if _, more := session.Next("another"); more || !session.NeedsReply() || session.Pause(1) != time.Second || len(second.Messages) != 3 {
		t.Fatalf("%+v after %v", second, session.Pause(1))
	}
	if m := second.Messages; m[0].Content != first.Messages[0].Content || m[1].Content != "the reply" || len(strings.Fields(m[2].Content)) != 45-20-10 {
		t.Errorf("%+v", m)
	}
}

func TestAPromptFileAsATrace(t *testing.T) {
	system := strings.Repeat("rule", 160)
	entry := func(question string) string {
		return `{"conversations":[{"from":"system","value":"` + system + `"},{"from":"human","value":"` + strings.Repeat(question, 300) +
			`"},{"from":"gpt","value":"` + system + `"},{"from":"human","value":"more"}]}` + "\n"
	}
	got, err := AsTrace(saved(t, entry("a")+entry("b")), TraceOptions{OutputTokens: 9, Conversations: 2, Rate: 1})
	if err != nil || len(got.Requests) != 4 {
		t.Fatal(got, err)
	}
	a, b, nextA := got.Requests[0], got.Requests[1], got.Requests[2]
	if !slices.Equal(a.Blocks[:10], b.Blocks[:10]) || a.Blocks[10] == b.Blocks[10] || a.OutputTokens != 160 {
		t.Errorf("the system prompt has ten blocks: %+v, %+v", a, b)
	}
	if whole := a.InputTokens / 16; !slices.Equal(a.Blocks[:whole], nextA.Blocks[:whole]) || !nextA.RepeatsReply || nextA.OutputTokens != 9 {
		t.Errorf("%+v follows %+v", nextA, a)
	}
}
