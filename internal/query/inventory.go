package query

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
)

// An Inventory says which of the catalog's metrics PromQL is written for.
type Inventory struct {
	// Fitted says that it was read from a server.
	Fitted bool
	// Models are the sorted names of the models that were found.
	Models []string

	names map[string]bool
	// edges holds the bucket edges that all of a model's replicas have.
	edges map[*catalog.Signal]map[string][]float64
}

func inventoried() []*catalog.Signal {
	return slices.Concat(catalog.EngineSignals, []*catalog.Signal{catalog.CacheConfig}, catalog.GPUSignals[:], catalog.GPUDetails)
}

// Expected returns the inventory of current vLLM and LMCache, with our launcher,
// our tap, and our exporter or dcgm-exporter.
func Expected() *Inventory {
	inv := &Inventory{names: map[string]bool{catalog.GPUEngine: true, catalog.LauncherState: true}, edges: map[*catalog.Signal]map[string][]float64{}}
	for _, signal := range inventoried() {
		taken := false
		for _, source := range signal.Sources {
			switch term := source[0]; term.Dialect {
			case catalog.VLLM:
				if taken || term.Unprefixed || slices.Contains(catalog.Retired, signal) {
					continue
				}
				taken = true
			case catalog.LMCache:
				if !strings.HasPrefix(term.Metric, "lmcache_mp_") && taken {
					continue
				}
				taken = true
			case catalog.HTTP, catalog.Exporter, catalog.Tap, catalog.DCGM:
			default:
				continue
			}
			for _, term := range source {
				inv.names[term.Metric] = true
			}
		}
		inv.edges[signal] = map[string][]float64{"": catalog.VLLMEdges[signal]}
	}
	for latency, atTap := range catalog.AtTap {
		inv.edges[atTap][""] = catalog.TapEdges(latency)
	}
	return inv
}

// Inventory lists what the server holds in a span within scope. It fails if there
// is no engine.
func (c *Client) Inventory(ctx context.Context, scope Scope, span Span) (*Inventory, error) {
	inv := &Inventory{Fitted: true, names: map[string]bool{}, edges: map[*catalog.Signal]map[string][]float64{}}
	byName, engineNames, gpuNames := map[string]catalog.Metric{}, []string{}, []string{catalog.GPUEngine}
	for _, m := range catalog.Metrics(inventoried()...) {
		if byName[m.Name] = m; m.Signal.IsGPU() {
			gpuNames = append(gpuNames, m.Name)
		} else {
			engineNames = append(engineNames, m.Name)
		}
	}
	type histogram struct {
		signal *catalog.Signal
		model  string
		series model.Fingerprint
	}
	edges, models := map[histogram][]float64{}, map[string]bool{}
	for _, selector := range []Selector{scope.Engines.Without(catalog.IsOwnLabel).Named(engineNames...), scope.GPUs.Named(gpuNames...), scope.Launchers().Named(catalog.LauncherState)} {
		found, err := c.LabelSets(ctx, selector, span)
		if err != nil {
			return nil, err
		}
		for _, series := range found {
			name := string(series[model.MetricNameLabel])
			m, isSignal := byName[name]
			switch {
			case !isSignal:
				inv.names[name] = true
				continue
			case m.Signal.IsGPU() || !m.Term.Dialect.IsEngine() || m.Signal == catalog.CacheConfig:
			case !scope.Engines.Matches(series) || m.Term.Unprefixed && series[catalog.ModelLabel] == "":
				continue
			default:
				models[catalog.ModelOf(series)] = true
			}
			inv.names[m.Term.Metric] = true
			if edge, err := strconv.ParseFloat(string(series[model.BucketLabel]), 64); err == nil && !math.IsInf(edge, 0) {
				delete(series, model.BucketLabel)
				h := histogram{m.Signal, catalog.ModelOf(series), series.Fingerprint()}
				edges[h] = append(edges[h], edge)
			}
		}
	}
	if len(models) == 0 {
		return nil, fmt.Errorf("%s has no vLLM, SGLang, TensorRT-LLM or llama.cpp series in this range; check --range, --end and any selector", c)
	}
	inv.Models = slices.Sorted(maps.Keys(models))
	for h, own := range edges {
		if inv.edges[h.signal] == nil {
			inv.edges[h.signal] = map[string][]float64{}
		}
		slices.Sort(own)
		if others, seen := inv.edges[h.signal][h.model]; seen {
			own = shared(own, others)
		}
		inv.edges[h.signal][h.model] = slices.Compact(own)
	}
	return inv, nil
}

func shared(a, b []float64) []float64 {
	return slices.DeleteFunc(slices.Clone(a), func(edge float64) bool { return !slices.Contains(b, edge) })
}

// Edges returns the finite bucket edges, ascending, that all replicas of the
// given models have. With no model that was found, it covers every model.
func (inv *Inventory) Edges(histogram *catalog.Signal, models ...string) []float64 {
	byModel := inv.edges[histogram]
	models = slices.DeleteFunc(slices.Clone(models), func(m string) bool { return byModel[m] == nil })
	if len(models) == 0 {
		models = slices.Collect(maps.Keys(byModel))
	}
	var edges []float64
	for i, name := range models {
		if i == 0 {
			edges = byModel[name]
		}
		edges = shared(edges, byModel[name])
	}
	return edges
}

// HasMetric reports whether there are series of a metric that is no signal.
func (inv *Inventory) HasMetric(name string) bool { return inv.names[name] }

// Has reports whether any source of the signal exists.
func (inv *Inventory) Has(signal *catalog.Signal) bool { return len(inv.Sources(signal)) > 0 }

// ScrapesEngines reports whether engines are scraped themselves, and not only
// seen through our exporter.
func (inv *Inventory) ScrapesEngines() bool {
	return slices.ContainsFunc(catalog.OutputTokens.Sources, func(s catalog.Source) bool {
		return s[0].Dialect != catalog.Exporter && inv.names[s[0].Metric]
	})
}

// Sources returns the signal's sources that exist, less their absent terms. Our
// exporter's token counters serve only where no engine is scraped.
func (inv *Inventory) Sources(signal *catalog.Signal) (found []catalog.Source) {
	if signal == nil {
		return nil
	}
	direct := inv.ScrapesEngines()
	for _, source := range signal.Sources {
		repeats := direct && source[0].Dialect == catalog.Exporter && !signal.IsGPU()
		if !repeats && !slices.ContainsFunc(source, func(t catalog.Term) bool { return !t.Optional && !inv.names[t.Metric] }) {
			found = append(found, slices.DeleteFunc(slices.Clone(source), func(t catalog.Term) bool { return !inv.names[t.Metric] }))
		}
	}
	return found
}
