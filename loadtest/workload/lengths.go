package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// A Family is a kind of distribution.
type Family string

// The families.
const (
	Normal    Family = "normal"
	LogNormal Family = "lognormal"
)

// A Distribution says how lengths fall between their least and their most. The zero value is even.
type Distribution struct {
	Family Family
	// Mean and Deviation are in tokens, and hold before the ends are cut off.
	Mean, Deviation float64
}

// Check refuses a distribution from which nothing can be drawn.
func (d Distribution) Check() error {
	if d.Family != Normal && d.Family != LogNormal {
		return fmt.Errorf("expected normal or lognormal, found %q", d.Family)
	}
	if isPositive := d.Mean >= 1 && d.Deviation > 0; !isPositive || math.IsInf(d.Mean+d.Deviation, 0) {
		return errors.New("expected a mean of at least 1, and an sd above 0")
	}
	return nil
}

// LogDeviation returns the standard deviation of the logarithm of a LogNormal length.
func (d Distribution) LogDeviation() float64 {
	relative := d.Deviation / d.Mean
	return math.Sqrt(math.Log1p(relative * relative))
}

type curve interface {
	CDF(x float64) float64
	Quantile(p float64) float64
}

func (d Distribution) curve() curve {
	if d.Family == Normal {
		return distuv.Normal{Mu: d.Mean, Sigma: d.Deviation}
	}
	sigma := d.LogDeviation()
	return distuv.LogNormal{Mu: math.Log(d.Mean) - sigma*sigma/2, Sigma: sigma}
}

// UsualMost returns the length that only one in a thousand would pass.
func (d Distribution) UsualMost() int {
	return int(min(math.Ceil(d.curve().Quantile(0.999)), math.MaxInt32))
}

// A lengths is all that the options say of one length. A least of 0 stands for most.
type lengths struct {
	least, most int
	Distribution
}

func (o Options) inputLengths() lengths {
	return lengths{cmp.Or(o.LeastInputTokens, o.InputTokens), o.InputTokens, o.InputDistribution}
}

func (o Options) outputLengths() lengths {
	return lengths{cmp.Or(o.LeastOutputTokens, o.OutputTokens), o.OutputTokens, o.OutputDistribution}
}

// draw returns the length that a key picks.
func (l lengths) draw(k key) int {
	if l.Family == "" {
		return l.most - int(k%key(l.most-l.least+1))
	}
	c := l.curve()
	low, high := c.CDF(float64(l.least)-0.5), c.CDF(float64(l.most)+0.5)
	drawn := math.Round(c.Quantile(min(low+k.fraction()*(high-low), 1)))
	return int(min(max(drawn, float64(l.least)), float64(l.most)))
}

func (l lengths) mean() float64 { return cmp.Or(l.Mean, float64(l.least+l.most)/2) }

// String gives a length that varies as its flag would, and "" for a fixed one.
func (l lengths) String() string {
	switch {
	case l.Family != "":
		return fmt.Sprintf("%s:mean=%g,sd=%g,min=%d,max=%d", l.Family, l.Mean, l.Deviation, l.least, l.most)
	case l.least < l.most:
		return fmt.Sprintf("%d-%d", l.least, l.most)
	default:
		return ""
	}
}

// VaryingLengths words how the lengths of prompts and replies vary. Each is "" if it does not.
func (o Options) VaryingLengths() (input, output string) {
	return o.inputLengths().String(), o.outputLengths().String()
}

// A ThinkTime is the range from which a user's pauses are drawn evenly.
type ThinkTime struct{ Least, Most time.Duration }

func (t ThinkTime) draw(k key) time.Duration {
	return t.Least + time.Duration(k.fraction()*float64(t.Most-t.Least))
}

// Mean returns the mean pause.
func (t ThinkTime) Mean() time.Duration { return t.Least + (t.Most-t.Least)/2 }

// String gives the range as its flag would, and "" for no pause.
func (t ThinkTime) String() string {
	switch t.Most {
	case 0:
		return ""
	case t.Least:
		return t.Most.String()
	default:
		return t.Least.String() + "-" + t.Most.String()
	}
}

// fraction returns the key as a number from 0 up to 1.
func (k key) fraction() float64 { return float64(k>>11) / (1 << 53) }
