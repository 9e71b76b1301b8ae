// Package workloadflags holds the command-line flags that describe a workload.
package workloadflags

import (
	"cmp"

	"gpubooster/internal/forecast"
	"gpubooster/loadtest"
	"gpubooster/loadtest/workload"
)

// Flags say what the requests hold.
type Flags struct {
	InputTokens  tokenRange `placeholder:"N" help:"Tokens in each prompt: a number, a range such as 819-1024, or normal:mean=1000,sd=200 or lognormal:mean=1000,sd=800. Default: 512."`
	OutputTokens tokenRange `placeholder:"N" help:"Tokens in each reply, in the same forms. Default: what a file says, or else 256."`
	SharedPrefix float64    `placeholder:"SHARE" help:"Share of each prompt, from 0 to 1, that others have too."`
	Prefixes     int        `default:"1" help:"Number of different shared prefixes."`
	Turns        int        `default:"1" help:"Turns in each conversation."`
	ThinkTime    pauseRange `placeholder:"TIME" help:"Pause between a reply and the same user's next request, such as 2s or 1s-5s."`
	BatchSize    int        `placeholder:"N" help:"Inputs in each request for embeddings, or documents to rerank. Default: 1."`
	PromptFile   string     `placeholder:"FILE" help:"Take prompts or whole requests from a JSON, JSONL, CSV, Parquet or text file."`
	PromptColumn string     `placeholder:"NAME" help:"The column or key of that file that holds the prompt."`
	Trace        string     `placeholder:"FILE" help:"Replay the tap's trace, or a Mooncake, Bailian, Azure or BurstGPT one."`
	Seed         uint64     `default:"1" help:"Seed of the prompts and arrivals."`
	ReusePrompts bool       `help:"Send the same prompts as any run with this seed, so that a cache may hold them."`
}

func (f *Flags) input() tokenRange {
	return f.InputTokens.or(loadtest.Defaults().Workload.InputTokens)
}

func (f *Flags) output() tokenRange {
	return f.OutputTokens.or(loadtest.Defaults().Workload.OutputTokens)
}

// StatesLengths reports whether a length was given.
func (f *Flags) StatesLengths() bool {
	return f.InputTokens != tokenRange{} || f.OutputTokens != tokenRange{}
}

// Lengths returns those of prompts and replies as a forecast has them, if it can.
func (f *Flags) Lengths() (prompt, output forecast.Lengths, err error) {
	prompt, promptErr := f.input().forecastLengths()
	output, outputErr := f.output().forecastLengths()
	return prompt, output, cmp.Or(promptErr, outputErr)
}

// Apply sets the workload of a load test.
func (f *Flags) Apply(o *loadtest.Options) {
	input, output := f.input(), f.output()
	o.ReusePrompts = f.ReusePrompts
	o.Workload = workload.Options{
		InputTokens: input.most, LeastInputTokens: input.least, InputDistribution: input.distribution,
		OutputTokens: output.most, LeastOutputTokens: output.least, OutputDistribution: output.distribution,
		OutputIsStated: f.OutputTokens != tokenRange{},
		SharedPrefix:   f.SharedPrefix, Prefixes: f.Prefixes, Turns: f.Turns, ThinkTime: workload.ThinkTime(f.ThinkTime), BatchSize: f.BatchSize,
		PromptFile: f.PromptFile, PromptColumn: f.PromptColumn, TraceFile: f.Trace, Seed: f.Seed, Shards: 1,
	}
}
