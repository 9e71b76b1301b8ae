package measure

import (
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// A table holds what each series of one target did in each tile.
type table struct {
	grid   query.Grid
	labels []model.LabelSet
	rows   [][]tally.Value
}

// tabulate turns readings into a table. The fine one has only token counters.
func (r *run) tabulate(d *readings, grid query.Grid, fine bool) table {
	t := table{grid: grid}
	scraped := make([]float64, grid.Len())
	spans := d.presence(d.scraped, grid.Span()).Scraped
	for i := range scraped {
		scraped[i] = spans.Inside(grid.Tile(i)).Duration().Seconds()
	}
	lives := lifetimes(d.counters)
	for _, c := range d.counters {
		atEdges := c.atEdges
		if fine && !isThroughput(c.metric) {
			continue
		} else if grid.Step != r.grid.Step {
			atEdges = c.atFineEdges
		}
		row := d.growth(c, atEdges, grid)
		if c.metric.Term.Lazy {
			for i := range row {
				row[i].Present = row[i].Present || scraped[i] > 0
			}
		}
		if c.labels[model.BucketLabel] != "" {
			dropPartTiles(row, c, lives[c.metric.Name], grid)
		}
		t.labels, t.rows = append(t.labels, c.labels), append(t.rows, row)
	}
	if fine {
		return t
	}
	for _, g := range d.gauges {
		for i := range g.tiles {
			g.tiles[i].Seconds = scraped[i]
		}
		t.labels, t.rows = append(t.labels, g.labels), append(t.rows, g.tiles)
	}
	return t
}

// lifetimes returns the times at which each histogram was probed.
func lifetimes(counters []*counter) map[string][]query.Point {
	lives := map[string][]query.Point{}
	for _, c := range counters {
		if c.labels[model.BucketLabel] == "+Inf" {
			lives[c.metric.Name] = inOrder(slices.Concat(lives[c.metric.Name], c.probed))
		}
	}
	return lives
}

// dropPartTiles removes a bucket from the tiles in which its histogram was seen
// without it, as after a restart with other edges. It counted only a part of them.
func dropPartTiles(row []tally.Value, bucket *counter, histogram []query.Point, grid query.Grid) {
	if len(bucket.probed) == len(histogram) {
		return
	}
	for _, p := range histogram {
		if _, seen := slices.BinarySearchFunc(bucket.probed, p.T, byTime); !seen && p.T > grid.Edges[0] {
			row[grid.Index(p.T)].Present = false
		}
	}
}

// each tallies every tile that counts, once for each owner of its series.
func (t table) each(owners attribution, counts func(query.Span) bool, visit func(o owner, tile int, sum tally.Tally)) {
	reader := tally.NewReader(catalog.EngineSignals, t.labels)
	columns := map[owner][]tally.Value{}
	for i := range t.grid.Len() {
		tile := t.grid.Tile(i)
		if !counts(tile) {
			continue
		}
		var present []owner
		for j, row := range t.rows {
			if !row[i].Present {
				continue
			}
			o, wanted := owners(t.labels[j], tile)
			if !wanted {
				continue
			}
			if !slices.Contains(present, o) {
				if present = append(present, o); columns[o] == nil {
					columns[o] = make([]tally.Value, len(t.rows))
				}
				clear(columns[o])
			}
			columns[o][j] = row[i]
		}
		for _, o := range present {
			visit(o, i, reader.Read(columns[o]))
		}
	}
}
