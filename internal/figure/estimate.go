package figure

import (
	"encoding/json"
	"math"
)

// An Estimate is a figure with the bounds that the data proves. Value is the
// best guess within them. Upper is +Inf, and Value equals Lower, when the data
// gives no upper bound.
type Estimate struct{ Value, Lower, Upper float64 }

// Exactly returns the estimate of a figure that was measured outright.
func Exactly(v float64) Estimate { return Estimate{v, v, v} }

// Between returns an estimate with v held inside the bounds.
func Between(lower, v, upper float64) Estimate {
	return Estimate{min(max(v, lower), upper), lower, upper}
}

// IsExact reports whether the bounds meet.
func (e Estimate) IsExact() bool { return e.Lower == e.Upper }

// IsOpen reports whether e has only a lower bound.
func (e Estimate) IsOpen() bool { return math.IsInf(e.Upper, 1) }

// Scaled returns e multiplied by a positive factor.
func (e Estimate) Scaled(by float64) Estimate {
	return Estimate{e.Value * by, e.Lower * by, e.Upper * by}
}

// Flat is the JSON form of an Estimate, which leaves out what is unknown.
type Flat struct {
	Value *float64 `json:"value,omitempty"`
	Lower *float64 `json:"lower,omitempty"`
	Upper *float64 `json:"upper,omitempty"`
}

// Flat returns e's JSON form.
func (e Estimate) Flat() Flat {
	if e.IsOpen() {
		return Flat{Lower: &e.Lower}
	}
	return Flat{&e.Value, &e.Lower, &e.Upper}
}

// MarshalJSON implements json.Marshaler.
func (e Estimate) MarshalJSON() ([]byte, error) { return json.Marshal(e.Flat()) }

// Plus returns the estimate of a sum.
func (e Estimate) Plus(o Estimate) Estimate {
	return Estimate{e.Value + o.Value, e.Lower + o.Lower, e.Upper + o.Upper}
}
