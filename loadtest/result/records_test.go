package result_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/loadtest/result"
)

func readRecords(t *testing.T, text string, bad result.BadLines) (all []result.Record, skipped result.Skipped, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), result.RecordsFile)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	skipped, err = result.ReadRecords(path, bad, func(r *result.Record) {
		var kept result.Record
		if line, err := json.Marshal(r); err != nil || json.Unmarshal(line, &kept) != nil {
			t.Fatal(r, err)
		}
		all = append(all, kept)
	})
	return all, skipped, err
}

// full has no field at its zero value.
var full = result.Record{
	RequestID: "a\"é", SessionID: "b", TurnID: 1, TraceTimestamp: new(2.5), InputLength: 3, OutputLength: 4, RequestType: "c",
	EffectiveInputLength: new(5), CachedTokens: new(6), Latency: new(7.5), TTFT: new(8.5), TPOT: new(9.5), ActualOutputTokens: 10, RequestedOutputTokens: 11,
	FinishReason: new("d"), Error: new("e\n"), Dispatch: 12.5, FirstToken: new(13.5), Finish: 14.5, ProxyID: new("f"), EndpointURL: "g",
	BlockIDs: []int64{-1 << 63, 1<<63 - 1}, Cause: "h", RequestedInputTokens: 15, FirstAnswer: new(16.5), Connect: new(17.5), DispatchDelay: new(18.5),
	Silence: new(1e-9), Estimated: true, Doubt: result.Buffered, Good: true,
}

// Whatever is read is read again the same from what encoding/json makes of it.
func FuzzRecordsAgreeWithEncodingJSON(f *testing.F) {
	line, _ := json.Marshal(full)
	f.Add(string(line))
	f.Fuzz(func(t *testing.T, text string) {
		records, _, _ := readRecords(t, text, result.SkipBadLines)
		for _, r := range records {
			var want result.Record
			line, err := json.Marshal(r)
			if err != nil || json.Unmarshal(line, &want) != nil {
				t.Fatal(err)
			}
			again, _, err := readRecords(t, string(line), result.RefuseBadLines)
			if diff := cmp.Diff([]result.Record{want}, again); diff != "" {
				t.Error(diff, err)
			}
		}
	})
}

func TestALineTornAnywhereLosesNothingElse(t *testing.T) {
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Errorf("give %s a value, to show that it is read", field.Name)
		}
	}
	line, _ := json.Marshal(full)
	for end := 1; end < len(line); end++ {
		got, skipped, err := readRecords(t, string(line)+"\n"+string(line[:end]), result.RefuseBadLines)
		if diff := cmp.Diff([]result.Record{full}, got); diff != "" || err != nil || skipped.Lines != 1 {
			t.Fatal(end, diff, skipped, err)
		}
	}
}

func TestBadLinesAreSkippedOnlyWhenAsked(t *testing.T) {
	const good = `{"t_dispatch_unix": 1, "latency_s": 2}` + "\n"
	text := good + `{"t_dispatch_unix": 1, "latency_s": "slow"}` + "\nlog line\n\n" + good
	if got, skipped, err := readRecords(t, text, result.SkipBadLines); len(got) != 2 || got[1].Finish != 3 || skipped.Lines != 2 || err != nil {
		t.Error(got, skipped, err)
	}
	if _, _, err := readRecords(t, text, result.RefuseBadLines); err == nil || !strings.Contains(err.Error(), `metrics.jsonl: line 2: latency_s is "slow"; expected a number`) {
		t.Error(err)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	for _, start := range []string{"", `{"t_dispatch_unix":`} {
		_, _, err := readRecords(t, start+strings.Repeat("[", 20<<20), result.RefuseBadLines)
		if err == nil || !strings.Contains(err.Error(), "line 1: expected one request's record a line") {
			t.Errorf("after %q: %.200v", start, err)
		}
	}
}
