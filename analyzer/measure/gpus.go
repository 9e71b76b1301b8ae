package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
)

// A gpuPool is all GPUs that may be the engines', with what says whose they are.
type gpuPool struct {
	*run
	cards map[string]*GPU
	// isNear holds the cards that the engines' selector would choose if nothing joined them to replicas.
	isNear   map[string]bool
	holdings []*holding
	mu       sync.Mutex
}

// A holding says for how much of each step a series names the holder of a card.
type holding struct {
	card string
	// labels are those of the series: a reading with the holder's name, or our exporter's claim.
	labels model.LabelSet
	holder model.LabelValue
	shares []float32
}

// A gpuBatch is some exporters with the metrics that they have.
type gpuBatch struct {
	instances []string
	metrics   []catalog.Metric
}

// readGPUs reads the exporters that have a GPU near the engines or joined to them.
func (r *run) readGPUs(ctx context.Context, targets []*target, recorded bool) (*gpuPool, error) {
	p := &gpuPool{run: r, cards: map[string]*GPU{}, isNear: map[string]bool{}}
	metrics := catalog.Metrics(catalog.GPUSignals[:]...)
	found, err := p.list(ctx, targets, metrics)
	if err != nil || len(found) == 0 {
		return p, err
	}
	raw := gpuBatches(found, metrics)
	readings := raw
	if recorded {
		if readings, err = p.recordedBatches(ctx, raw); err != nil {
			return nil, err
		}
	}
	if err := inParallel(ctx, readings, p.readBatch); err != nil {
		return nil, err
	}
	if isRecorded := readings[0].metrics[0].Name != readings[0].metrics[0].Term.Metric; isRecorded {
		if err := inParallel(ctx, raw, p.sampleHolders); err != nil {
			return nil, err
		}
	}
	if err := p.readClaims(ctx, found); err != nil {
		return nil, err
	}
	maps.DeleteFunc(p.cards, func(_ string, g *GPU) bool { return g.steps == nil })
	return p, r.addEvents(ctx, slices.Collect(maps.Values(p.cards)), found)
}

// list returns the series of the exporters that are worth reading, and notes their cards.
func (p *gpuPool) list(ctx context.Context, targets []*target, metrics []catalog.Metric) ([]model.LabelSet, error) {
	names, terms := append(slices.Clone(catalog.GPUInfo), catalog.GPUEngine), map[model.LabelValue]catalog.Term{}
	for _, m := range slices.Concat(metrics, catalog.Metrics(healthSignals...)) {
		names, terms[model.LabelValue(m.Name)] = append(names, m.Name), m.Term
	}
	found, err := p.client.LabelSets(ctx, p.GPUs.Named(names...), p.Span)
	holders, wanted := map[model.LabelValue]bool{}, map[model.LabelValue]bool{}
	for _, t := range targets {
		holders[p.HolderName(t.identity)] = true
	}
	delete(holders, "")
	near := p.GPUsNearEngines()
	for _, series := range found {
		name := series[model.MetricNameLabel]
		isNear := slices.ContainsFunc(near, func(s promql.Selector) bool { return s.Matches(series) })
		if isNear || name == catalog.GPUEngine || holders[p.HolderOf(series, terms[name].Dialect)] {
			wanted[series[model.InstanceLabel]] = true
		}
		card := catalog.IdentifyGPU(series).Card()
		p.isNear[card] = p.isNear[card] || isNear
	}
	found = slices.DeleteFunc(found, func(series model.LabelSet) bool {
		term := terms[series[model.MetricNameLabel]]
		return !wanted[series[model.InstanceLabel]] || term.Dialect == catalog.AMD && !term.Selects(series)
	})
	for _, series := range found {
		id := catalog.IdentifyGPU(series)
		g := cmp.Or(p.cards[id.Card()], &GPU{GPUIdentity: id})
		if string(series[model.InstanceLabel]) != id.Host {
			g.Host = id.Host // A host's name says more than an exporter's address.
		}
		g.Index, g.Name, p.cards[id.Card()] = cmp.Or(g.Index, id.Index), cmp.Or(g.Name, id.Name), g
	}
	if len(gpuBatches(found, metrics)) == 0 {
		return nil, err
	}
	return found, err
}

func gpuBatches(found []model.LabelSet, metrics []catalog.Metric) (all []gpuBatch) {
	has := map[string]map[string]bool{}
	for _, series := range found {
		instance := string(series[model.InstanceLabel])
		if has[instance] == nil {
			has[instance] = map[string]bool{}
		}
		has[instance][string(series[model.MetricNameLabel])] = true
	}
	for _, instances := range chunks(slices.Sorted(maps.Keys(has))) {
		present := slices.DeleteFunc(slices.Clone(metrics), func(m catalog.Metric) bool {
			return !slices.ContainsFunc(instances, func(i string) bool { return has[i][m.Name] })
		})
		if len(present) > 0 {
			all = append(all, gpuBatch{instances, present})
		}
	}
	return all
}

// recordedBatches returns the batches of our recording rules if those have every card, and otherwise raw.
func (p *gpuPool) recordedBatches(ctx context.Context, raw []gpuBatch) ([]gpuBatch, error) {
	var (
		names   []string
		metrics []catalog.Metric
	)
	for _, s := range catalog.GPUSignals {
		// The rules write base units, as the first source does.
		m := catalog.Metric{Name: s.Recorded(catalog.SampleMean), Signal: s, Term: s.Sources[0][0]}
		names, metrics = append(names, m.Name), append(metrics, m)
	}
	found, err := p.client.LabelSets(ctx, p.GPUs.Named(names...), p.Span)
	missing := maps.Clone(p.cards)
	for _, series := range found {
		delete(missing, catalog.IdentifyGPU(series).Card())
	}
	if err != nil || len(missing) > 0 {
		return raw, err
	}
	return gpuBatches(found, metrics), nil
}

func (p *gpuPool) readBatch(ctx context.Context, b gpuBatch) error {
	byCard := map[string][]*gauge{}
	for _, m := range b.metrics {
		gauges, err := p.readWeighed(ctx, p.GPUs.OneOf(model.InstanceLabel, b.instances...), m)
		if err != nil {
			return err
		}
		for _, g := range gauges {
			g.labels[model.MetricNameLabel] = model.LabelValue(m.Term.Metric)
			card := catalog.IdentifyGPU(g.labels).Card()
			byCard[card] = append(byCard[card], g)
			if m.Name == m.Term.Metric {
				p.addHolding(g, p.HolderOf(g.labels, m.Term.Dialect))
			}
		}
	}
	for card, gauges := range byCard {
		steps := foldGPU(gauges, p.grid)
		p.mu.Lock()
		if g := p.cards[card]; g != nil {
			g.merge(steps)
		}
		p.mu.Unlock()
	}
	return nil
}

// sampleHolders reads who had each card at the end of each step, since recorded series name no pod.
func (p *gpuPool) sampleHolders(ctx context.Context, b gpuBatch) error {
	m := b.metrics[0]
	atEnd := fold{func(s promql.Selector, _ time.Duration) string { return s.String() }, foldMean.store}
	gauges, err := p.readGauge(ctx, p.grid, nil, p.GPUs.OneOf(model.InstanceLabel, b.instances...), m.Name, atEnd)
	p.weigh(gauges, false)
	for _, g := range gauges {
		p.addHolding(g, p.HolderOf(g.labels, m.Term.Dialect))
	}
	return err
}

func (p *gpuPool) readClaims(ctx context.Context, found []model.LabelSet) error {
	if !slices.ContainsFunc(found, func(series model.LabelSet) bool { return series[model.MetricNameLabel] == catalog.GPUEngine }) || p.GPULabel != "" {
		return nil
	}
	claims, err := p.readWeighed(ctx, p.GPUs, catalog.Metric{Name: catalog.GPUEngine, Term: catalog.Term{Metric: catalog.GPUEngine}})
	for _, g := range claims {
		p.addHolding(g, claimed)
	}
	return err
}

// claimed stands for the holder on our exporter's claims, which name an engine and not a replica.
const claimed model.LabelValue = "\x00"

func (p *gpuPool) addHolding(g *gauge, holder model.LabelValue) {
	if holder == "" {
		return
	}
	h := &holding{catalog.IdentifyGPU(g.labels).Card(), g.labels, holder, make([]float32, len(g.steps))}
	for i, v := range g.steps {
		h.shares[i] = float32(min(v.Seconds/p.grid.At(i).Duration().Seconds(), 1))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holdings = append(p.holdings, h)
}
