package main

import (
	"errors"
	"fmt"
	"math"

	"gpubooster/loadtest"
	"gpubooster/loadtest/trace"
	"gpubooster/loadtest/workload"
)

// promptFileFlags say how the entries of a prompt file would be sent.
type promptFileFlags struct {
	PromptColumn  string  `placeholder:"NAME" help:"The column or key that holds the prompt."`
	Conversations int     `default:"64" help:"Conversations that take turns at a time."`
	Rate          float64 `default:"1" help:"Requests a second, for the forecast."`
}

// readTrace reads a trace, or else makes one of a prompt file.
func (f *promptFileFlags) readTrace(path string) (*trace.Trace, error) {
	const slowest = 0.001
	if f.Conversations < 1 || !(f.Rate >= slowest) || math.IsInf(f.Rate, 1) {
		return nil, fmt.Errorf("--conversations must be at least 1, and --rate at least %g", slowest)
	}
	t, traceErr := trace.Read(path)
	if !trace.IsUnknown(traceErr) {
		return t, traceErr
	}
	t, err := workload.AsTrace(path, workload.TraceOptions{
		Column: f.PromptColumn, OutputTokens: loadtest.Defaults().Workload.OutputTokens, Conversations: f.Conversations, Rate: f.Rate,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("as a trace: %w", traceErr), fmt.Errorf("as a prompt file: %w", err))
	}
	return t, nil
}
