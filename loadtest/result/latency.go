package result

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/figure"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A Latency is a distribution in seconds. Its JSON has "mean" and a key such as
// "p95" for each known percentile.
type Latency struct {
	Mean *float64
	// Deviation is the standard deviation, where another tool gives it.
	Deviation *float64
	// Percentiles maps a percentage to its value.
	Percentiles map[float64]float64

	samples *samples
}

// Percentile returns percentile p. One that is not known lies between its
// nearest known neighbours.
func (l *Latency) Percentile(p float64) (figure.Estimate, bool) {
	if l == nil {
		return figure.Estimate{}, false
	}
	if v, known := l.Percentiles[p]; known {
		return figure.Exactly(v), true
	}
	if l.samples != nil {
		return figure.Exactly(l.samples.percentile(p)), true
	}
	lower, upper := 0.0, math.Inf(1)
	for known, v := range l.Percentiles {
		if known < p {
			lower = max(lower, v)
		} else {
			upper = min(upper, v)
		}
	}
	return figure.Between(lower, lower, max(lower, upper)), len(l.Percentiles) > 0
}

// MarshalJSON implements json.Marshaler.
func (l *Latency) MarshalJSON() ([]byte, error) {
	fields := map[string]float64{}
	if l.Mean != nil {
		fields["mean"] = *l.Mean
	}
	if l.Deviation != nil {
		fields["std"] = *l.Deviation
	}
	for p, v := range l.Percentiles {
		fields[fmt.Sprintf("p%g", p)] = v
	}
	return json.Marshal(fields)
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *Latency) UnmarshalJSON(text []byte) error {
	var fields map[string]float64
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	*l = Latency{Percentiles: map[float64]float64{}}
	for key, v := range fields {
		if p, err := strconv.ParseFloat(strings.TrimPrefix(key, "p"), 64); err == nil && p >= 0 && p <= 100 {
			l.Percentiles[p] = v
		} else if key == "mean" {
			l.Mean = &v
		} else if key == "std" {
			l.Deviation = &v
		}
	}
	return nil
}

// samples counts durations in buckets a thousandth wide, in fixed memory.
type samples struct {
	counts     *hdrhistogram.Histogram
	sumSeconds float64
}

const longestSample = 24 * time.Hour

func newSamples() *samples {
	return &samples{counts: hdrhistogram.New(1, longestSample.Nanoseconds(), 3)}
}

func (s *samples) add(d time.Duration) {
	d = min(max(d, 0), longestSample)
	_ = s.counts.RecordValue(d.Nanoseconds()) // It fails only outside those limits.
	s.sumSeconds += d.Seconds()
}

// percentile interpolates linearly at rank p × (n - 1), as NumPy does.
func (s *samples) percentile(p float64) float64 {
	n := s.counts.TotalCount()
	rank := p / 100 * float64(n-1)
	below := s.at(int64(rank))
	return below + (rank-math.Floor(rank))*(s.at(min(int64(rank)+1, n-1))-below)
}

// at returns the middle of the bucket that holds the sample of a rank from 0.
func (s *samples) at(rank int64) float64 {
	highest := s.counts.ValueAtPercentile(100 * float64(rank+1) / float64(s.counts.TotalCount()))
	return float64(highest) * (1 - 0.5/1500) / 1e9 // A bucket is 1/2048 to 1/1024 of its values wide.
}

// longest returns the highest sample in seconds, or 0.
func (s *samples) longest() float64 {
	if s == nil {
		return 0
	}
	return time.Duration(s.counts.Max()).Seconds()
}

// latency returns the distribution, or nil if there are no samples.
func (s *samples) latency() *Latency {
	if s == nil || s.counts.TotalCount() == 0 {
		return nil
	}
	l := &Latency{Mean: new(s.sumSeconds / float64(s.counts.TotalCount())), Percentiles: map[float64]float64{}, samples: s}
	for _, p := range figure.Percentiles {
		l.Percentiles[p] = s.percentile(p)
	}
	return l
}

// storedSamples is the form of samples in a summary.
type storedSamples struct {
	SumSeconds float64 `json:"sum_seconds"`
	// HDR is an HdrHistogram of nanoseconds, in its compressed V2 encoding.
	HDR string `json:"hdr"`
}

// byName returns the place of each latency under its name in a summary.
func (l *Latencies) byName() map[string]**Latency {
	return map[string]**Latency{
		"ttft": &l.TTFT, "first_answer": &l.FirstAnswer, "itl": &l.ITL, "tpot": &l.TPOT, "e2e": &l.E2E, "connect": &l.Connect,
		"dispatch_delay": &l.DispatchDelay, "ttft_from_send": &l.TTFTFromSend, "e2e_from_send": &l.E2EFromSend,
		"unfinished_ttft": &l.UnfinishedTTFT, "unfinished_e2e": &l.UnfinishedE2E,
	}
}

func (l *Latencies) store() (map[string]storedSamples, error) {
	stored := map[string]storedSamples{}
	for name, place := range l.byName() {
		if latency := *place; latency != nil {
			encoded, err := latency.samples.counts.EncodeV2()
			if err != nil {
				return nil, err
			}
			stored[name] = storedSamples{latency.samples.sumSeconds, string(encoded)}
		}
	}
	return stored, nil
}

func (l *Latencies) restore(stored map[string]storedSamples) error {
	places := l.byName()
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		counts, err := hdrhistogram.Decode([]byte(stored[name].HDR))
		if err != nil {
			return fmt.Errorf("the histogram %q is damaged: %w", name, err)
		}
		if place := places[name]; place != nil {
			*place = (&samples{counts, stored[name].SumSeconds}).latency()
		}
	}
	return nil
}

// merge returns the distribution of the samples of all parts.
func merge(parts []*Latency) *Latency {
	all := newSamples()
	for _, l := range parts {
		if l != nil && l.samples != nil {
			all.counts.Merge(l.samples.counts)
			all.sumSeconds += l.samples.sumSeconds
		}
	}
	return all.latency()
}
