package analyzer

import (
	"encoding/json"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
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
	// Scope is the total of all models.
	Scope
	// Models has one entry for each model, even if there is only one.
	Models []Model `json:"models"`
	GPUs   []GPU   `json:"gpus"`
	// Incidents are in order of time, and Findings in order of harm.
	Incidents  []Incident         `json:"incidents"`
	Findings   []diagnose.Finding `json:"findings"`
	Comparison *Comparison        `json:"comparison,omitempty"`
}

// Range is the time that a result covers.
type Range struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Coverage is the share of it in which any replica was scraped.
	Coverage float64 `json:"coverage"`
	// Times are the ends of the tiles that every time series follows.
	Times       []time.Time `json:"times"`
	StepSeconds float64     `json:"step_seconds"`
	// PeakWindowSeconds is the length over which peak and low rates are taken.
	PeakWindowSeconds float64 `json:"peak_window_seconds"`
}

// Source says where the data and the objectives came from.
type Source struct {
	Prometheus string `json:"prometheus"`
	Selector   string `json:"selector,omitempty"`
	Config     string `json:"config,omitempty"`
	// Recorded says that all figures but the tokens came from recording rules.
	Recorded bool `json:"recorded"`
}

// State tells apart engines that served, had nothing to do and were down.
type State string

// The states.
const (
	Serving State = "serving"
	Idle    State = "idle"
	Down    State = "down"
)

// A Scope is the analysis of one model or of all.
type Scope struct {
	// Score is the percentage of all objectives that are met. It is nil if
	// there are none.
	Score    *float64 `json:"score,omitempty"`
	State    State    `json:"state"`
	Coverage float64  `json:"coverage"`
	// DownSeconds is the time in which no replica served and scrapes failed.
	DownSeconds float64 `json:"down_seconds"`
	// UnmeasuredSeconds is the time that was neither scraped nor down.
	UnmeasuredSeconds float64                 `json:"unmeasured_seconds"`
	Objectives        []Outcome               `json:"objectives"`
	Figures           map[string]slo.Estimate `json:"figures"`
	// Missing gives the reason for each figure that is not in Figures.
	Missing map[string]measure.Absence `json:"missing"`
	// Series has a value, or nil, for each of Range.Times.
	Series map[string][]*slo.Estimate `json:"series"`
	// GPUsFleetWide says that GPU figures are not limited to this scope's GPUs.
	GPUsFleetWide bool  `json:"gpus_fleet_wide"`
	Cost          *Cost `json:"cost,omitempty"`
	// CostMissing says why Cost is nil.
	CostMissing string `json:"cost_missing,omitempty"`
	Tap         *Tap   `json:"tap,omitempty"`
	// priced says that a GPU's price was given, and so that a cost is expected.
	priced bool
}

// A Model is the analysis of one served model.
type Model struct {
	// Name is empty for engines that name no model.
	Name string `json:"name"`
	Scope
	// OwnObjectives says that the configuration has overrides for this model.
	OwnObjectives bool      `json:"own_objectives"`
	Replicas      []Replica `json:"replicas"`
	Headroom      *Headroom `json:"headroom,omitempty"`
}

// A Replica is one process that served a model.
type Replica struct {
	Labels      model.LabelSet  `json:"labels"`
	Engine      catalog.Dialect `json:"engine"`
	Coverage    float64         `json:"coverage"`
	DownSeconds float64         `json:"down_seconds"`
	Restarts    int             `json:"restarts"`
	// OutputTokens is nil if the replica did not export it.
	OutputTokens *float64       `json:"output_tokens,omitempty"`
	Settings     model.LabelSet `json:"settings,omitempty"`
	// current says that it was scraped when its model was last scraped.
	current bool
}

// A GPU is one card with its means over the range.
type GPU struct {
	catalog.GPUIdentity
	Figures map[string]slo.Estimate `json:"figures"`
	// Utilization has a mean, or nil, for each of Range.Times.
	Utilization []*float64 `json:"utilization_series"`
}

// An Outcome is an objective with its verdict.
type Outcome struct {
	slo.Objective
	Verdict slo.Verdict
	// Value, Achievement and BudgetUsed are nil where they are unknown.
	Value, Achievement, BudgetUsed *slo.Estimate
	// Narrow says that it is met without a proven margin of 10%.
	Narrow bool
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
	var value slo.Flat
	if o.Value != nil {
		value = o.Value.Flat()
	}
	guess := func(e *slo.Estimate) *float64 {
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
		slo.Flat
		Verdict           slo.Verdict   `json:"verdict"`
		Narrow            bool          `json:"narrow"`
		Achievement       *float64      `json:"achievement_percent,omitempty"`
		AchievementBounds *slo.Estimate `json:"achievement_bounds,omitempty"`
		BudgetUsed        *float64      `json:"budget_used_ratio,omitempty"`
		BudgetBounds      *slo.Estimate `json:"budget_used_bounds,omitempty"`
		Reason            string        `json:"reason,omitempty"`
		Edges             []Edge        `json:"nearest_edges,omitempty"`
	}{
		o.Name(), o.Figure.Name, o.Comparison, o.Target, value, o.Verdict, o.Narrow,
		guess(o.Achievement), o.Achievement, guess(o.BudgetUsed), o.BudgetUsed, o.Reason, o.Edges,
	})
}
