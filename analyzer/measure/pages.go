package measure

import (
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/deployment"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/figure"
	"gpubooster/internal/promapi"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// recordingSteps is about how many steps a recording is cut into, if it has readings enough.
const recordingSteps = 15

// FromRecording measures two or more readings of engines' own pages, as one deployment with a replica for each page.
func FromRecording(rec *enginepage.Recording) *Measurement {
	grid := gridOfReadings(rec.Times)
	m := &Measurement{Grid: grid, Fine: grid, NotTold: "the engines' pages do not tell it"}
	d := m.NewGroup(deployment.ID{Model: rec.Model})
	d.Scraped = timespan.Spans{grid.Whole()}

	var parts []*Group
	for _, server := range rec.Servers {
		parts = append(parts, m.groupOfServer(server, rec.Times))
		m.Simulated = m.Simulated || server.Last.Simulated
	}
	roles := []deployment.Role{deployment.Unified}
	isSplit := anyLooksLike(parts, deployment.Prefill) && anyLooksLike(parts, deployment.Decode)
	if isSplit {
		roles = []deployment.Role{deployment.Prefill, deployment.Decode}
	}
	for _, role := range roles {
		pool := m.NewGroup(d.ID)
		pool.Role = role
		for _, part := range parts {
			replica := part.Replicas[0]
			if isPrefill := replica.looksLike == deployment.Prefill; !isSplit || isPrefill == (role == deployment.Prefill) {
				replica.Role = role
				pool.add(part)
			}
		}
		d.Pools, d.Replicas = append(d.Pools, pool), append(d.Replicas, pool.Replicas...)
	}

	d.Steps = d.joinPools(func(pool *Group) []tally.Tally { return pool.Steps })
	d.Fine = d.joinPools(func(pool *Group) []tally.Tally { return pool.Fine })
	d.Tap = figure.ChooseSources(d.Steps, grid.Whole().Duration())
	d.Tap.Apply(d.Steps)
	m.Deployments = []*Group{d}
	m.Complete(nil)
	return m
}

// gridOfReadings puts each edge on a reading, so that no interval has to be shared out between steps.
func gridOfReadings(times []model.Time) timespan.Grid {
	first, last := times[0], times[len(times)-1]
	shortest := last.Sub(first) / recordingSteps
	edges := []model.Time{first}
	for _, at := range times[1 : len(times)-1] {
		if at.Sub(edges[len(edges)-1]) >= shortest && last.Sub(at) >= shortest/2 {
			edges = append(edges, at)
		}
	}
	return timespan.Grid{Step: last.Sub(first) / time.Duration(len(edges)), Edges: append(edges, last)}
}

// groupOfServer returns a group whose only replica is the server.
func (m *Measurement) groupOfServer(server enginepage.History, times []model.Time) *Group {
	g := m.NewGroup(deployment.ID{})
	g.Scraped = timespan.Spans{m.Grid.Whole()}
	replica := &Replica{
		Name: server.Name, Labels: model.LabelSet{model.InstanceLabel: model.LabelValue(server.Name)},
		Dialect: server.Last.Dialect(), Engines: server.Engines, Presence: g.Presence, Steps: tally.NewColumns(m.Grid.Len()),
	}
	for i, interval := range server.Intervals {
		step := m.Grid.Index(times[i+1])
		g.Steps[step].Add(interval)
		g.Fine[step].Add(interval)
		replica.Steps.Add(step, interval)
		replica.Total.Add(interval)
	}
	if info := server.Last.CacheLabels(); info != nil {
		replica.Configurations = []Configuration{configurationOf(promapi.Series{Labels: info, Points: []promapi.Point{{T: times[0]}}})}
	}
	replica.looksLike = deployment.RoleByBehaviour(&replica.Total)
	g.Replicas = []*Replica{replica}
	return g
}

func anyLooksLike(servers []*Group, role deployment.Role) bool {
	return slices.ContainsFunc(servers, func(g *Group) bool { return g.Replicas[0].looksLike == role })
}
