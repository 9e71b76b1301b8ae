package query

import (
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// An Inventory says which metrics and labels PromQL is written for.
type Inventory struct {
	// Fitted says that it was read from a server.
	Fitted bool
	// Deployments are those that were found, in order.
	Deployments []deployment.ID
	// Metrics holds the names that exist, histograms' without their suffixes. Native
	// holds the histograms that exist only in native form.
	Metrics, Native map[string]bool
	// Labels holds the names that series have.
	Labels map[model.LabelName]bool
	// CopyLabels differ between two scrapes of one process.
	CopyLabels promql.Labels
	Roles      deployment.Roles
	// Layouts holds each histogram's distinct sets of bucket edges.
	Layouts map[*catalog.Signal][]Layout
	// Recent is a window that holds at least two scrapes of every engine.
	Recent time.Duration
}

// A Layout is the finite bucket edges, ascending, that some of a deployment's replicas have.
type Layout struct {
	Deployment deployment.Key
	Edges      []float64
}

// SharedEdges returns the edges that all of a deployment's replicas have.
func (inv *Inventory) SharedEdges(histogram *catalog.Signal, key deployment.Key) (shared []float64) {
	for _, l := range inv.Layouts[histogram] {
		if l.Deployment != key {
			continue
		}
		if shared == nil {
			shared = slices.Clone(l.Edges)
		}
		shared = slices.DeleteFunc(shared, func(edge float64) bool { return !slices.Contains(l.Edges, edge) })
	}
	return shared
}

// EdgesAround returns, nearest first, the last edge of each layout at or below a limit and
// its first at or above. A tap that no server has shown is taken to have an edge at the
// limit, as it does when it reads the same configuration.
func (inv *Inventory) EdgesAround(histogram *catalog.Signal, limit float64) (below, above []float64) {
	if !inv.Fitted && histogram.IsFrom(catalog.Tap) {
		return []float64{limit}, []float64{limit}
	}
	for _, l := range inv.Layouts[histogram] {
		i, isEdge := slices.BinarySearch(l.Edges, limit)
		above = append(above, slices.Concat(l.Edges, []float64{math.Inf(1)})[i])
		if isEdge {
			below = append(below, limit)
		} else if i > 0 {
			below = append(below, l.Edges[i-1])
		}
	}
	slices.Sort(above)
	slices.Sort(below)
	slices.Reverse(below)
	return slices.Compact(below), slices.Compact(above)
}

// Has reports whether any source of the signal exists.
func (inv *Inventory) Has(signal *catalog.Signal) bool { return len(inv.Sources(signal)) > 0 }

// HasFrom reports whether the signal exists in a dialect.
func (inv *Inventory) HasFrom(dialect catalog.Dialect, signal *catalog.Signal) bool {
	return slices.ContainsFunc(inv.Sources(signal), func(s catalog.Source) bool { return s[0].Dialect == dialect })
}

// ScrapesEngines reports whether engines are scraped themselves, and not only
// seen through our exporter.
func (inv *Inventory) ScrapesEngines() bool {
	return slices.ContainsFunc(catalog.OutputTokens.Sources, func(s catalog.Source) bool {
		return s[0].Dialect != catalog.Exporter && inv.Metrics[s[0].Metric]
	})
}

// Sources returns the signal's sources that exist, less their absent terms. Our
// exporter's token counters serve only where no engine is scraped.
func (inv *Inventory) Sources(signal *catalog.Signal) (found []catalog.Source) {
	if signal == nil {
		return nil
	}
	isAbsent := func(t catalog.Term) bool { return !inv.Metrics[t.Metric] }
	for _, source := range signal.Sources {
		if slices.ContainsFunc(source, func(t catalog.Term) bool { return isAbsent(t) && !t.Optional }) {
			continue
		}
		if repeats := source[0].Dialect == catalog.Exporter && !signal.IsGPU() && inv.ScrapesEngines(); !repeats {
			found = append(found, slices.DeleteFunc(slices.Clone(source), isAbsent))
		}
	}
	return found
}

// seen returns those of the labels that series have.
func (inv *Inventory) seen(names []model.LabelName) promql.Labels {
	return slices.DeleteFunc(slices.Clone(names), func(name model.LabelName) bool { return !inv.Labels[name] })
}
