package resultfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"gpubooster/internal/jsonscan"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/textfile"
)

// The files of one AIPerf run.
const (
	aiperfSummary = "profile_export_aiperf.json"
	aiperfRecords = "profile_export.jsonl"
)

// aiperfMetrics returns the object that holds the metrics, which the oldest files nest.
func aiperfMetrics(o object) object { return firstOf(o.at("records"), o) }

func isAIPerf(o object) bool {
	m := aiperfMetrics(o)
	return m.at("request_count").has("avg") || m.at("error_request_count").has("avg") || m.at("request_latency").has("avg")
}

func readAIPerf(o object) *result.Run {
	r := newRun("aiperf", o.file.path)
	m := aiperfMetrics(o)
	r.Scenario = aiperfScenario(o)
	r.Interrupted = o.fields["was_cancelled"].Bool() || o.has("is_complete") && !o.fields["is_complete"].Bool()

	m.require("request_count", "error_request_count")
	r.Requests = result.Requests{OK: orZero(m.at("request_count").count("avg")), Failed: m.at("error_request_count").count("avg")}
	if o.has("error_summary") {
		r.Failures = map[string]*result.Failure{}
		failed := 0
		for _, e := range o.objects("error_summary") {
			details, n := e.at("error_details"), orZero(e.count("count"))
			cause := cmp.Or(details.text("type", "code"), "error")
			r.Failures[cause] = cmp.Or(r.Failures[cause], &result.Failure{Example: details.text("message")})
			r.Failures[cause].Count, failed = r.Failures[cause].Count+n, failed+n
		}
		r.Requests.Failed = cmp.Or(r.Requests.Failed, &failed)
	}

	average := func(name, unit string) *float64 {
		metric := m.at(name)
		if metric.has("avg") && metric.text("unit") != unit {
			metric.fail(fmt.Sprintf("the unit of %s is %q; expected %q", name, metric.text("unit"), unit))
		}
		return metric.number("avg")
	}
	r.InputTokens, r.OutputTokens = tokens(average("total_isl", "tokens")), tokens(average("total_osl", "tokens"))
	r.RequestRate, r.Goodput = average("request_throughput", "requests/sec"), average("goodput", "requests/sec")
	r.OutputRate, r.TotalRate = average("output_token_throughput", "tokens/sec"), average("total_token_throughput", "tokens/sec")
	if duration := m.at("benchmark_duration"); duration.has("avg") {
		r.DurationSeconds = over(duration.number("avg"), aiperfUnit(duration))
	}

	latency := func(metric object) *result.Latency {
		if !metric.IsObject() {
			return nil
		}
		return new(distribution).addStatistics(metric, "", aiperfUnit(metric)).latency()
	}
	r.TTFT, r.E2E = latency(firstOf(m.at("time_to_first_token"), m.at("ttft"))), latency(m.at("request_latency"))
	// Its ITL is a mean for each request, and so our TPOT.
	r.TPOT, r.ITL = latency(m.at("inter_token_latency")), latency(m.at("inter_chunk_latency"))
	return r
}

// aiperfUnit returns how many of a metric's unit make a second.
func aiperfUnit(metric object) float64 {
	unit := metric.text("unit")
	perSecond, known := map[string]float64{"sec": seconds, "s": seconds, "ms": milliseconds, "us": 1e6, "ns": 1e9}[unit]
	if !known {
		metric.fail(fmt.Sprintf("the unit is %q; expected sec, ms, us or ns", unit))
		return 1
	}
	return perSecond
}

// readAIPerfRecords sums a file that has a line for each request.
func readAIPerfRecords(path string) (*result.Run, error) {
	fold, err := textfile.Read(path, func(text *bufio.Reader) (*result.Fold, error) {
		var fold result.Fold
		return &fold, textfile.Lines(text, func(line []byte) error { return addAIPerfRecord(&fold, withoutNaN(line)) })
	})
	if err != nil {
		return nil, err
	}
	run := newRun("aiperf", path)
	fold.Into(run)
	if _, err := os.Stat(filepath.Join(filepath.Dir(path), aiperfSummary)); err == nil {
		run.Warnings = append(run.Warnings, "These figures are of the requests in "+filepath.Base(path)+". Name its folder for AIPerf's own summary.")
	}
	return fromRecords(run)
}

func addAIPerfRecord(fold *result.Fold, line []byte) error {
	f := &file{}
	o := f.object(gjson.ParseBytes(line))
	meta, m := o.at("metadata"), o.at("metrics")
	start, end := meta.fields["request_start_ns"].Int(), meta.fields["request_end_ns"].Int()
	if !jsonscan.ValidBytes(line) || start <= 0 {
		return errors.New("expected one whole JSON object a line, with metadata.request_start_ns")
	}
	if meta.text("benchmark_phase") == "warmup" {
		return nil
	}
	duration := func(metric object) *float64 {
		if !metric.has("value") {
			return nil
		}
		return over(metric.number("value"), aiperfUnit(metric))
	}
	r := result.Record{
		Dispatch: float64(start) / 1e9, Finish: float64(max(start, end)) / 1e9,
		InputLength: orZero(m.at("input_sequence_length").count("value")), ActualOutputTokens: orZero(m.at("output_sequence_length").count("value")),
		TTFT: duration(firstOf(m.at("time_to_first_token"), m.at("ttft"))), TPOT: duration(m.at("inter_token_latency")), Latency: duration(m.at("request_latency")),
	}
	if o.has("error") || meta.fields["was_cancelled"].Bool() {
		r.Cause, r.Error = o.at("error").text("type"), new(cmp.Or(o.at("error").text("message"), "canceled"))
	}
	var gaps []time.Duration
	if chunks := m.at("inter_chunk_latency"); chunks.has("value") {
		perSecond := aiperfUnit(chunks)
		for _, gap := range items(chunks.fields["value"]) {
			gaps = append(gaps, time.Duration(orZero(f.number("inter_chunk_latency", gap))/perSecond*1e9))
		}
	}
	fold.Add(&r, gaps)
	return f.err
}
