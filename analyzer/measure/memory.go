package measure

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// shortestRemembered is the shortest range whose finished steps are worth keeping.
const shortestRemembered = 12 * time.Hour

// remember makes the run read finished steps from Request.Memory. The number of the
// references' samples in each step shows whether the history is still what it was.
func (r *run) remember(ctx context.Context, targets []*target) (err error) {
	isWorthKeeping := !r.CloseUp && r.Span.Duration() >= shortestRemembered && len(targets) > 0
	if r.Memory == nil || !isWorthKeeping {
		return nil
	}
	grid := timespan.NewGrid(r.Span, stepFor(r.Span, 2*lookback))
	var counts []string
	for _, name := range referenceNames(targets...) {
		samples := over("count_over_time", r.Targets().Named(name).OneOf(model.BucketLabel, "", "+Inf"), grid.Step)
		counts = append(counts, "("+promql.Or(promql.Sum(nil, samples), "vector(0)")+")")
	}
	r.client, err = r.client.Remembering(ctx, r.Memory, strings.Join(counts, " + "), grid)
	return err
}
