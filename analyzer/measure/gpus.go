package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// A gpuKey is the same on all series of one card while one workload has it.
type gpuKey struct {
	card string
	join model.LabelValue
}

func cardOf(id catalog.GPUIdentity) string { return cmp.Or(id.UUID, id.Host+"/"+id.Index) }

func (r *run) gpuKey(series model.LabelSet) gpuKey {
	return gpuKey{cardOf(catalog.IdentifyGPU(series)), series[r.GPULabel]}
}

// A gpuBatch is some exporters with the metrics that they have.
type gpuBatch struct {
	instances []string
	metrics   []catalog.Metric
}

// measureGPUs returns the GPUs that were read in the range, by host and index.
func (r *run) measureGPUs(ctx context.Context, recorded bool) ([]*GPU, error) {
	metrics := catalog.Metrics(catalog.GPUSignals[:]...)
	names := slices.Clone(catalog.GPUInfo)
	for _, m := range slices.Concat(metrics, catalog.Metrics(healthSignals...)) {
		names = append(names, m.Name)
	}
	found, err := r.client.LabelSets(ctx, r.GPUs.Named(names...), r.Span)
	if err != nil {
		return nil, err
	}
	gpus, has := map[gpuKey]*GPU{}, namesByInstance(found)
	for _, series := range found {
		key, id, instance := r.gpuKey(series), catalog.IdentifyGPU(series), string(series[model.InstanceLabel])
		if gpus[key] == nil {
			gpus[key] = &GPU{GPUIdentity: id, join: key.join}
		}
		g := gpus[key]
		if instance != id.Host {
			g.Host = id.Host // A host's name says more than an exporter's address.
		}
		g.Index, g.Name = cmp.Or(g.Index, id.Index), cmp.Or(g.Name, id.Name)
	}
	if recorded {
		theirs, recordedMetrics, err := r.recordedGPUs(ctx, gpus)
		if err != nil {
			return nil, err
		}
		if theirs != nil {
			has, metrics = theirs, recordedMetrics
		}
	}

	var all []gpuBatch
	for _, instances := range chunks(slices.Sorted(maps.Keys(has))) {
		all = append(all, gpuBatch{instances, slices.DeleteFunc(slices.Clone(metrics), func(m catalog.Metric) bool {
			return !slices.ContainsFunc(instances, func(i string) bool { return has[i][m.Name] })
		})})
	}
	var mu sync.Mutex
	if err := inParallel(ctx, all, func(ctx context.Context, b gpuBatch) error {
		byGPU, err := r.readGPUs(ctx, b)
		for key, gauges := range byGPU {
			tiles := r.foldGPU(gauges)
			mu.Lock()
			if g := gpus[key]; g != nil {
				g.merge(tiles)
			}
			mu.Unlock()
		}
		return err
	}); err != nil {
		return nil, err
	}

	read := slices.DeleteFunc(slices.Collect(maps.Values(gpus)), func(g *GPU) bool { return g.Tiles == nil })
	slices.SortFunc(read, func(a, b *GPU) int {
		i, _ := strconv.Atoi(a.Index) // Without an index the UUID decides.
		j, _ := strconv.Atoi(b.Index)
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(i, j), cmp.Compare(a.UUID, b.UUID), cmp.Compare(a.join, b.join))
	})
	return read, r.addEvents(ctx, read, found)
}

func namesByInstance(found []model.LabelSet) map[string]map[string]bool {
	has := map[string]map[string]bool{}
	for _, series := range found {
		instance := string(series[model.InstanceLabel])
		if has[instance] == nil {
			has[instance] = map[string]bool{}
		}
		has[instance][string(series[model.MetricNameLabel])] = true
	}
	return has
}

// merge adds the readings that came from other exporters, or from the same one
// under another address. Of two for one tile it keeps the longer.
func (g *GPU) merge(tiles []GPUReading) {
	if g.Tiles == nil {
		g.Tiles = tiles
		return
	}
	for i := range tiles {
		for s, theirs := range tiles[i] {
			if own := &g.Tiles[i][s]; cmp.Or(cmp.Compare(theirs.Seconds, own.Seconds), cmp.Compare(theirs.Integral, own.Integral)) > 0 {
				*own = theirs
			}
		}
	}
}

// readGPUs returns the gauges of a batch by GPU, each tile with its seconds.
func (r *run) readGPUs(ctx context.Context, b gpuBatch) (map[gpuKey][]*gauge, error) {
	selector := r.GPUs.OneOf(model.InstanceLabel, b.instances...)
	byGPU := map[gpuKey][]*gauge{}
	for _, m := range b.metrics {
		folds := []fold{foldMean}
		if m.Term.MaybePercent {
			folds = append(folds, foldMax)
		}
		gauges, err := r.readGauge(ctx, nil, selector, m.Name, folds...)
		if err != nil {
			return nil, err
		}
		// Counting samples reads a series again, which pays only for one that
		// came or went, as it does when a GPU moves to another pod.
		var uneven []string
		for _, g := range gauges {
			if slices.ContainsFunc(g.tiles, func(v tally.Value) bool { return !v.Present }) {
				uneven = append(uneven, string(g.labels[model.InstanceLabel]))
			}
		}
		if slices.Sort(uneven); len(uneven) > 0 {
			if gauges, err = r.readGauge(ctx, gauges, r.GPUs.OneOf(model.InstanceLabel, slices.Compact(uneven)...), m.Name, foldCount); err != nil {
				return nil, err
			}
		}
		if m.Term.MaybePercent {
			rescalePercent(gauges)
		}
		r.weigh(gauges, m.Name != m.Term.Metric)
		for _, g := range gauges {
			g.labels[model.MetricNameLabel] = model.LabelValue(m.Term.Metric)
			key := r.gpuKey(g.labels)
			byGPU[key] = append(byGPU[key], g)
		}
	}
	return byGPU, nil
}

// rescalePercent divides by 100 the series of each exporter that ever read above 1.
func rescalePercent(gauges []*gauge) {
	percent := map[model.LabelValue]bool{}
	for _, g := range gauges {
		if slices.ContainsFunc(g.tiles, func(v tally.Value) bool { return v.Max > 1 }) {
			percent[g.labels[model.InstanceLabel]] = true
		}
	}
	for _, g := range gauges {
		if percent[g.labels[model.InstanceLabel]] {
			for i := range g.tiles {
				g.tiles[i].V /= 100
				g.tiles[i].Max /= 100
			}
		}
	}
}

// weigh turns sample counts into seconds, at the rate of the recording rules or
// of the exporter's fullest tile. A tile that was not counted is whole.
func (r *run) weigh(gauges []*gauge, recorded bool) {
	perSecond := map[model.LabelValue]float64{}
	for _, g := range gauges {
		for i, v := range g.tiles {
			instance := g.labels[model.InstanceLabel]
			perSecond[instance] = max(perSecond[instance], v.Seconds/r.grid.Tile(i).Duration().Seconds())
		}
	}
	for _, g := range gauges {
		for i := range g.tiles {
			if v := &g.tiles[i]; v.Seconds > 0 && recorded {
				v.Seconds *= query.GPUHistoryInterval.Seconds()
			} else if v.Seconds > 0 {
				v.Seconds /= perSecond[g.labels[model.InstanceLabel]]
			} else if v.Present {
				v.Seconds = r.grid.Tile(i).Duration().Seconds()
			}
		}
	}
}

// foldGPU makes one reading per tile of one GPU's series. Series of one metric
// repeat each other or follow each other, so they are averaged.
func (r *run) foldGPU(gauges []*gauge) []GPUReading {
	var names []model.LabelSet
	position := make([]int, len(gauges))
	for i, g := range gauges {
		name := model.LabelSet{model.MetricNameLabel: g.labels[model.MetricNameLabel]}
		if position[i] = slices.IndexFunc(names, name.Equal); position[i] < 0 {
			position[i], names = len(names), append(names, name)
		}
	}
	reader := tally.NewReader(catalog.GPUSignals[:], names)
	tiles, column := make([]GPUReading, r.grid.Len()), make([]tally.Value, len(names))
	for i := range tiles {
		clear(column)
		for j, g := range gauges {
			if v, sum := g.tiles[i], &column[position[j]]; v.Present {
				*sum = tally.Value{Present: true, V: sum.V + v.V*v.Seconds, Seconds: sum.Seconds + v.Seconds}
			}
		}
		for j, sum := range column {
			if sum.Present {
				column[j].V, column[j].Seconds = sum.V/sum.Seconds, min(sum.Seconds, r.grid.Tile(i).Duration().Seconds())
			}
		}
		t := reader.Read(column)
		for s, signal := range catalog.GPUSignals {
			tiles[i][s] = t.Gauges[signal]
		}
	}
	return tiles
}
