package measure

import (
	"net/url"
	"slices"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/catalog"
)

// assignGPUs gives each group its GPUs and adds their readings to its tiles.
// claims are the series of catalog.GPUEngine. A configured label goes before them.
func (r *run) assignGPUs(m *Measurement, gpus []*GPU, claims []*gauge) {
	byModel := map[*Group][]*gauge{}
	for _, g := range m.Models {
		byModel[g] = slices.DeleteFunc(slices.Clone(claims), func(c *gauge) bool { return !r.isClaimOf(g, c.labels) })
	}
	if !slices.ContainsFunc(m.Models, func(g *Group) bool { return len(byModel[g]) == 0 }) {
		for _, g := range m.Models {
			byModel[m.Total] = append(byModel[m.Total], byModel[g]...)
		}
	}
	for _, g := range append([]*Group{m.Total}, m.Models...) {
		switch {
		case r.GPULabel != "":
			g.GPUs, g.GPUsJoined = r.joinByLabel(g, gpus), true
		case len(byModel[g]) > 0:
			g.GPUs, g.GPUsJoined = joinByClaims(byModel[g], gpus), true
			g.GPUsLacking = r.lacksGPUs(g, byModel[g])
		case g != m.Total && len(claims) > 0:
			// Whichever GPUs are this model's, they are not those of another.
			others := joinByClaims(claims, gpus)
			g.GPUs = slices.DeleteFunc(slices.Clone(gpus), func(gpu *GPU) bool {
				return slices.ContainsFunc(others, func(o *GPU) bool { return o.GPUIdentity == gpu.GPUIdentity })
			})
		default:
			g.GPUs = gpus
		}
		for _, gpu := range g.GPUs {
			for i := range gpu.Tiles {
				gpu.Tiles[i].AddTo(&g.Tiles[i])
			}
		}
	}
}

// lacksGPUs reports whether, in the tiles in which any of g's replicas claimed
// GPUs, over a tenth of them claimed none.
func (r *run) lacksGPUs(g *Group, claims []*gauge) bool {
	var had, ran int
	for i := range r.grid.Len() {
		n, tile, all := claimants(claims, i), r.grid.Tile(i), 0
		for _, replica := range g.Replicas {
			if n > 0 && replica.Scraped.Covers(tile.From+(tile.To-tile.From)/2) {
				all++
			}
		}
		had, ran = had+min(n, all), ran+all
	}
	return 10*had < 9*ran
}

// claimants counts the engines that claim a GPU in a tile.
func claimants(claims []*gauge, tile int) int {
	engines := map[[3]model.LabelValue]bool{}
	for _, c := range claims {
		if c.tiles[tile].Present {
			engines[[3]model.LabelValue{c.labels[model.InstanceLabel], c.labels[catalog.EngineLabel], c.labels[catalog.ModelLabel]}] = true
		}
	}
	return len(engines)
}

func (r *run) joinByLabel(g *Group, gpus []*GPU) (own []*GPU) {
	values := map[model.LabelValue]bool{}
	for _, replica := range g.Replicas {
		values[replica.Labels[r.EngineLabel]] = true
	}
	for _, gpu := range gpus {
		if gpu.join == "" || !values[gpu.join] {
			continue
		}
		if n := len(own); n == 0 || cardOf(own[n-1].GPUIdentity) != cardOf(gpu.GPUIdentity) {
			own = append(own, &GPU{GPUIdentity: gpu.GPUIdentity, Events: gpu.Events})
		}
		own[len(own)-1].merge(slices.Clone(gpu.Tiles))
	}
	return own
}

// isClaimOf reports whether a claim is that of one of g's replicas. An exporter
// knows its engine by another address than Prometheus may, so the model decides,
// and also the host if the selector picks among instances.
func (r *run) isClaimOf(g *Group, claim model.LabelSet) bool {
	if catalog.ModelOf(claim) != g.Model {
		return false
	}
	if !slices.ContainsFunc(r.Engines, func(m *labels.Matcher) bool { return m.Name == model.InstanceLabel }) {
		return true
	}
	engine, exporter := url.URL{Host: string(claim[catalog.EngineLabel])}, url.URL{Host: string(claim[model.InstanceLabel])}
	return slices.ContainsFunc(g.Replicas, func(replica *Replica) bool {
		own := url.URL{Host: string(replica.Labels[model.InstanceLabel])}
		return own == exporter || own.Hostname() == exporter.Hostname() && slices.Contains([]string{"", engine.Port()}, own.Port()) ||
			own == engine
	})
}

// joinByClaims returns each claimed GPU with the tiles in which it was claimed.
func joinByClaims(claims []*gauge, gpus []*GPU) (own []*GPU) {
	byCard := map[string][]*gauge{}
	for _, c := range claims {
		card := cardOf(catalog.IdentifyGPU(c.labels))
		byCard[card] = append(byCard[card], c)
	}
	for _, gpu := range gpus {
		claimed := byCard[cardOf(gpu.GPUIdentity)]
		if len(claimed) == 0 {
			continue
		}
		part := &GPU{GPUIdentity: gpu.GPUIdentity, Tiles: slices.Clone(gpu.Tiles), Events: gpu.Events}
		for i := range part.Tiles {
			if !slices.ContainsFunc(claimed, func(c *gauge) bool { return c.tiles[i].Present }) {
				part.Tiles[i] = GPUReading{}
			}
		}
		own = append(own, part)
	}
	return own
}
