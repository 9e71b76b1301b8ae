package tally

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// A Value is what one series did in an interval.
type Value struct {
	// Present is false if the series did not exist then.
	Present bool
	// V is a counter's growth or a gauge's mean.
	V float64
	// Max is a gauge's highest reading.
	Max float64
	// Seconds is the time for which a gauge was read.
	Seconds float64
}

// A Reader knows which series of one replica make up which signal.
type Reader struct{ signals []boundSignal }

type boundSignal struct {
	*catalog.Signal
	sources [][]boundTerm
}

type boundTerm struct {
	catalog.Term
	// values holds the series of a counter or gauge, or a histogram's counts.
	values  group
	sums    group
	buckets []boundBucket
}

type boundBucket struct {
	edge float64
	group
}

// A group lists series by position. Its members add up; each member lists
// copies of one reading.
type group [][]int

// NewReader binds signals to series, whose labels include the metric name.
func NewReader(signals []*catalog.Signal, series []model.LabelSet) *Reader {
	byName := map[string][]int{}
	for i, l := range series {
		name := string(l[model.MetricNameLabel])
		byName[name] = append(byName[name], i)
	}
	r := &Reader{}
	for _, signal := range signals {
		bound := boundSignal{Signal: signal}
		for _, source := range signal.Sources {
			var terms []boundTerm
			for _, term := range source {
				terms = append(terms, bind(term, signal.Kind, series, byName))
			}
			if first := terms[0]; len(first.values)+len(first.buckets) > 0 {
				bound.sources = append(bound.sources, terms)
			}
		}
		if len(bound.sources) > 0 {
			r.signals = append(r.signals, bound)
		}
	}
	return r
}

func bind(term catalog.Term, kind catalog.Kind, series []model.LabelSet, byName map[string][]int) boundTerm {
	b := boundTerm{Term: term}
	if kind != catalog.Histogram {
		b.values = groupOf(term, series, byName[term.Metric])
		return b
	}
	b.values = groupOf(term, series, byName[term.Metric+catalog.CountSuffix])
	b.sums = groupOf(term, series, byName[term.Metric+catalog.SumSuffix])
	byEdge := map[float64][]int{}
	for _, i := range byName[term.Metric+catalog.BucketSuffix] {
		if edge, err := strconv.ParseFloat(string(series[i][model.BucketLabel]), 64); err == nil && !math.IsNaN(edge) {
			byEdge[edge] = append(byEdge[edge], i)
		}
	}
	for edge, members := range byEdge {
		if g := groupOf(term, series, members); len(g) > 0 {
			b.buckets = append(b.buckets, boundBucket{edge, g})
		}
	}
	slices.SortFunc(b.buckets, func(x, y boundBucket) int { return cmp.Compare(x.edge, y.edge) })
	return b
}

func groupOf(term catalog.Term, series []model.LabelSet, candidates []int) group {
	var g group
	position := map[model.Fingerprint]int{}
	for _, i := range candidates {
		if !term.Selects(series[i]) {
			continue
		}
		if len(term.Copies) > 0 {
			original := series[i].Clone()
			for _, l := range term.Copies {
				delete(original, l)
			}
			key := original.Fingerprint()
			if p, seen := position[key]; seen {
				g[p] = append(g[p], i)
				continue
			}
			position[key] = len(g)
		}
		g = append(g, []int{i})
	}
	return g
}

// sum adds the members that are present. Of copies it takes the largest, since
// some workers count nothing.
func (g group) sum(values []Value) (total float64, gauge Gauge, present bool) {
	for _, copies := range g {
		var best Value
		for _, i := range copies {
			if v := values[i]; v.Present && (!best.Present || v.V > best.V) {
				best = v
			}
		}
		if best.Present {
			total += best.V
			gauge = gauge.plus(Gauge{best.V * best.Seconds, best.Seconds, max(best.Max, best.V)})
			present = true
		}
	}
	return total, gauge, present
}

// Signals returns the signals for which there are series.
func (r *Reader) Signals() (signals []*catalog.Signal) {
	for _, s := range r.signals {
		signals = append(signals, s.Signal)
	}
	return signals
}

// Read tallies one interval. values runs parallel to the Reader's series. Each
// signal is taken from the first of its sources that is present.
func (r *Reader) Read(values []Value) Tally {
	var t Tally
	for _, signal := range r.signals {
		for _, source := range signal.sources {
			if t.read(signal.Signal, source, values) {
				break
			}
		}
	}
	return t
}

func (t *Tally) read(signal *catalog.Signal, source []boundTerm, values []Value) bool {
	if signal.Kind == catalog.Histogram {
		h, present := source[0].histogram(values)
		if present {
			set(&t.Histograms, signal, h)
		}
		return present
	}
	var (
		growth float64
		gauge  Gauge
	)
	for i, term := range source {
		total, g, present := term.values.sum(values)
		if !present && !term.Optional {
			return false
		}
		growth += total * term.Scale
		gauge.Integral += g.Integral * term.Scale
		gauge.Max += g.Max * term.Scale
		if i == 0 {
			gauge.Seconds = g.Seconds
		}
	}
	switch {
	case signal.Kind == catalog.Counter:
		set(&t.Counters, signal, growth)
	case gauge.Seconds > 0:
		set(&t.Gauges, signal, gauge)
	}
	return true
}

func (b boundTerm) histogram(values []Value) (Histogram, bool) {
	h := Histogram{Edges: make([]float64, 0, len(b.buckets)), Cumulative: make([]float64, 0, len(b.buckets))}
	count, _, counted := b.values.sum(values)
	// An edge that only some of the series have counts only their samples.
	all := 0
	for _, bucket := range b.buckets {
		all = max(all, bucket.present(values))
	}
	var running float64
	for _, bucket := range b.buckets {
		if all == 0 || bucket.present(values) < all {
			continue
		}
		n, _, _ := bucket.sum(values)
		running = max(running, n)
		if math.IsInf(bucket.edge, 1) {
			count, counted = running, true
			break
		}
		h.Edges, h.Cumulative = append(h.Edges, bucket.edge*b.Scale), append(h.Cumulative, running)
	}
	h.Count = max(count, running)
	if sum, _, present := b.sums.sum(values); present {
		h.Sum, h.Summed = sum*b.Scale, h.Count
	}
	return h, counted
}

// present counts the members of g that are present.
func (g group) present(values []Value) (n int) {
	for _, copies := range g {
		if slices.ContainsFunc(copies, func(i int) bool { return values[i].Present }) {
			n++
		}
	}
	return n
}
