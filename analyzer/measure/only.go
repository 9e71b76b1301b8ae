package measure

import (
	"fmt"
	"slices"

	"gpubooster/internal/deployment"
)

// keepChosen drops the deployments that Request.Only leaves out. They were traced all the
// same, so that the others have the taps and the GPUs that they have in the whole fleet.
func (r *run) keepChosen(m *Measurement) error {
	isLeftOut := func(d *Group) bool { return !r.Only.Matches(d.Series()) }
	if !slices.ContainsFunc(m.Deployments, isLeftOut) {
		return nil
	}
	chosen := slices.DeleteFunc(slices.Clone(m.Deployments), isLeftOut)
	if len(chosen) == 0 {
		return emptyError{fmt.Errorf("no deployment matches %s in this range", r.Only)}
	}
	*m = *m.Of(chosen...)
	return nil
}

// Of returns the part of m that is about some of its deployments.
func (m *Measurement) Of(deployments ...*Group) *Measurement {
	part := *m
	part.Deployments, part.Total, part.Unallocated = deployments, deployments[0], nil
	if len(deployments) == 1 {
		return &part
	}
	total := m.NewGroup(deployment.ID{})
	total.GPUsJoined = true
	for _, d := range deployments {
		total.add(d)
		total.Off = total.Off.Plus(d.Off)
		total.GPUsJoined, total.GPUsLacking = total.GPUsJoined && d.GPUsJoined, total.GPUsLacking || d.GPUsLacking
		total.GPUs = append(total.GPUs, slices.DeleteFunc(slices.Clone(d.GPUs), func(g *GPU) bool { return slices.Contains(total.GPUs, g) })...)
	}
	total.Off = total.Off.Minus(total.Scraped).Minus(total.Bridged).Minus(total.Down)
	total.time(m)
	part.Total = total
	return &part
}

// chosenPart returns the instances of a batch that may count for a chosen deployment, with their targets.
func (r *run) chosenPart(b batch) batch {
	part := batch{index: b.index}
	for _, t := range b.targets {
		mayCount := !t.isEngine() || r.Only == nil
		for name := range t.models() {
			mayCount = mayCount || r.Only.Matches(r.deploymentOf(t, name).Series())
		}
		if mayCount && !slices.Contains(part.instances, t.instance()) {
			part.instances = append(part.instances, t.instance())
		}
	}
	part.targets = slices.DeleteFunc(slices.Clone(b.targets), func(t *target) bool { return !slices.Contains(part.instances, t.instance()) })
	return part
}
