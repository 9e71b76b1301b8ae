package enginepage

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// A Recording holds what some servers did for one model, from readings of all their pages at once.
type Recording struct {
	Model string
	// Times are those of the readings.
	Times   []model.Time
	Servers []History
}

// A History is one server's part of a Recording.
type History struct {
	// Name is that of its Endpoint.
	Name string
	// Intervals has a tally from each reading to the next. A gauge's later reading stands for the interval.
	Intervals []tally.Tally
	// Engines is the number of its data-parallel engines.
	Engines int
	// Last is the latest reading.
	Last Page
}

// NewRecording starts with a first reading, which has a page for each endpoint.
func NewRecording(modelName string, endpoints []Endpoint, at time.Time, pages []Page) *Recording {
	r := &Recording{Model: modelName, Times: []model.Time{model.TimeFromUnixNano(at.UnixNano())}}
	for i, e := range endpoints {
		r.Servers = append(r.Servers, History{Name: e.Name, Last: pages[i]})
	}
	return r
}

// Add adds a later reading, with the pages in the same order as the first.
func (r *Recording) Add(at time.Time, pages []Page) {
	previous := r.Times[len(r.Times)-1]
	now := max(model.TimeFromUnixNano(at.UnixNano()), previous+1) // The clock may have been set back.
	r.Times = append(r.Times, now)
	for i, page := range pages {
		server := &r.Servers[i]
		var change Change
		change, server.Last = page.Since(server.Last)
		name, interval := change.OfModel(r.Model)
		seconds := now.Sub(previous).Seconds()
		for signal, g := range interval.Gauges {
			interval.Gauges[signal] = tally.Gauge{Integral: g.Integral * seconds, Seconds: g.Seconds * seconds, Max: g.Max}
		}
		server.Intervals, server.Engines = append(server.Intervals, interval), max(1, server.Engines, len(change.ByEngine(name)))
	}
}

// OfModel tallies the change for a model, and returns the page's name for it. A page's only
// model stands for any, since an adapter or an alias is counted under its base model's name.
func (c Change) OfModel(modelName string) (string, tally.Tally) {
	models := c.ByModel()
	for name, t := range models {
		if name == modelName || len(models) == 1 {
			return name, *t
		}
	}
	return modelName, tally.Tally{}
}

// Dialect returns that of the page's engine, or "" if it has none.
func (p Page) Dialect() catalog.Dialect {
	i := slices.IndexFunc(p.series, func(s series) bool { return s.metric.Term.Dialect.IsEngine() })
	if i < 0 {
		return ""
	}
	return p.series[i].metric.Term.Dialect
}

// CacheLabels returns the labels of the page's first series of catalog.CacheConfig, or nil.
func (p Page) CacheLabels() model.LabelSet {
	for _, s := range p.series {
		if s.metric.Signal == catalog.CacheConfig && s.value != 0 {
			return s.labels
		}
	}
	return nil
}
