package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"
)

// A Scenario is a stretch of a fleet's life. Equal scenarios play out equally,
// and Start changes nothing but timestamps.
type Scenario struct {
	Start time.Time
	// Duration is a multiple of ScrapeInterval. There is a scrape at each end,
	// so that the counters of an unbroken run add up to the truth.
	Duration       time.Duration
	ScrapeInterval time.Duration
	Seed           uint64

	// Replicas take requests in turn while they are up.
	Replicas []Replica
	// Load is the rate of requests of the shape Workload. Nil means none.
	Load     Load
	Workload Workload

	Surges      []Surge
	Outages     []Outage
	ErrorBursts []ErrorBurst
	GPUFaults   []GPUFault
}

// A Replica is one engine on a host of its own, with as many GPUs as its tensor
// parallel size.
type Replica struct {
	Host   string
	Config Config
	// ExtraTurns is how many more requests it takes, each round, than one.
	ExtraTurns int
	// CPUWait is the time in each step for which the GPUs wait for the CPU.
	CPUWait time.Duration
	// Skew is the share, below 1, by which the last GPU is less busy than the
	// first. The others lie between.
	Skew float64
}

// A Window is the time from From, counted from the start, until For has passed.
type Window struct{ From, For time.Duration }

func (w Window) end() time.Duration { return w.From + w.For }

func (w Window) contains(t time.Duration) bool { return w.From <= t && t < w.end() }

func (w Window) validate() error {
	if w.From < 0 || w.For <= 0 {
		return fmt.Errorf("window from %v for %v must not start before the scenario or be empty", w.From, w.For)
	}
	return nil
}

// A Surge is traffic on top of the scenario's load. It shares no prefix with
// any other traffic.
type Surge struct {
	Window
	Rate     float64 // Requests per second, over the fleet.
	Workload Workload
}

// An Outage kills the engine on Host, with the requests that it holds. When the
// window ends the engine is back, with empty caches and counters at zero.
type Outage struct {
	Window
	Host string
}

// An ErrorBurst answers a share of requests, from 0 to 1, with HTTP 500 before
// they reach the scheduler.
type ErrorBurst struct {
	Window
	Share float64
}

func (s Scenario) validate() error {
	if s.ScrapeInterval <= 0 || s.Duration <= 0 || s.Duration%s.ScrapeInterval != 0 {
		return fmt.Errorf("duration (%v) must be a positive multiple of the scrape interval (%v)", s.Duration, s.ScrapeInterval)
	}
	if len(s.Replicas) == 0 {
		return errors.New("no replicas")
	}
	var hosts []string
	for _, r := range s.Replicas {
		if r.Host == "" || !utf8.ValidString(r.Host) || slices.Contains(hosts, r.Host) {
			return fmt.Errorf("host %q must be UTF-8, unique and not empty", r.Host)
		}
		hosts = append(hosts, r.Host)
		if r.ExtraTurns < 0 || r.CPUWait < 0 || !(r.Skew >= 0 && r.Skew < 1) {
			return fmt.Errorf("replica %s: extra turns, CPU wait and skew must not be negative, and skew must be below 1", r.Host)
		}
		if err := r.Config.validate(); err != nil {
			return fmt.Errorf("replica %s: %w", r.Host, err)
		}
	}
	var errs []error
	if s.Load != nil {
		errs = append(errs, s.Workload.validate())
	}
	for _, surge := range s.Surges {
		errs = append(errs, surge.validate(), surge.Workload.validate())
		if !(surge.Rate >= 0) || math.IsInf(surge.Rate, 1) {
			errs = append(errs, fmt.Errorf("surge rate %g must be finite and not negative", surge.Rate))
		}
	}
	for _, outage := range s.Outages {
		errs = append(errs, outage.validate())
		if !slices.Contains(hosts, outage.Host) {
			errs = append(errs, fmt.Errorf("outage of unknown host %q", outage.Host))
		}
	}
	for _, burst := range s.ErrorBursts {
		errs = append(errs, burst.validate())
		if !(burst.Share >= 0 && burst.Share <= 1) {
			errs = append(errs, fmt.Errorf("error share %g must be from 0 to 1", burst.Share))
		}
	}
	for _, fault := range s.GPUFaults {
		errs = append(errs, fault.validate(s.Replicas))
	}
	return errors.Join(errs...)
}
