package engine

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Numbers reads the numbers in flags, and gathers the errors in Err.
type Numbers struct {
	Flags Flags
	Err   error
}

// multipliers are vLLM's: 32k is 32,000 and 32K is 32,768.
var multipliers = map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}

// Count returns a whole number from 1 to most, or otherwise if the flag is absent or wrong.
func (n *Numbers) Count(name string, otherwise, most int) int {
	if !n.Flags.IsOn(name) {
		return otherwise
	}
	text := n.Flags.Value(name)
	digits := strings.TrimRight(text, "kmgtKMGT")
	v, err := strconv.ParseFloat(digits, 64)
	v *= multipliers[text[len(digits):]]
	isInRange := v >= 1 && v <= float64(most)
	isFraction := digits == text && v != math.Trunc(v)
	if err != nil || !isInRange || isFraction {
		n.Err = errors.Join(n.Err, fmt.Errorf("--%s is %q; give a whole number from 1 to %d", name, text, most))
		return otherwise
	}
	return int(v)
}

// Real returns a number from least to most, or otherwise if the flag is absent.
func (n *Numbers) Real(name string, otherwise, least, most float64) float64 {
	if !n.Flags.IsOn(name) {
		return otherwise
	}
	text := n.Flags.Value(name)
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || !(v >= least && v <= most) {
		n.Err = errors.Join(n.Err, fmt.Errorf("--%s is %q; give a number from %g to %g", name, text, least, most))
	}
	return v
}
