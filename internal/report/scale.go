package report

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"gpubooster/internal/catalog"
)

// mostTicks is how many labels an axis has room for.
const mostTicks = 6

// A scale is an axis fitted to its values.
type scale struct {
	log       bool
	low, high float64
	ticks     []Mark
}

// fit returns a scale with round ticks that holds the finite values.
func (a Axis) fit(values []float64) scale {
	s := scale{log: a.Log, low: math.Inf(1), high: math.Inf(-1)}
	for _, v := range values {
		if !math.IsInf(v, 0) && !math.IsNaN(v) && (v > 0 || !a.Log) {
			s.low, s.high = min(s.low, v), max(s.high, v)
		}
	}
	if s.low > s.high {
		s.low, s.high = 1, 1
	}
	switch {
	case a.Time:
		s.high = max(s.high, s.low+1)
		s.ticks = a.timeTicks(s.low, s.high)
	case a.Log:
		// The lowest value stays clear of the end, where those not above 0 lie.
		first, last := math.Ceil(math.Log10(s.low))-1, math.Ceil(math.Log10(s.high))
		s.low, s.high = math.Pow(10, first), math.Pow(10, last)
		for power := first; power <= last; power += math.Ceil((last - first + 1) / (mostTicks + 1)) {
			s.ticks = append(s.ticks, a.tick(math.Pow(10, power)))
		}
	default:
		if s.low = min(s.low, 0); s.high <= s.low {
			s.high = s.low + 1
		}
		step := roundUp((s.high - s.low) / (mostTicks - 1))
		first, last := math.Floor(s.low/step), math.Ceil(s.high/step-1e-9)
		s.low, s.high = first*step, last*step
		for i := first; i <= last; i++ {
			s.ticks = append(s.ticks, a.tick(i*step))
		}
	}
	return s
}

// roundUp returns the first of 1, 2 or 5 times a power of ten that reaches v.
func roundUp(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, factor := range []float64{1, 2, 5} {
		if v <= factor*power*(1+1e-9) {
			return factor * power
		}
	}
	return 10 * power
}

// tick leaves to the titles any unit that does not change along an axis.
func (a Axis) tick(v float64) Mark {
	switch {
	case v == 0:
		return Mark{"0", v}
	case a.Unit == catalog.Seconds || a.Unit == catalog.Ratio:
		return Mark{Quantity(v, a.Unit), v}
	case a.Unit == catalog.Bytes:
		return Mark{humanize.Bytes(uint64(math.Round(v))), v}
	case math.Abs(v) < 1000:
		return Mark{Number(v), v}
	default:
		return Mark{strings.ReplaceAll(humanize.SIWithDigits(v*(1+1e-9), 2, ""), " ", ""), v}
	}
}

// time returns the time at a place on the axis.
func (a Axis) time(at float64) time.Time {
	return time.UnixMilli(int64(math.Round(at * 1000))).In(cmp.Or(a.Zone, time.UTC))
}

// timeTicks lie at round times of the axis' zone.
func (a Axis) timeTicks(from, to float64) (ticks []Mark) {
	const minute, hour, day = 60, 3600, 86400
	step := math.Ceil((to-from)/mostTicks/(7*day)) * 7 * day
	for _, round := range []float64{15, 30, minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 4 * hour, 6 * hour, 12 * hour, day, 2 * day} {
		if (to-from)/round <= mostTicks {
			step = round
			break
		}
	}
	// A clock's reading is counted in seconds as if it were in UTC.
	_, offset := a.time(from).Zone()
	for reading := math.Ceil((from+float64(offset))/step) * step; ; reading += step {
		c := time.Unix(int64(reading), 0).UTC()
		at := At(time.Date(c.Year(), c.Month(), c.Day(), c.Hour(), c.Minute(), c.Second(), 0, cmp.Or(a.Zone, time.UTC)))
		if at > to {
			return ticks
		}
		// When clocks are changed, a reading is skipped or comes twice.
		if at < from || len(ticks) > 0 && at-ticks[len(ticks)-1].Value < step/2 {
			continue
		}
		layout := "15:04"
		if math.Mod(reading, day) == 0 {
			layout = "Jan 2"
		} else if step < minute {
			layout = time.TimeOnly
		}
		ticks = append(ticks, Mark{a.time(at).Format(layout), at})
	}
}

// place maps v to a length between from and to. What lies beyond stays at the ends.
func (s scale) place(v float64, from, to int) int {
	share := (v - s.low) / (s.high - s.low)
	if s.log {
		share = math.Log(v/s.low) / math.Log(s.high/s.low)
	}
	if math.IsNaN(share) {
		share = 0
	}
	return from + int(math.Round(min(max(share, 0), 1)*float64(to-from)))
}

// labelX writes the ticks under b.
func (c *canvas) labelX(s scale, b box) {
	for _, t := range s.ticks {
		x := s.place(t.Value, b.left, b.right)
		c.path("rule", spot{x, b.bottom}, spot{x, b.bottom + 8})
		c.text("label middle", t.Label, spot{min(x, chartWidth-widthOf(t.Label)/2), b.bottom + 28})
	}
}
