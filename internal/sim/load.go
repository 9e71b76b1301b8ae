package sim

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Load gives the fleet's mean requests per second at a time since the start.
// It is read once a second and must be finite. Arrivals are a Poisson process.
type Load func(elapsed time.Duration) float64

// ConstantLoad returns a load of perSecond at all times.
func ConstantLoad(perSecond float64) Load {
	return func(time.Duration) float64 { return perSecond }
}

// DailyLoad returns a wave that is at low at the start and every 24 hours from
// then, and at peak halfway between.
func DailyLoad(low, peak float64) Load {
	return func(elapsed time.Duration) float64 {
		return low + (peak-low)*(1-math.Cos(2*math.Pi*elapsed.Hours()/24))/2
	}
}

// never is a time after the end of every scenario.
const never = time.Duration(math.MaxInt64)

// A source is one stream of arrivals. It has random numbers of its own, so that
// adding a surge leaves the rest of the traffic as it was.
type source struct {
	id       uint32
	rng      *rand.Rand
	load     Load
	workload Workload
	end      time.Duration

	next     time.Duration // The coming arrival, or never.
	rate     float64
	rateEnds time.Duration
}

func newSource(seed uint64, id uint32, w Window, load Load, workload Workload) *source {
	s := &source{id: id, rng: rand.New(rand.NewPCG(seed, uint64(id))), load: load, workload: workload, end: w.end(), next: w.From, rateEnds: w.From}
	s.advance()
	return s
}

// advance finds the following arrival: the moment at which the integral of the
// load since the last one reaches an exponential variate.
func (s *source) advance() {
	due := s.rng.ExpFloat64()
	for s.next < s.end {
		if s.next >= s.rateEnds {
			s.rate, s.rateEnds = s.load(s.next), min(s.next+time.Second, s.end)
		}
		if expected := s.rate * (s.rateEnds - s.next).Seconds(); expected > due {
			s.next += fromSeconds(due / s.rate)
			return
		} else if expected > 0 {
			due -= expected
		}
		s.next = s.rateEnds
	}
	s.next = never
}
