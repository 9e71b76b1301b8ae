// Package changes finds the rollouts, restarts and scaling in a measurement, and tells
// whether a rollout or the traffic changed what clients got. Its functions are pure.
package changes

import (
	"slices"
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/deployment"
	"gpubooster/internal/timespan"
)

// Kind says what happened to a deployment's replicas.
type Kind string

// The kinds of change.
const (
	Rollout Kind = "rollout" // Replicas with another revision or other settings appeared.
	Restart Kind = "restart" // Replicas started again, or were replaced by their like.
	Scaling Kind = "scaling" // Replicas were added or removed.
)

// A Change is one event in a deployment, however many replicas it went through.
type Change struct {
	Time time.Time `json:"time"`
	// End is when the last replica was started or stopped.
	End time.Time `json:"end"`
	deployment.ID
	// Role is that of the pool, if the deployment has two.
	Role deployment.Role `json:"role,omitempty"`
	Kind Kind            `json:"kind"`
	// Settings are those that differ. RevisionSetting and ReplicasSetting are among them.
	Settings []Setting `json:"settings"`
	// Replicas names those that were started or, if none was, those that were removed.
	Replicas []string `json:"replicas"`
	// Restarts counts those of a restart.
	Restarts int `json:"restarts,omitempty"`
	// Comparisons are those of a rollout.
	Comparisons []Comparison `json:"comparisons,omitempty"`
}

// A Setting has two values, of which one is empty if it was not set.
type Setting struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// The settings that are not the engine's own.
const (
	RevisionSetting = "revision"
	ReplicasSetting = "replicas"
)

// Find returns the changes of all deployments in order of time.
func Find(m *measure.Measurement) []Change {
	var monitored timespan.Spans
	for _, g := range m.Deployments {
		monitored = monitored.Plus(g.Off)
		for _, r := range g.Replicas {
			monitored = monitored.Plus(watched(r))
		}
	}
	all := []Change{}
	if m.Partial || len(monitored) == 0 {
		return all // A replica that an answer lacks would pass for one that was removed.
	}
	for _, g := range m.Deployments {
		for _, role := range []deployment.Role{"", deployment.Prefill, deployment.Decode} {
			replicas := slices.DeleteFunc(slices.Clone(g.Replicas), func(r *measure.Replica) bool { return r.Role != role })
			for _, c := range newPool(m, replicas, monitored).changes() {
				c.ID, c.Role = g.ID, role
				all = append(all, c)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Change) int { return a.Time.Compare(b.Time) })
	return all
}

// changes gives each event to a rollout if it can, or else to a restart, or else to scaling.
func (p *pool) changes() (all []Change) {
	events := p.events()
	for _, r := range p.rollouts() {
		var own []event
		own, events = partition(events, r.includes)
		all = append(all, p.rolloutChange(r, own))
	}
	restarts, rest := partition(pairReplacements(events), func(e event) bool { return e.kind == restarted })
	for _, group := range groupEvents(restarts, replacementGap) {
		all = append(all, restartChange(group))
	}
	for _, group := range groupEvents(rest, scalingGap) {
		all = append(all, p.scalingChange(group))
	}
	return all
}

func partition[T any](items []T, test func(T) bool) (pass, fail []T) {
	for _, item := range items {
		if test(item) {
			pass = append(pass, item)
		} else {
			fail = append(fail, item)
		}
	}
	return pass, fail
}
