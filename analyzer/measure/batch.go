package measure

import (
	"context"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/timespan"
)

// readBatch fetches the counters and gauges of a batch, or only its tokens.
func (r *run) readBatch(ctx context.Context, b batch, tokensOnly bool) ([]*readings, error) {
	cumulative := r.names.where(isCumulative)
	if tokensOnly {
		cumulative = r.names.where(isThroughput)
	}
	all, of := make([]*readings, len(b.targets)), map[*target]*readings{}
	for i, t := range b.targets {
		all[i] = &readings{target: t, byLabels: map[model.Fingerprint]*counter{}, scrapeBefore: map[model.Time]model.Time{}}
		of[t] = all[i]
	}
	// Recording rules are checked against the tokens of every deployment.
	if !tokensOnly {
		if b = r.chosenPart(b); len(b.targets) == 0 {
			return all, nil
		}
	}
	for _, t := range b.targets {
		if err := r.probe(ctx, of[t], cumulative, b.targets); err != nil {
			return nil, err
		}
	}

	atEdges := func(grid timespan.Grid, names []string, into func(*counter) *[]promapi.Point) error {
		if len(names) == 0 {
			return nil
		}
		// Unlike other functions, last_over_time keeps the metric name.
		found, err := r.client.InnerEdges(ctx, grid, over("last_over_time", r.selectBatch(b).Named(names...), lookback))
		for _, s := range found {
			metric, known := r.names.of(s.Labels)
			if d := of[ownerOf(s.Labels, b.targets)]; d != nil && known {
				c := d.counter(s.Labels, metric)
				*into(c), c.nativeAtEdges = append(*into(c), s.Points...), append(c.nativeAtEdges, s.Native...)
			}
		}
		return err
	}
	if err := atEdges(r.grid, cumulative, func(c *counter) *[]promapi.Point { return &c.atEdges }); err != nil {
		return nil, err
	}
	for _, d := range all {
		d.expandNative()
	}
	if tokensOnly {
		return all, nil
	}
	if err := atEdges(r.fine, r.names.where(isThroughput), func(c *counter) *[]promapi.Point { return &c.atFineEdges }); err != nil {
		return nil, err
	}
	for _, name := range referenceNames(b.targets...) {
		if !isThroughput(r.names[name]) {
			continue
		}
		// Prometheus 2.42 reads from the start of a request at every step of timestamp().
		const stepsAtOnce = 240
		for edges := range slices.Chunk(r.fine.Edges[1:r.fine.Len()], stepsAtOnce) {
			found, err := r.client.Range(ctx, "timestamp("+r.selectBatch(b).Named(name).String()+")", edges[0], edges[len(edges)-1], r.fine.Step)
			if err != nil {
				return nil, err
			}
			for _, s := range found {
				if d := of[ownerOf(s.Labels, b.targets)]; d != nil {
					for _, p := range s.Points {
						d.scrapeBefore[p.T] = max(d.scrapeBefore[p.T], model.Time(math.Round(p.V*1000)))
					}
				}
			}
		}
	}

	for _, name := range r.names.where(func(m catalog.Metric) bool { return m.Signal.IsGauge() }) {
		gauges, err := r.readGauge(ctx, r.grid, nil, r.selectBatch(b), name, foldMean, foldMax)
		if err != nil {
			return nil, err
		}
		for _, g := range gauges {
			if d := of[ownerOf(g.labels, b.targets)]; d != nil {
				d.gauges = append(d.gauges, g)
			}
		}
	}
	return all, nil
}

func isThroughput(m catalog.Metric) bool {
	return m.Signal == catalog.OutputTokens || m.Signal == catalog.PromptTokens
}
