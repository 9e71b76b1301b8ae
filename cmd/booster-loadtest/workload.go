package main

import (
	"gpubooster/loadtest"
	"gpubooster/loadtest/workload"
)

// workloadFlags say what the requests hold.
type workloadFlags struct {
	InputTokens  tokenRange `default:"512" help:"Tokens in each prompt, or a range such as 819-1024."`
	OutputTokens tokenRange `default:"256" help:"Tokens in each reply, or a range."`
	SharedPrefix float64    `placeholder:"SHARE" help:"Share of each prompt, from 0 to 1, that others have too."`
	Prefixes     int        `default:"1" help:"Number of different shared prefixes."`
	Turns        int        `default:"1" help:"Turns in each conversation."`
	PromptFile   string     `placeholder:"FILE" help:"Take prompts from a JSONL or ShareGPT file."`
	Trace        string     `placeholder:"FILE" help:"Replay a Mooncake, Bailian, Azure or BurstGPT trace."`
	Seed         uint64     `default:"1" help:"Seed of the prompts and arrivals."`
	ReusePrompts bool       `help:"Send the same prompts as any run with this seed, so that a cache may hold them."`
}

func (f *workloadFlags) apply(o *loadtest.Options) {
	o.ReusePrompts = f.ReusePrompts
	o.Workload = workload.Options{
		InputTokens: f.InputTokens.most, LeastInputTokens: f.InputTokens.least,
		OutputTokens: f.OutputTokens.most, LeastOutputTokens: f.OutputTokens.least,
		SharedPrefix: f.SharedPrefix, Prefixes: f.Prefixes, Turns: f.Turns,
		PromptFile: f.PromptFile, TraceFile: f.Trace, Seed: f.Seed, Shards: 1,
	}
}
