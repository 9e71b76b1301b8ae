package measure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A target is one scraped process.
type target struct {
	// identity holds the labels that all of its series share.
	identity model.LabelSet
	// references are the series that show when it was scraped and restarted.
	references []*reference
	// signals are those that it has series of, less the HTTP counters.
	signals []*catalog.Signal
	timeline
}

// A reference is one series of the first catalog signal that a target has.
type reference struct {
	labels  model.LabelSet
	metric  catalog.Metric
	scraped timespan.Spans
	// engineDown is when the exporter behind the reference could not reach its engine.
	engineDown timespan.Spans
}

func (t *target) instance() string { return string(t.identity[model.InstanceLabel]) }

func (t *target) dialect() catalog.Dialect { return t.references[0].metric.Term.Dialect }

// isEngine is false for a target that has only LMCache's series.
func (t *target) isEngine() bool { return t.dialect().IsEngine() }

// referenceNames returns the sorted metric names of the targets' references.
func referenceNames(targets ...*target) (names []string) {
	for _, t := range targets {
		for _, p := range t.references {
			names = append(names, p.metric.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// A nameSet indexes catalog metrics by their name on the wire.
type nameSet map[string]catalog.Metric

func (n nameSet) of(series model.LabelSet) (catalog.Metric, bool) {
	m, ok := n[string(series[model.MetricNameLabel])]
	return m, ok
}

// where returns the sorted names of the metrics that keep accepts.
func (n nameSet) where(keep func(catalog.Metric) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n)), func(name string) bool { return !keep(n[name]) })
}

func isCumulative(m catalog.Metric) bool { return !m.Signal.IsGauge() }

// watched is the range with the time before it that holds its first readings.
func (r *run) watched() timespan.Span {
	return timespan.Span{From: r.Span.From.Add(-lookback), To: r.Span.To}
}

// discover finds the targets and the metric names in use.
func (r *run) discover(ctx context.Context) ([]*target, error) {
	metrics := catalog.Metrics(catalog.EngineSignals...)
	rank, anchors := map[string]int{}, []string{}
	for i, m := range metrics {
		// Any web server has the HTTP names, so they prove no engine.
		if m.Term.Dialect != catalog.HTTP && m.Name != m.Term.Metric+catalog.SumSuffix {
			rank[m.Name], anchors = i, append(anchors, m.Name)
		}
	}
	found, err := r.client.LabelSets(ctx, r.Targets().Named(anchors...).OneOf(model.BucketLabel, "", "+Inf"), r.watched())
	if err != nil {
		return nil, err
	}
	name := func(l model.LabelSet) string { return string(l[model.MetricNameLabel]) }
	slices.SortStableFunc(found, func(a, b model.LabelSet) int { return cmp.Compare(rank[name(a)], rank[name(b)]) })

	found = r.dropRepeated(found, func(l model.LabelSet) catalog.Dialect { return metrics[rank[name(l)]].Term.Dialect })

	var targets []*target
	byInstance, inUse, seriesOf := map[string][]*target{}, map[string]bool{}, map[*target][]model.LabelSet{}
	for _, series := range found {
		i, known := rank[name(series)]
		metric := metrics[i]
		if !known || metric.Term.Unprefixed && series[catalog.ModelLabel] == "" {
			continue
		}
		inUse[metric.Term.Metric] = true
		if !r.Engines.Matches(series) {
			continue
		}
		instance := string(series[model.InstanceLabel])
		t := ownerOf(series, byInstance[instance])
		if t == nil {
			t = &target{identity: identityOf(series)}
			targets, byInstance[instance] = append(targets, t), append(byInstance[instance], t)
		}
		seriesOf[t] = append(seriesOf[t], series)
		if len(t.references) == 0 || t.references[0].metric.Signal == metric.Signal {
			t.references = append(t.references, &reference{labels: series, metric: metric})
		}
	}
	for t, series := range seriesOf {
		t.signals = tally.NewReader(catalog.EngineSignals, series).Signals()
	}
	r.names = nameSet{}
	for _, m := range metrics {
		if inUse[m.Term.Metric] || m.Term.Dialect == catalog.HTTP {
			r.names[m.Name] = m
		}
	}
	slices.SortFunc(targets, func(a, b *target) int { return cmp.Compare(a.identity.String(), b.identity.String()) })
	return targets, nil
}

func identityOf(series model.LabelSet) model.LabelSet {
	identity := series.Clone()
	maps.DeleteFunc(identity, func(name model.LabelName, _ model.LabelValue) bool { return catalog.IsOwnLabel(name) })
	return identity
}

// ownerOf returns the target with the most labels, all of which series has.
func ownerOf(series model.LabelSet, candidates []*target) (owner *target) {
	for _, t := range candidates {
		if hasAll(series, t.identity) && (owner == nil || len(t.identity) > len(owner.identity)) {
			owner = t
		}
	}
	return owner
}

func hasAll(series, wanted model.LabelSet) bool {
	for name, value := range wanted {
		if series[name] != value {
			return false
		}
	}
	return true
}

// A batch is the targets of some instances, which are queried together.
type batch struct {
	index     int
	instances []string
	targets   []*target
}

func batches(targets []*target) []batch {
	byInstance := map[string][]*target{}
	for _, t := range targets {
		byInstance[t.instance()] = append(byInstance[t.instance()], t)
	}
	var all []batch
	for i, instances := range chunks(slices.Sorted(maps.Keys(byInstance))) {
		b := batch{index: i, instances: instances}
		for _, instance := range instances {
			b.targets = append(b.targets, byInstance[instance]...)
		}
		all = append(all, b)
	}
	return all
}

func (r *run) selectBatch(b batch) promql.Selector {
	return r.Targets().OneOf(model.InstanceLabel, b.instances...)
}

// explainNoEngines looks for the likeliest reason that a range has no engine series.
func (r *run) explainNoEngines(ctx context.Context) error {
	problem := fmt.Sprintf("%s has no vLLM, SGLang, TensorRT-LLM or llama.cpp series from %s to %s",
		r.client, r.Span.From.Time().UTC().Format(time.RFC3339), r.Span.To.Time().UTC().Format(time.RFC3339))
	if warnings, partial := r.client.Warnings(); partial {
		return fmt.Errorf("%s, but warns that it may lack data: %q; try again when all of its stores are up", problem, warnings)
	}
	if len(r.Engines) > 0 {
		return fmt.Errorf("%s that match %s; check the selector's labels, or run without it", problem, r.Engines)
	}
	targets, err := r.client.Instant(ctx, catalog.Up, r.Span.To)
	if err != nil {
		return err
	}
	for _, t := range targets {
		if t.Points[0].V == 0 {
			return fmt.Errorf("%s, and its scrape of %q fails; check that the engine runs and serves /metrics", problem, t.Labels[model.InstanceLabel])
		}
	}
	return fmt.Errorf("%s; check the range, and that Prometheus scrapes the engine's /metrics "+
		"(vLLM without --disable-log-stats, SGLang with --enable-metrics, llama.cpp with --metrics)", problem)
}
