// Package diagnose explains a measurement. Its functions are pure.
package diagnose

import (
	"time"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/slo"
)

// A Case is a stretch of one model's history to explain.
type Case struct {
	*measure.Window
	// Whole is the model's whole range, which may come from another measurement.
	Whole *measure.Window
	// IsIncident says that Window is an incident within Whole, and not all of it.
	IsIncident bool
	Objectives []slo.Objective
	Config     *config.Config
}

// Kind says what a finding means for its reader.
type Kind string

// The kinds of finding.
const (
	Fault Kind = "fault" // It harms an objective, or will.
	Note  Kind = "note"  // It is worth knowing, such as spare capacity.
	Good  Kind = "good"  // It is going well.
)

// A Finding is one thing that the data shows. Its texts are plain sentences.
type Finding struct {
	ID    string `json:"id"`
	Kind  Kind   `json:"kind"`
	Model string `json:"model"`
	Title string `json:"title"`
	// Evidence gives the numbers.
	Evidence string `json:"evidence"`
	// When lists the times at which it held.
	When   []Period `json:"when"`
	Change *Change  `json:"change,omitempty"`
	// Advice says what to do, beyond or in place of Change.
	Advice   string `json:"advice,omitempty"`
	TradeOff string `json:"trade_off,omitempty"`
	Confirm  string `json:"confirm,omitempty"`
	// Harm ranks findings. It has no unit.
	Harm float64 `json:"harm"`
}

// A Period is a stretch of time.
type Period struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

// A Change is a flag or setting to alter.
type Change struct {
	Setting string `json:"setting"`
	// Current is empty if it is not known.
	Current  string `json:"current,omitempty"`
	Proposed string `json:"proposed"`
}

// Diagnose returns what a case shows, worst first.
func Diagnose(Case) []Finding { return nil }

// Rank merges the findings of several cases into one list, worst first.
func Rank(findings []Finding) []Finding { return findings }
