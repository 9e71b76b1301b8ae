package resultfile

import (
	"cmp"
	"fmt"
	"regexp"

	"gpubooster/loadtest/result"
)

func isGuideLLM(o object) bool {
	levels := o.objects("benchmarks")
	return len(levels) > 0 && levels[0].has("metrics")
}

// The lengths of synthetic data, as in "prompt_tokens=256,output_tokens=128".
var (
	guideLLMInput  = regexp.MustCompile(`\bprompt_tokens\W{1,4}(\d{1,9})`)
	guideLLMOutput = regexp.MustCompile(`\boutput_tokens\W{1,4}(\d{1,9})`)
)

// readGuideLLM reads one level of a report, in the layout of any release.
func readGuideLLM(top, level object) *result.Run {
	r := newRun("guidellm", level.file.path)
	metrics, config := level.at("metrics"), level.at("config")

	strategy := firstOf(config.at("strategy"), level.at("args", "strategy"), level.at("scheduler", "strategy"))
	data := cmp.Or(level.at("request_loader").text("data"), top.at("args").text("data"), top.at("config", "spec").text("data"))
	r.Scenario = result.Scenario{
		Model: cmp.Or(level.at("worker").text("backend_model"), config.at("backend").text("model"), top.at("config", "spec", "backend").text("model"), top.at("args").text("model")),
		Rate:  strategy.setting("rate"), Concurrency: int(strategy.setting("streams")),
		InputTokens: whole(part(guideLLMInput, data)), OutputTokens: whole(part(guideLLMOutput, data)),
	}
	kind := strategy.text("type_")
	if kind == "synchronous" {
		r.Scenario.Concurrency = 1
	}
	switch s := r.Scenario; {
	case s.Rate > 0:
		r.Name += fmt.Sprintf(" r%.4g", s.Rate)
	case s.Concurrency > 0:
		r.Name += fmt.Sprintf(" c%d", s.Concurrency)
	case kind != "":
		r.Name += " " + kind
	}

	totals := firstOf(level.at("request_totals"), metrics.at("request_totals"))
	if !totals.has("successful") {
		level.fail(`expected the key "request_totals", with "successful"`)
	}
	r.Requests = result.Requests{OK: orZero(totals.count("successful")), Failed: totals.count("errored"), Cut: orZero(totals.count("incomplete"))}
	r.DurationSeconds = level.number("duration")
	mean := func(name string) *float64 { return metrics.at(name, "successful").number("mean") }
	r.RequestRate, r.OutputRate, r.TotalRate = mean("requests_per_second"), mean("output_tokens_per_second"), mean("tokens_per_second")
	r.InputTokens, r.OutputTokens = tokens(times(mean("prompt_token_count"), r.Requests.OK)), tokens(times(mean("output_token_count"), r.Requests.OK))

	r.TTFT = guideLLMLatency(metrics.at("time_to_first_token_ms", "successful"), milliseconds)
	r.E2E = guideLLMLatency(metrics.at("request_latency", "successful"), seconds)
	// Its ITL is a mean for each request, and so our TPOT. Its TPOT divides by
	// one token more, and it does not keep the gaps between chunks.
	r.TPOT = guideLLMLatency(metrics.at("inter_token_latency_ms", "successful"), milliseconds)
	return r
}

func guideLLMLatency(o object, perSecond float64) *result.Latency {
	d := new(distribution).addStatistics(o, "", perSecond)
	percentiles := o.at("percentiles")
	for _, key := range percentiles.keys() {
		name := cmp.Or(map[string]string{"p001": "p0.1", "p999": "p99.9"}[key], key)
		d.set(name, over(percentiles.number(key), perSecond))
	}
	return d.latency()
}

// firstOf returns the first object that is there.
func firstOf(objects ...object) object {
	for _, o := range objects {
		if o.IsObject() {
			return o
		}
	}
	return objects[0]
}
