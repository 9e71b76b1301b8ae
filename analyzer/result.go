package analyzer

import (
	"encoding/json"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/changes"
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// Schema is the version of Result's JSON form. Fields may be added within one.
const Schema = 1

// A Result is a finished analysis. Its JSON form is the report's.
type Result struct {
	Schema int   `json:"schema"`
	Range  Range `json:"range"`
	// Simulated says that some of the data came from the simulator.
	Simulated bool   `json:"simulated"`
	Source    Source `json:"source"`
	// Partial says that the server warned that its answers may lack data.
	Partial  bool     `json:"partial"`
	Warnings []string `json:"warnings"`
	// Scope has the total of all deployments, and the score, state and objectives of Worst.
	Scope
	// Worst is the deployment that is down now or, if none is, has the lowest score.
	Worst deployment.ID `json:"worst"`
	// Models has one entry for each deployment, even if there is only one.
	Models []Model `json:"models"`
	GPUs   []GPU   `json:"gpus"`
	// Incidents are in order of time, and Findings in order of harm.
	Incidents []Incident         `json:"incidents"`
	Findings  []diagnose.Finding `json:"findings"`
	// Changes are in order of time.
	Changes    []changes.Change `json:"changes"`
	Comparison *Comparison      `json:"comparison,omitempty"`
}

// Range is the time that a result covers.
type Range struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Coverage is the share of it in which any replica was scraped.
	Coverage float64 `json:"coverage"`
	// Times are the ends of the steps that every time series follows.
	Times       []time.Time `json:"times"`
	StepSeconds float64     `json:"step_seconds"`
	// PeakWindowSeconds is the length over which peak and low rates are taken.
	PeakWindowSeconds float64 `json:"peak_window_seconds"`
}

// Source says where the data and the objectives came from.
type Source struct {
	Prometheus string `json:"prometheus"`
	// Log names the files that were read in place of Prometheus.
	Log      string `json:"log,omitempty"`
	Selector string `json:"selector,omitempty"`
	Config   string `json:"config,omitempty"`
	// Recorded says that all figures but the tokens came from recording rules.
	Recorded bool `json:"recorded"`
}

// State is how a deployment was at the end of a range.
type State string

// The states, worst first.
const (
	Down    State = "down"
	Stalled State = "stalled" // An engine holds requests and makes no progress.
	Serving State = "serving"
	Idle    State = "idle"   // It is up, and got no request in the whole range.
	Off     State = "off"    // It is scaled to zero, or starting after that.
	Absent  State = "absent" // It is no longer scraped, and nothing says that it should be.
)

// IsBroken reports whether clients are failing for want of an engine.
func (s State) IsBroken() bool { return s == Down || s == Stalled }

// A Scope is the analysis of one deployment or of all.
type Scope struct {
	// Score is the percentage of the objectives that are met, of those that apply. It is nil if
	// there are none.
	Score    *float64 `json:"score,omitempty"`
	State    State    `json:"state"`
	Coverage float64  `json:"coverage"`
	// DownSeconds is the time in which it was meant to serve and could not.
	DownSeconds float64 `json:"down_seconds"`
	// OffSeconds is the time at zero desired replicas, with the cold starts after it.
	OffSeconds float64 `json:"off_seconds,omitempty"`
	// UnmeasuredSeconds is the rest of the time that was not scraped.
	UnmeasuredSeconds float64                    `json:"unmeasured_seconds"`
	Objectives        []Outcome                  `json:"objectives"`
	Figures           map[string]figure.Estimate `json:"figures"`
	// Missing gives the reason for each figure that is not in Figures.
	Missing map[string]measure.Absence `json:"missing"`
	// Series has a value, or nil, for each of Range.Times.
	Series map[string][]*figure.Estimate `json:"series"`
	// GPUsFleetWide says that GPU figures are not limited to this scope's GPUs.
	GPUsFleetWide bool  `json:"gpus_fleet_wide"`
	Cost          *Cost `json:"cost,omitempty"`
	// CostMissing says why Cost is nil.
	CostMissing string `json:"cost_missing,omitempty"`
	Tap         *Tap   `json:"tap,omitempty"`
	// Priced says that a GPU's price was given, and so that a cost is expected.
	Priced bool `json:"-"`
}

// A Model is the analysis of one deployment.
type Model struct {
	// Name is empty for engines that name no model.
	Name   string         `json:"name"`
	Labels model.LabelSet `json:"labels"`
	Scope
	// OwnObjectives says that the configuration has overrides for this model.
	OwnObjectives bool      `json:"own_objectives"`
	Replicas      []Replica `json:"replicas"`
	Headroom      *Headroom `json:"headroom,omitempty"`
	// GPUs and Warnings are those that a report on this deployment alone has.
	GPUs     []catalog.GPUIdentity `json:"-"`
	Warnings []string              `json:"-"`
}

// ID returns the deployment that m is about.
func (m *Model) ID() deployment.ID { return deployment.ID{Model: m.Name, Labels: m.Labels} }

// Model returns the analysis of a deployment, or nil.
func (r *Result) Model(id deployment.ID) *Model {
	for i := range r.Models {
		if r.Models[i].ID().Is(id) {
			return &r.Models[i]
		}
	}
	return nil
}

// MeasuredShare returns the share of the range in which anything is known of the deployments.
func (r *Result) MeasuredShare() float64 {
	return 1 - r.UnmeasuredSeconds/r.Range.End.Sub(r.Range.Start).Seconds()
}

// A GPU is one card with its means over the range.
type GPU struct {
	catalog.GPUIdentity
	Figures map[string]figure.Estimate `json:"figures"`
	// Utilization has a mean, or nil, for each of Range.Times.
	Utilization []*float64 `json:"utilization_series"`
}

// An Outcome is an objective with its verdict.
type Outcome struct {
	slo.Objective
	Verdict slo.Verdict
	// Value, Achievement and BudgetUsed are nil where they are unknown.
	Value, Achievement, BudgetUsed *figure.Estimate
	// Narrow says that it is met without a proven margin of 10%.
	Narrow bool
	// Unasked says that there was no request to judge, so that it does not count in the score.
	Unasked bool
	// Reason says why the verdict is not exact, or what qualifies it.
	Reason string
	// Edges are the nearest bucket edges, where an undetermined verdict is exact.
	Edges []Edge
}

// An Edge is a bucket edge with the verdict that a target on it would get.
type Edge struct {
	Target float64 `json:"target"`
	// Within is the exact share of samples at or below the edge.
	Within  float64     `json:"within_ratio"`
	Verdict slo.Verdict `json:"verdict"`
}

// MarshalJSON implements json.Marshaler.
func (o Outcome) MarshalJSON() ([]byte, error) {
	var value figure.Flat
	if o.Value != nil {
		value = o.Value.Flat()
	}
	guess := func(e *figure.Estimate) *float64 {
		if e == nil {
			return nil
		}
		return &e.Value
	}
	return json.Marshal(struct {
		Name       string         `json:"name"`
		Figure     string         `json:"figure"`
		Comparison slo.Comparison `json:"comparison"`
		Target     float64        `json:"target"`
		figure.Flat
		Verdict           slo.Verdict      `json:"verdict"`
		Narrow            bool             `json:"narrow"`
		Achievement       *float64         `json:"achievement_percent,omitempty"`
		AchievementBounds *figure.Estimate `json:"achievement_bounds,omitempty"`
		BudgetUsed        *float64         `json:"budget_used_ratio,omitempty"`
		BudgetBounds      *figure.Estimate `json:"budget_used_bounds,omitempty"`
		Reason            string           `json:"reason,omitempty"`
		Edges             []Edge           `json:"nearest_edges,omitempty"`
	}{
		o.Name(), o.Figure.Name, o.Comparison, o.Target, value, o.Verdict, o.Narrow,
		guess(o.Achievement), o.Achievement, guess(o.BudgetUsed), o.BudgetUsed, o.Reason, o.Edges,
	})
}
