package analyzer

import (
	"context"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/timespan"
)

// Measure reads a span of history without judging it.
func (a *Analyzer) Measure(ctx context.Context, span timespan.Span) (*measure.Measurement, error) {
	request := a.request
	request.Span, request.Watch = span, a.config.All()
	return measure.Measure(ctx, a.client, request)
}
