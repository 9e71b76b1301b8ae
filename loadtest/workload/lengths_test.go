package workload

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
)

func TestLengthsFollowTheirDistribution(t *testing.T) {
	// A log-normal median is the mean over the root of 1 + (sd/mean)².
	for family, median := range map[Family]float64{Normal: 1000, LogNormal: 1000 / math.Sqrt(1.09)} {
		l := lengths{1, 100_000, Distribution{family, 1000, 300}}
		cut := lengths{900, 1100, l.Distribution}
		drawn := make([]float64, 50_000)
		for i := range drawn {
			k := key(1).sub(uint64(i))
			if drawn[i] = float64(l.draw(k)); cut.draw(k) < 900 || cut.draw(k) > 1100 {
				t.Fatalf("%s: %d is out of bounds", family, cut.draw(k))
			}
		}
		slices.Sort(drawn)
		mean, deviation := stat.MeanStdDev(drawn, nil)
		if got := drawn[len(drawn)/2]; math.Abs(mean-1000) > 6 || math.Abs(deviation-300) > 6 || math.Abs(got-median) > 6 {
			t.Errorf("%s: mean %g, deviation %g, median %g", family, mean, deviation, got)
		}
	}
}
