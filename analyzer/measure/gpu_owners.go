package measure

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/timespan"
)

// A tenant is a deployment, and the replica of it if that is known, that had a card.
type tenant struct {
	deployment *Group
	replica    *Replica
}

// assign gives each group its GPUs and adds their readings to its steps. Tenants that have a card
// at once share it evenly, so the parts and Measurement.Unallocated add up to the cards.
func (p *gpuPool) assign(m *Measurement) {
	tenancies, hasOwners := p.tenancies(m), false
	var nobodys, near, owned []*GPU
	for _, card := range sortedGPUs(slices.Collect(maps.Values(p.cards))) {
		tenants := tenancies[card.Card()]
		taken := card.divide(tenants, m.Grid)
		byDeployment := map[*Group][]float32{}
		for t, shares := range tenants {
			if byDeployment[t.deployment] = plusShares(byDeployment[t.deployment], shares); t.replica != nil {
				t.replica.GPUs = append(t.replica.GPUs, card.part(shares))
			}
		}
		for d, shares := range byDeployment {
			d.GPUs, d.GPUsJoined = append(d.GPUs, card.part(shares)), true
		}
		if len(tenants) > 0 {
			owned, hasOwners = append(owned, card.part(taken)), true
		}
		if !p.isNear[card.Card()] {
			continue
		}
		if near = append(near, card); len(tenants) == 0 {
			nobodys = append(nobodys, card)
		}
		m.Unallocated = append(m.Unallocated, card.part(remainder(taken)))
	}

	m.Total.GPUs, m.Total.GPUsJoined = owned, true
	for _, d := range m.Deployments {
		switch {
		case d.GPUsJoined:
			d.GPUsLacking = lacksGPUs(d)
			m.Total.GPUsLacking = m.Total.GPUsLacking || d.GPUsLacking
		case p.GPULabel != "":
			d.GPUsJoined = true
		default:
			d.GPUs, m.Total.GPUs, m.Total.GPUsJoined = nobodys, near, false
		}
		for _, pool := range d.Pools {
			pool.GPUs, pool.GPUsJoined = d.GPUs, d.GPUsJoined
			if len(d.Pools) > 1 && hasOwners {
				pool.GPUs = nil
				for _, r := range pool.Replicas {
					pool.GPUs = append(pool.GPUs, r.GPUs...)
				}
				pool.addGPUReadings()
			}
		}
		d.addGPUReadings()
	}
	m.Total.addGPUReadings()
}

func (g *Group) addGPUReadings() {
	for _, gpu := range g.GPUs {
		for i := range g.Steps {
			gpu.AddTo(&g.Steps[i], i)
		}
	}
}

func sortedGPUs(gpus []*GPU) []*GPU {
	slices.SortFunc(gpus, func(a, b *GPU) int {
		i, _ := strconv.Atoi(a.Index) // Without an index the UUID decides.
		j, _ := strconv.Atoi(b.Index)
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(i, j), cmp.Compare(a.UUID, b.UUID))
	})
	return gpus
}

// tenancies returns, for each card, the share of each step for which series name each tenant.
// Our exporter's claims go before the pods that other exporters name.
func (p *gpuPool) tenancies(m *Measurement) map[string]map[tenant][]float32 {
	byName, isClaimed := map[model.LabelValue][]tenant{}, map[string]bool{}
	for _, d := range m.Deployments {
		for _, r := range d.Replicas {
			byName[p.HolderName(r.Labels)] = append(byName[p.HolderName(r.Labels)], tenant{d, r})
		}
	}
	for _, h := range p.holdings {
		isClaimed[h.card] = isClaimed[h.card] || h.holder == claimed
	}
	all := map[string]map[tenant][]float32{}
	for _, h := range p.holdings {
		var tenants []tenant
		if h.holder == claimed {
			tenants = p.claimants(m, h.labels)
		} else if !isClaimed[h.card] {
			tenants = slices.DeleteFunc(slices.Clone(byName[h.holder]), func(t tenant) bool { return !p.MayHold(t.deployment.ID, h.labels) })
		}
		for _, t := range tenants {
			if all[h.card] == nil {
				all[h.card] = map[tenant][]float32{}
			}
			shares := slices.Clone(h.shares)
			for i, earlier := range all[h.card][t] {
				shares[i] = max(shares[i], earlier)
			}
			all[h.card][t] = shares
		}
	}
	return all
}

// claimants returns the tenant of one of our exporter's claims. An exporter knows its engine by another
// address than Prometheus may, so the model decides, unless the selector picks among replicas.
func (p *gpuPool) claimants(m *Measurement, claim model.LabelSet) []tenant {
	var tenants []tenant
	for _, d := range m.Deployments {
		if d.Model != catalog.ModelOf(claim) || !p.MayBelongTo(claim, d.ID) {
			continue
		}
		if i := slices.IndexFunc(d.Replicas, func(r *Replica) bool { return p.IsBeside(claim, r.Labels) }); i >= 0 {
			return []tenant{{d, d.Replicas[i]}}
		}
		if t := (tenant{deployment: d}); !p.Engines.Mentions(p.Pod, model.InstanceLabel) {
			if len(d.Replicas) == 1 {
				t.replica = d.Replicas[0]
			}
			tenants = append(tenants, t)
		}
	}
	return tenants
}

// divide turns the tenants' shares of each step into shares of the time for which the card was read. It returns their sums.
func (g *GPU) divide(tenants map[tenant][]float32, grid timespan.Grid) []float32 {
	if len(tenants) == 0 {
		return nil
	}
	taken := make([]float32, len(g.steps))
	for i := range taken {
		var all float32
		for _, shares := range tenants {
			all += shares[i]
		}
		whole := max(all, slices.Max(g.steps[i].seconds[:])/float32(grid.At(i).Duration().Seconds()))
		for _, shares := range tenants {
			if whole > 0 {
				shares[i] /= whole
				taken[i] += shares[i]
			}
		}
	}
	return taken
}

func (g *GPU) part(shares []float32) *GPU {
	if !slices.ContainsFunc(shares, func(share float32) bool { return share != 1 }) {
		return g
	}
	return &GPU{GPUIdentity: g.GPUIdentity, Events: g.Events, steps: g.steps, held: shares}
}

func plusShares(sum, shares []float32) []float32 {
	if sum == nil {
		return shares
	}
	sum = slices.Clone(sum)
	for i, share := range shares {
		sum[i] += share
	}
	return sum
}

func remainder(taken []float32) []float32 {
	rest := slices.Clone(taken)
	for i := range rest {
		rest[i] = max(1-rest[i], 0)
	}
	return rest
}

// lacksGPUs reports whether over a tenth of a deployment's tokens came from replicas with no known GPU, while others have some.
func lacksGPUs(d *Group) bool {
	var with, without float64
	for _, r := range d.Replicas {
		if tokens := r.Total.Counters[catalog.OutputTokens]; len(r.GPUs) > 0 {
			with += tokens
		} else {
			without += tokens
		}
	}
	return with > 0 && without > 0.1*(with+without)
}
