package measure

import (
	"fmt"
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
	"gpubooster/internal/tally"
)

// A Window is some consecutive tiles of a group, from which figures are computed.
type Window struct {
	M     *Measurement
	Group *Group
	// First and End are the first tile and the one after the last.
	First, End int
	Span       query.Span
	Sum        tally.Tally
}

// Window returns g's tiles from first up to end.
func (m *Measurement) Window(g *Group, first, end int) *Window {
	w := &Window{M: m, Group: g, First: first, End: end, Span: query.Span{From: m.Grid.Edges[first], To: m.Grid.Edges[end]}}
	if end == first+1 {
		w.Sum = g.Tiles[first]
		return w
	}
	for _, t := range g.Tiles[first:end] {
		w.Sum.Add(t)
	}
	return w
}

// Whole returns all of g's tiles.
func (m *Measurement) Whole(g *Group) *Window { return m.Window(g, 0, m.Grid.Len()) }

// Tiles returns a window for each of w's tiles.
func (w *Window) Tiles() []*Window {
	tiles := make([]*Window, w.End-w.First)
	for i := range tiles {
		tiles[i] = w.M.Window(w.Group, w.First+i, w.First+i+1)
	}
	return tiles
}

// An Absence is the reason that a figure has no value.
type Absence string

const (
	noRequests Absence = "no requests in this range"
	noTokens   Absence = "no prompt tokens were looked up in a cache"
	noTap      Absence = "only the exporter's tap can see this; turn it on with --tap.listen-address"
	tooShort   Absence = "too little of the range was measured"
)

// Figure computes f, or says why it cannot.
func (w *Window) Figure(f catalog.Figure) (slo.Estimate, Absence) {
	t := &w.Sum
	switch f.Stat {
	case catalog.HitRatio, catalog.GPUHitRatio, catalog.ExternalHitRatio:
		return w.hitRatio(f)
	case catalog.ErrorRatio:
		return w.errorRatio()
	case catalog.AbandonedRatio:
		return w.abandonedRatio()
	default:
		if !t.Has(f.Signal) {
			return slo.Estimate{}, w.notExported(f.Signal)
		}
	}
	switch f.Stat {
	case catalog.Total:
		return slo.Exactly(t.Counters[f.Signal]), ""
	case catalog.Rate:
		return w.perSecond(f.Signal)
	case catalog.TotalRate:
		if !t.Has(catalog.OutputTokens) {
			return slo.Estimate{}, w.notExported(catalog.OutputTokens)
		}
		return w.perSecond(catalog.PromptTokens, catalog.OutputTokens)
	case catalog.PeakOutputRate:
		return w.extreme(slices.Max, catalog.OutputTokens)
	case catalog.LowOutputRate:
		return w.extreme(slices.Min, catalog.OutputTokens)
	case catalog.PeakTotalRate:
		return w.extreme(slices.Max, catalog.OutputTokens, catalog.PromptTokens)
	case catalog.LowTotalRate:
		return w.extreme(slices.Min, catalog.OutputTokens, catalog.PromptTokens)
	case catalog.Max:
		return slo.Exactly(t.Gauges[f.Signal].Max), ""
	case catalog.Quantile:
		if h := t.Histograms[f.Signal]; h.Count > 0 {
			return h.Quantile(f.Quantile), ""
		}
		return slo.Estimate{}, noRequests
	case catalog.LMCacheHitRatio:
		if ratio, ok := t.Ratio(catalog.LMCacheHits, catalog.LMCacheLookups); ok {
			return slo.Exactly(ratio), ""
		}
		return slo.Estimate{}, noTokens
	case catalog.GPUMemoryRatio:
		if total := t.Gauges[catalog.GPUMemoryTotal]; total.Integral > 0 {
			return slo.Exactly(min(t.Gauges[f.Signal].Mean()/total.Mean(), 1)), ""
		}
		return slo.Estimate{}, w.notExported(catalog.GPUMemoryTotal)
	default:
		return w.mean(f.Signal)
	}
}

func (w *Window) mean(s *catalog.Signal) (slo.Estimate, Absence) {
	switch s.Kind {
	case catalog.Histogram:
		h := w.Sum.Histograms[s]
		if mean, ok := h.Mean(); ok {
			return slo.Exactly(mean), ""
		} else if h.Count > 0 {
			return slo.Estimate{}, "the histogram has no _sum series"
		}
		return slo.Estimate{}, noRequests
	case catalog.Amount:
		known := w.Group.Down.Inside(w.Span).Duration()
		for i := w.First; i < w.End; i++ {
			if w.Group.Tiles[i].Has(s) {
				known += w.Group.Scraped.Inside(w.M.Grid.Tile(i)).Duration()
			}
		}
		if known > 0 {
			return slo.Exactly(w.Sum.Gauges[s].Integral / known.Seconds()), ""
		}
		return slo.Estimate{}, tooShort
	default:
		return slo.Exactly(w.Sum.Gauges[s].Mean()), ""
	}
}

// rateIn returns the growth of counters in a tile and the time that it took,
// which is zero where it is not known for all of them and all replicas.
func (w *Window) rateIn(tile query.Span, t *tally.Tally, signals []*catalog.Signal) (growth float64, known time.Duration) {
	if w.Group.Patchy.Inside(tile).Duration() > 0 {
		return 0, 0
	}
	for _, s := range signals {
		if !t.Has(s) {
			return 0, w.Group.Down.Inside(tile).Duration()
		}
		growth += t.Counters[s]
	}
	return growth, w.Group.Known(tile)
}

func (w *Window) perSecond(signals ...*catalog.Signal) (slo.Estimate, Absence) {
	var growth, seconds float64
	for i := w.First; i < w.End; i++ {
		g, known := w.rateIn(w.M.Grid.Tile(i), &w.Group.Tiles[i], signals)
		growth, seconds = growth+g, seconds+known.Seconds()
	}
	if seconds == 0 {
		return slo.Estimate{}, tooShort
	}
	return slo.Exactly(growth / seconds), ""
}

// extreme picks among the rates of the fine windows that were mostly measured.
func (w *Window) extreme(pick func([]float64) float64, signals ...*catalog.Signal) (slo.Estimate, Absence) {
	var rates []float64
	for i := w.M.Fine.Index(w.Span.From + 1); i <= w.M.Fine.Index(w.Span.To); i++ {
		tile := w.M.Fine.Tile(i)
		if growth, known := w.rateIn(tile, &w.Group.Fine[i], signals); known >= tile.Duration()*9/10 {
			rates = append(rates, growth/known.Seconds())
		}
	}
	if len(rates) == 0 {
		return slo.Estimate{}, tooShort
	}
	return slo.Exactly(pick(rates)), ""
}

func (w *Window) hitRatio(f catalog.Figure) (slo.Estimate, Absence) {
	t := &w.Sum
	reuse, ok := t.Reuse()
	switch {
	case ok && f.Stat == catalog.HitRatio:
		return reuse.Hit, ""
	case ok && !reuse.Tiered:
		return slo.Estimate{}, "the engine does not split cache hits by tier"
	case ok && f.Stat == catalog.GPUHitRatio:
		return reuse.GPU, ""
	case ok && (reuse.Overlaps || t.Has(catalog.ExternalHits) || t.Has(catalog.ExternalCachedTokens)):
		return reuse.External, ""
	case ok:
		return slo.Estimate{}, w.notExported(catalog.ExternalHits)
	case t.Has(catalog.PromptTokens) && t.Counters[catalog.PromptTokens] == 0:
		return slo.Estimate{}, noRequests
	case t.Has(catalog.LifetimeHitRatio) && f.Stat == catalog.HitRatio && t.Gauges[catalog.LifetimeHitRatio].Mean() >= 0:
		return slo.Between(0, t.Gauges[catalog.LifetimeHitRatio].Mean(), 1), ""
	case t.Has(catalog.PrefixLookups) || t.Has(catalog.BlockLookups):
		return slo.Estimate{}, noTokens + ", so prefix caching is probably off"
	default:
		return slo.Estimate{}, w.notExported(catalog.CachedTokens)
	}
}

// errorRatio widens the counted ratio by downtime, in which no engine counted
// the requests that failed. It takes demand to have been as usual then.
func (w *Window) errorRatio() (slo.Estimate, Absence) {
	t := &w.Sum
	ratio, ok := t.Errors.Ratio()
	switch {
	case ok:
		if down := w.DownShare(); down > 0 {
			ratio.Upper = 1 - (1-ratio.Upper)*(1-down)
		}
		return ratio, ""
	case t.Has(catalog.HTTPRequests) || w.Group.FromTap(catalog.RequestErrorRatio) || t.Has(catalog.Requests) && t.Counters[catalog.Requests] == 0:
		return slo.Estimate{}, noRequests
	default:
		return slo.Estimate{}, w.notExported(catalog.HTTPRequests)
	}
}

func (w *Window) abandonedRatio() (slo.Estimate, Absence) {
	switch ratio, ok := w.Sum.Ratio(catalog.TapAbandoned, catalog.TapRequests); {
	case w.Group.Tap == nil:
		return slo.Estimate{}, noTap
	case !w.Group.Tap.Errors:
		return slo.Estimate{}, "the tap sees only a part of the traffic"
	case !ok:
		return slo.Estimate{}, noRequests
	default:
		return slo.Exactly(ratio), ""
	}
}

// DownShare returns the share of the known time in which no replica served.
func (w *Window) DownShare() float64 {
	if known := w.Group.Known(w.Span); known > 0 {
		return float64(w.Group.Down.Inside(w.Span).Duration()) / float64(known)
	}
	return 0
}

// notExported names the metric that would give the signal on these engines.
func (w *Window) notExported(s *catalog.Signal) Absence {
	if s.IsGPU() {
		switch {
		case len(w.Group.GPUs) > 0:
			return Absence(fmt.Sprintf("no %s or equal series; under MIG a GPU reports no utilization", s.Sources[0][0].Metric))
		case w.Group.GPUsJoined:
			return "no GPU that is joined to these replicas was read; check gpus.gpu_label, or the exporter's --engine-gpus"
		default:
			return "no GPU series were found; scrape a GPU exporter, or choose its series with --gpu-selector"
		}
	}
	if w.Group.Scraped.Inside(w.Span).Duration() == 0 && w.DownShare() > 0 {
		return "the engine was down"
	}
	if s.Sources[0][0].Dialect == catalog.Tap {
		return noTap
	}
	if s.Sources[0][0].Dialect == catalog.LMCache {
		return "LMCache's metrics are not exposed; if it runs, set PROMETHEUS_MULTIPROC_DIR before vLLM starts, or scrape LMCache's own port"
	}
	if w.Group.Replicas[0].Dialect == catalog.Exporter {
		return "only booster-exporter's token counters were found; scrape the engine's own /metrics too"
	}
	for _, source := range s.Sources {
		term := source[0]
		for _, r := range w.Group.Replicas {
			if !term.Unprefixed && (term.Dialect == r.Dialect || term.Dialect == catalog.HTTP && r.Dialect == catalog.VLLM) {
				return Absence(fmt.Sprintf("no %s series", term.Metric))
			}
		}
	}
	reason := fmt.Sprintf("%s does not export it", w.Group.Replicas[0].Dialect)
	if catalog.AtTap[s] != nil || s == catalog.HTTPRequests {
		reason += "; the exporter's tap (--tap.listen-address) can measure it"
	}
	return Absence(reason)
}
