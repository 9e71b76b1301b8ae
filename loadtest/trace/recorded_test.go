package trace

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const recordedRows = `{"timestamp":1800000000000,"input_length":20,"output_length":10,"block_tokens":16,"duration":500,"reply_id":7,"hash_ids":[1,2]}
{"timestamp":1800000002000,"input_length":40,"output_length":5,"block_tokens":16,"duration":100,"continues":7,"hash_ids":[1,3,4]}
{"timestamp":1800000003000,"input_length":40,"output_length":5,"block_tokens":16,"duration":100,"estimated":true,"continues":7,"hash_ids":[1,3,5]}
`

func TestRecordedTraceAsWrittenAndAsPandasSavesIt(t *testing.T) {
	want := &Trace{Format: Recorded, BlockTokens: 16, Estimated: 1, Requests: []Request{
		{InputTokens: 20, OutputTokens: 10, Blocks: []int64{1, 2}},
		{At: 2 * time.Second, InputTokens: 40, OutputTokens: 5, Blocks: []int64{1, 3, 4}, Turn: 1, RepeatsReply: true, Pause: 1500 * time.Millisecond},
		{At: 3 * time.Second, InputTokens: 40, OutputTokens: 5, Blocks: []int64{1, 3, 5}, Session: 1},
	}}
	floats := strings.NewReplacer(`"continues":7`, `"continues":7.0`, `:20,`, `:20.0,`, `[1,`, `[1.0,`, `true`, `1.0`)
	dates := strings.NewReplacer("1800000000000", `"2027-01-15T08:00:00.000"`, "1800000002000", `"2027-01-15T08:00:02.000"`, "1800000003000", `"2027-01-15T08:00:03.000"`)
	seconds := strings.NewReplacer("1800000000000", "1800000000", "1800000002000", "1800000002.0", "1800000003000", "1800000003", "[1,", `["1",`)
	for name, text := range map[string]string{
		"lines": recordedRows, "floats": floats.Replace(recordedRows), "seconds": seconds.Replace(recordedRows), "dates": dates.Replace(recordedRows),
		"list": "[" + strings.ReplaceAll(strings.TrimSpace(recordedRows), "\n", ",\n") + "]",
	} {
		got, err := Read(write(t, text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Error(name, err, diff)
		}
	}
	if _, err := Read(write(t, `{"timestamp":{"0":0},"input_length":{"0":20}}`)); err == nil || !strings.Contains(err.Error(), "orient") {
		t.Error(err)
	}
}
