package diagnose

import (
	"fmt"

	"gonum.org/v1/gonum/stat"

	"gpubooster/internal/catalog"
)

// smallBatch is the most running requests at which a step still costs about as much as reading the weights.
const smallBatch = 16

// gapAlone estimates the token gap of a request that runs alone, from how the gap grew with the batch
// over the whole range. ok is false unless batches of very different sizes were seen.
func (s *scene) gapAlone() (gap float64, ok bool) {
	var batches, gaps []float64
	for i := s.Whole.First; i < s.Whole.End; i++ {
		step := &s.Whole.Group.Steps[i]
		if batch, gap := meanOf(step, catalog.RunningRequests), meanOf(step, catalog.ITL); batch > 0 && gap > 0 {
			batches, gaps = append(batches, batch), append(gaps, gap)
		}
	}
	mean, deviation := stat.MeanStdDev(batches, nil)
	if len(batches) < 5 || deviation < mean/3 {
		return 0, false
	}
	base, slope := stat.LinearRegression(batches, gaps, nil, false)
	return base + slope, base > 0 && slope >= 0
}

// batchSlowsTokens reports whether the slow steps' gaps were mostly due to the size of their batches.
func (s *scene) batchSlowsTokens() bool {
	if alone, ok := s.gapAlone(); ok {
		return alone < s.slow.mean(catalog.ITL)/2 && s.slow.mean(catalog.RunningRequests) > 2
	}
	return s.slow.mean(catalog.RunningRequests) > smallBatch
}

// describeGaps splits the slow steps' token gap into that of one request and what the batch adds.
func (s *scene) describeGaps() string {
	alone, ok := s.gapAlone()
	if !ok {
		return ""
	}
	return fmt.Sprintf(" The mean token gap was %s; by its growth with the batch, one request alone has about %s.", seconds(s.slow.mean(catalog.ITL)), seconds(alone))
}
