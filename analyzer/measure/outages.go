package measure

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/deployment"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// findOutages sets the presence of a deployment and its pools. Losing either pool is an outage.
func (r *run) findOutages(ctx context.Context, d *Group, absent *absentees) error {
	var down timespan.Spans
	for _, pool := range d.Pools {
		h := deployment.PoolHistory{
			Range:        r.Span,
			ServedBefore: slices.ContainsFunc(absent.former, func(series model.LabelSet) bool { return r.Of(series).Is(d.ID) }),
			ScalesToZero: slices.ContainsFunc(r.ScalingToZero, func(c deployment.Choice) bool { return c.Has(d.ID) }),
		}
		for _, replica := range pool.Replicas {
			pool.Presence = pool.plus(Presence{Scraped: replica.Scraped, Bridged: replica.Bridged})
			h.Lost, h.Starting = h.Lost.Plus(replica.Down), h.Starting.Plus(replica.Starting)
		}
		// One pod may take over from another between two scrapes.
		pool.Scraped = timespan.Join(pool.Scraped, r.interval*3/2).Minus(pool.Bridged)
		h.Served = pool.Scraped.Plus(pool.Bridged)
		if err := r.readDesired(ctx, pool, &h); err != nil {
			return err
		}
		pool.Down, pool.Off = h.Outages()
		d.Presence, d.Off, down = d.plus(pool.Presence), d.Off.Plus(pool.Off), down.Plus(pool.Down)
	}
	d.Presence = Presence{d.Scraped.Minus(down), d.Bridged.Minus(down), down}
	d.Off = d.Off.Minus(d.Scraped).Minus(d.Bridged).Minus(down)
	return nil
}

// readDesired asks kube-state-metrics about the times in which a pool did not serve. It cannot
// say what was wanted of the pods that a selector picks out.
func (r *run) readDesired(ctx context.Context, pool *Group, h *deployment.PoolHistory) error {
	var workloads []string
	for _, replica := range pool.Replicas {
		if replica.Labels[r.Pod] != "" {
			workloads = append(workloads, r.WorkloadOf(replica.Labels).Name)
		}
	}
	slices.Sort(workloads)
	gaps := timespan.Spans{r.Span}.Minus(h.Served).Lasting(deployment.ShortestOutage)
	if len(workloads) == 0 || r.Engines.Mentions(r.Pod, model.InstanceLabel) {
		return nil
	}
	// A cold start at the beginning of the range follows a zero before it.
	for _, window := range timespan.Join(gaps, r.Span.Duration()/20) {
		window.From = window.From.Add(-deployment.LongestColdStart)
		for _, c := range deployment.Controllers {
			found, err := r.client.Samples(ctx, promql.Metric(c.Metric).OneOf(c.Label, slices.Compact(workloads)...), window)
			if err != nil {
				return err
			}
			for _, s := range found {
				if slices.ContainsFunc(pool.Replicas, func(replica *Replica) bool { return c.Controls(r.Scheme, s.Labels, replica.Labels) }) {
					addDesired(h, s.Points)
				}
			}
		}
	}
	return nil
}

// addDesired lets each sample hold until the next.
func addDesired(h *deployment.PoolHistory, samples []promapi.Point) {
	var wanted, unwanted []timespan.Span
	for i, p := range samples {
		span := timespan.Span{From: p.T, To: p.T.Add(time.Minute)}
		if i+1 < len(samples) && samples[i+1].T.Sub(p.T) <= lookback {
			span.To = samples[i+1].T
		}
		if p.V > 0 {
			wanted = append(wanted, span)
		} else {
			unwanted = append(unwanted, span)
		}
	}
	h.Wanted, h.Unwanted = h.Wanted.Plus(timespan.Join(wanted, 0)), h.Unwanted.Plus(timespan.Join(unwanted, 0))
}
