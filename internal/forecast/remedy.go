package forecast

import (
	"encoding/json"
	"math"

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

// Matched returns a model that gives about the measured mean of a latency for an incident's traffic. It moves only the
// cost of reading context, which ordinary traffic tells least about, and no further than is usual among servers.
func (m *Model) Matched(s Server, t Traffic, mean figure.Figure, seen float64) *Model {
	const halvings, closeEnough = 4, 0.15
	load, err := m.draw(s, t)
	if err != nil {
		return m
	}
	matched, move := *m, m.priors()[0].spread
	matched.doubt = closeEnough
	for range halvings {
		miss := math.Log(try(s, m.costsOn(s, matched.parameters), load, t.isSteady()).value(mean) / seen)
		if !(math.Abs(miss) > closeEnough) {
			break
		}
		matched.parameters[context] -= math.Copysign(move, miss)
		move /= 1.5
	}
	return &matched
}
