package forecast

import (
	"encoding/json"

	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
)

// A Remedy is what a change would have done to a figure that missed its objective.
type Remedy struct {
	Change   engine.Change
	Figure   figure.Figure
	Measured figure.Estimate
	Would    Range
	// Meets says that every latency objective would then likely have been met.
	Meets bool
	Check Check
}

// MarshalJSON implements json.Marshaler.
func (r Remedy) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Change   engine.Change   `json:"change"`
		Figure   string          `json:"figure"`
		Measured figure.Estimate `json:"measured"`
		Would    Range           `json:"forecast"`
		Meets    bool            `json:"meets_objectives"`
		Check    Check           `json:"check"`
	}{r.Change, r.Figure.Name, r.Measured, r.Would, r.Meets, r.Check})
}
