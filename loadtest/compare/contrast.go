package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/loadtest/result"
)

var (
	rates     = []figure.Figure{figure.Rate(catalog.OutputTokens), figure.TotalThroughput, figure.Rate(catalog.Requests)}
	latencies = []*catalog.Signal{catalog.TTFT, catalog.TPOT, catalog.ITL, catalog.E2E}
)

// Figures returns those that are compared wherever the runs give them.
func Figures() []figure.Figure {
	all := slices.Clone(rates)
	for _, s := range latencies {
		all = append(all, figure.Mean(s), figure.Percentile(s, 50), figure.Percentile(s, 99))
	}
	return all
}

// IsComparable reports whether f is a rate, or any statistic of a latency, that runs give.
func IsComparable(f figure.Figure) bool {
	return slices.Contains(rates, f) || slices.Contains(latencies, f.Signal)
}

// A Side is one or more runs of one scenario.
type Side struct {
	runs []*result.Run
	// batches are those of the first run.
	batches func() ([]*result.Run, error)
}

// NewSide takes runs that repeat one another. There must be at least one.
func NewSide(runs []*result.Run) *Side { return &Side{runs, sync.OnceValues(runs[0].Batches)} }

// Basis says from what the noise of a difference is known.
type Basis string

// The bases.
const (
	// Repeats is the spread between runs, which holds all noise.
	Repeats Basis = "repeats"
	// Batches is the spread between parts of one run, which misses what changes only from run to run.
	Batches Basis = "batches"
)

// A Contrast is the mean of one figure on two sides, with the noise of their difference.
type Contrast struct {
	A, B float64
	// Basis is empty if the noise is unknown, and Why then gives the reason.
	Basis Basis
	Why   string

	figure figure.Figure
	noise  noise
}

// noise is the variance of an estimate, with its degrees of freedom.
type noise struct{ variance, freedom float64 }

// noiseOfMean is that of the mean of independent values.
func noiseOfMean(values []float64) noise {
	n := float64(len(values))
	return noise{stat.Variance(values, nil) / n, n - 1}
}

// plus is the noise of a difference, with the degrees of freedom of Welch and Satterthwaite.
func (n noise) plus(m noise) noise {
	sum := n.variance + m.variance
	return noise{sum, sum * sum / (n.variance*n.variance/n.freedom + m.variance*m.variance/m.freedom)}
}

// Why a figure cannot be compared, beside that only some of the runs give it.
var (
	ErrAbsent     = errors.New("no run gives it")
	ErrFewSamples = errors.New("it has too few samples")
)

// Figure sets the mean of f over b against that over a.
func Figure(a, b *Side, f figure.Figure) (Contrast, error) {
	valuesA, lackingA := measured(a.runs, f)
	valuesB, lackingB := measured(b.runs, f)
	if len(valuesA)+len(valuesB) == 0 {
		return Contrast{}, ErrAbsent
	}
	if lacking := slices.Concat(lackingA, lackingB); len(lacking) > 0 {
		return Contrast{}, fmt.Errorf("%s does not give it", lacking[0].Source())
	}
	for _, r := range slices.Concat(a.runs, b.runs) {
		if count, isFew := r.HasFewSamples(f); isFew {
			return Contrast{}, fmt.Errorf("%w in %s, %d of the %d that it needs", ErrFewSamples, r.Source(), count, result.SamplesNeeded(f))
		}
	}
	c := Contrast{A: stat.Mean(valuesA, nil), B: stat.Mean(valuesB, nil), Basis: Repeats, figure: f}
	switch {
	case len(valuesA) > 1 && len(valuesB) > 1:
		c.noise = noiseOfMean(valuesA).plus(noiseOfMean(valuesB))
	case len(valuesA) > 1:
		c.noise = noiseAgainstOne(valuesA)
	case len(valuesB) > 1:
		c.noise = noiseAgainstOne(valuesB)
	default:
		c.addBatchNoise(a, b)
	}
	return c, nil
}

// noiseAgainstOne lends a single run the variance of the repeats that it is set against, as Student's test does.
func noiseAgainstOne(repeats []float64) noise {
	n := noiseOfMean(repeats)
	return noise{n.variance * float64(len(repeats)+1), n.freedom}
}

func (c *Contrast) addBatchNoise(a, b *Side) {
	noiseA, errA := a.batchNoise(c.figure)
	noiseB, errB := b.batchNoise(c.figure)
	switch {
	case errA != nil:
		c.Basis, c.Why = "", errA.Error()
	case errB != nil:
		c.Basis, c.Why = "", errB.Error()
	default:
		c.Basis, c.noise = Batches, noiseA.plus(noiseB)
	}
}

// batchNoise is that of a single run's figure, by the method of batch means.
func (s *Side) batchNoise(f figure.Figure) (noise, error) {
	batches, err := s.batches()
	if err != nil {
		return noise{}, fmt.Errorf("%s gives no interval, since %w", s.runs[0].Source(), err)
	}
	values, _ := measured(batches, f)
	if len(values) < 2 {
		return noise{}, errors.New("a single run's records give no interval for this figure")
	}
	return noiseOfMean(values), nil
}

// measured returns f from each run that gives it outright, and the runs that do not.
func measured(runs []*result.Run, f figure.Figure) (values []float64, lacking []*result.Run) {
	for _, r := range runs {
		if e, known := r.Figure(f); known && e.IsExact() {
			values = append(values, e.Value)
		} else {
			lacking = append(lacking, r)
		}
	}
	return values, lacking
}

// Loss is how much worse B is than A, in the figure's unit. It is negative if B is better.
func (c Contrast) Loss() float64 {
	if slices.Contains(rates, c.figure) {
		return c.A - c.B
	}
	return c.B - c.A
}

// HasNoise reports whether the noise is known, and not zero.
func (c Contrast) HasNoise() bool { return c.Basis != "" && c.noise.variance > 0 }

func (c Contrast) errorDistribution() distuv.StudentsT {
	return distuv.StudentsT{Sigma: math.Sqrt(c.noise.variance), Nu: c.noise.freedom}
}

// ChanceOfMoreLoss is the chance that noise shows at least this contrast's loss, were the true loss as given. It needs HasNoise.
func (c Contrast) ChanceOfMoreLoss(trueLoss float64) float64 {
	return c.errorDistribution().Survival(c.Loss() - trueLoss)
}

// margin is half the width of the interval.
func (c Contrast) margin() float64 {
	if !c.HasNoise() {
		return 0
	}
	return c.errorDistribution().Quantile((1 + Confidence) / 2)
}
