package measure

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
)

// read fetches the counters and gauges of a batch.
func (r *run) read(ctx context.Context, b batch) ([]*readings, error) {
	all, of := make([]*readings, len(b.targets)), map[*target]*readings{}
	for i, t := range b.targets {
		all[i] = &readings{target: t, byLabels: map[model.Fingerprint]*counter{}, scrapeBefore: map[model.Time]model.Time{}}
		of[t] = all[i]
		if err := r.probe(ctx, all[i], b.targets); err != nil {
			return nil, err
		}
	}

	atEdges := func(grid query.Grid, names []string, into func(*counter) *[]query.Point) error {
		if len(names) == 0 {
			return nil
		}
		// Unlike other functions, last_over_time keeps the metric name.
		found, err := r.client.InnerEdges(ctx, grid, query.Call("last_over_time", r.selectBatch(b).Named(names...).Over(lookback)))
		for _, s := range found {
			metric, known := r.names.of(s.Labels)
			if d := of[ownerOf(s.Labels, b.targets)]; d != nil && known {
				points := into(d.counter(s.Labels, metric))
				*points = append(*points, s.Points...)
			}
		}
		return err
	}
	if err := atEdges(r.grid, r.names.where(isCumulative), func(c *counter) *[]query.Point { return &c.atEdges }); err != nil {
		return nil, err
	}
	if r.tokensOnly {
		return all, nil
	}
	if err := atEdges(r.fine, r.names.where(isThroughput), func(c *counter) *[]query.Point { return &c.atFineEdges }); err != nil {
		return nil, err
	}
	for _, name := range pulseNames(b.targets...) {
		if !isThroughput(r.names[name]) {
			continue
		}
		// Prometheus 2.42 reads from the start of a request at every step of timestamp().
		const stepsAtOnce = 240
		for edges := range slices.Chunk(r.fine.Edges[1:r.fine.Len()], stepsAtOnce) {
			found, err := r.client.Range(ctx, query.Call("timestamp", r.selectBatch(b).Named(name).Now()), edges[0], edges[len(edges)-1], r.fine.Step)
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
		gauges, err := r.readGauge(ctx, nil, r.selectBatch(b), name, foldMean, foldMax)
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

// sameProcess reports whether two targets are two scrapes of one process: they
// differ only in who scraped them, and their pulses read alike.
func sameProcess(a, b *readings) bool {
	place := func(d *readings) model.LabelSet {
		l := d.identity.Clone()
		maps.DeleteFunc(l, func(name model.LabelName, _ model.LabelValue) bool { return catalog.IsScraperLabel(name) })
		return l
	}
	if a.instance() == "" || !place(a).Equal(place(b)) || catalog.ModelOf(a.pulses[0].labels) != catalog.ModelOf(b.pulses[0].labels) {
		return false
	}
	if a.started.V != 0 && b.started.V != 0 && a.sameScrape(a.started.T, b.started.T) && math.Abs(a.started.V-b.started.V) > 1 {
		return false
	}
	// A counter that is read between two scrapes lies between their values.
	x, alike := a.pulseSamples, false
	for _, p := range b.pulseSamples {
		i, _ := slices.BinarySearchFunc(x, p.T, byTime)
		if i == 0 || i == len(x) || x[i].T.Sub(x[i-1].T) > a.longestPause() || x[i].V < x[i-1].V {
			continue
		}
		if p.V < x[i-1].V || p.V > x[i].V {
			return false
		}
		alike = true
	}
	return alike
}
