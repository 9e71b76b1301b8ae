package tune

import (
	"cmp"
	"context"
	"math"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

const (
	// precision is the ratio of the two rates between which a search ends.
	precision = 1.04
	// margin is the share of the highest rate that is claimed. The limit that a run of some
	// hundred requests shows moves by up to 15% with its arrivals.
	margin = 0.85
	// All searches share their arrivals, so that two trials differ only in their settings.
	searchSeed = 1
	// fewestRequests settle a 95th percentile.
	fewestRequests = 20
)

// A meter puts loads on the server of a trial.
type meter struct {
	*search
	trial  *Trial
	server Server
	// seconds is about the time of a request.
	seconds float64
	// allowance is the trial's share of the budget, from began.
	allowance time.Duration
	began     time.Time
}

var requestTime = figure.Mean(catalog.E2E)

func (m *meter) put(ctx context.Context, load Load) (Measurement, error) {
	// In a short run, the first use of each prefix would decide the 95th percentile.
	if load.Warmup = 0; m.Reuse > 0 && load.Rate > 0 && m.trial.Server.PrefixCaching {
		const usesOfEach, mostWarmup = 4, 1000
		load.Warmup = min(usesOfEach*m.Prefixes, mostWarmup)
	}
	got, err := m.server.Measure(ctx, load)
	if err != nil {
		return got, err
	}
	m.trial.Runs, m.trial.Loads = append(m.trial.Runs, got.Path), append(m.trial.Loads, load)
	m.trial.observe(load, got.Observation)
	if load.Rate > 0 {
		m.Logger.Info("Measured", "trial", m.trial.Name, "rate", math.Round(load.Rate*100)/100, "met", got.Met, "time_left", timeLeft(ctx))
	} else {
		m.Logger.Info("Measured", "trial", m.trial.Name, "streams", load.Streams, "time_left", timeLeft(ctx))
	}
	if got.Met || m.seconds == 0 {
		m.seconds = got.Seen[requestTime]
	}
	return got, nil
}

// meets runs a rate for long enough that a queue would show, and with enough requests for a percentile.
func (m *meter) meets(ctx context.Context, rate float64, seed uint64) (bool, error) {
	return m.meetsFor(ctx, m.runSeconds(rate), rate, seed)
}

func (m *meter) runSeconds(rate float64) float64 {
	const lifetimes, enoughRequests, fewestLoads = 8, 200, 6
	seconds := max(m.LeastSeconds, lifetimes*m.seconds, min(enoughRequests/rate, 6*m.LeastSeconds))
	return min(seconds, m.allowance.Seconds()/fewestLoads)
}

func (m *meter) meetsFor(ctx context.Context, seconds, rate float64, seed uint64) (bool, error) {
	got, err := m.put(ctx, Load{Rate: rate, Requests: max(int(rate*seconds), fewestRequests), Seed: seed})
	return got.Met, err
}

// measure finds the highest rate of a trial, or its latency. It gives up on one that cannot beat the best so far.
func (s *search) measure(ctx context.Context, t *Trial, server Server) (err error) {
	const usualTrials = 3
	m := &meter{search: s, trial: t, server: server, began: time.Now()}
	m.allowance = timeLeft(ctx) / time.Duration(min(s.MaxStarts-len(s.trials), usualTrials))
	guess, toBeat := t.Forecast, 0.0
	if len(s.trials) == 0 {
		if guess, err = m.calibrate(ctx); err != nil {
			return err
		}
	} else {
		best := s.best()
		m.seconds = best.Observations[len(best.Observations)-1].Seen[requestTime]
		toBeat = cmp.Or(best.Missed, best.Met) / best.gpus() * t.gpus()
		guess = max(guess, toBeat)
		// On other GPUs, a lower rate for each may still serve an asked rate with fewer of them.
		if best.Met == 0 || t.gpus() != best.gpus() && s.Rate > 0 {
			toBeat = 0
		}
	}
	if s.WantsLatency {
		return m.timeRequests(ctx)
	}
	if err := m.bracket(ctx, guess, toBeat); err != nil || t.Met == 0 {
		return err
	}
	return m.confirm(ctx)
}

// hasTimeFor reports whether the search for a rate can go on, and leave time to confirm it.
func (m *meter) hasTimeFor(rate float64) bool {
	const searchShare = 0.7
	return time.Since(m.began).Seconds()+fewestRequests/rate < searchShare*m.allowance.Seconds()
}

// calibrate runs closed loops, which suit a server of any speed, and returns a first guess of its highest rate.
func (m *meter) calibrate(ctx context.Context) (guess float64, err error) {
	for _, streams := range []int{1, 4, 16, 64} {
		got, err := m.put(ctx, Load{Streams: streams, Requests: 3 * streams, Seed: searchSeed})
		if err != nil {
			return 0, err
		}
		rate := got.Seen[figure.Throughput] / got.Traffic.Output.Mean
		isSaturated := rate < 1.2*guess
		if guess = max(guess, rate); isSaturated || time.Since(m.began) > m.allowance/5 {
			break
		}
	}
	if !(guess > 0) {
		return 0, &StartError{"no request succeeded"}
	}
	if model := m.fit(m.trial); model != nil {
		return cmp.Or(model.LikelyCapacity(m.trial.Server, m.traffic(m.trial), m.Objectives), guess/4), nil
	}
	return guess / 2, nil
}

// bracket narrows the rates that meet and miss, from a guess. It tries none under toBeat.
func (m *meter) bracket(ctx context.Context, rate, toBeat float64) error {
	const mostLoads, lowestShare, firstStride, longestStride = 9, 1.0 / 16, 1.1, 3
	t, stride, lowest := m.trial, firstStride, max(toBeat, rate*lowestShare)
	for range mostLoads {
		met, err := m.meets(ctx, rate, searchSeed)
		if err != nil {
			return err
		}
		if met {
			t.Met = rate
		} else {
			t.Missed = rate
		}
		// A gain is proven against a rate that was missed, so one is found even when time is short.
		isLate := !m.hasTimeFor(rate)
		if isLate {
			stride = max(stride, 1.5)
		}
		switch {
		case t.Missed == 0:
			rate *= stride
		case t.Met == 0 && rate <= lowest, t.Missed <= t.Met*precision*1.001, t.Met > 0 && isLate:
			return nil
		case t.Met == 0:
			rate = max(rate/stride, lowest)
		default:
			rate = math.Sqrt(t.Met * t.Missed)
		}
		if stride = min(stride*stride, longestStride); fewestRequests/rate > m.allowance.Seconds()/2 && t.Missed > 0 {
			break
		}
	}
	return nil
}

// confirm measures the rate that is claimed, and then that of the starting point for a comparison at equal load.
func (m *meter) confirm(ctx context.Context) error {
	const attempts, retreat = 4, 0.92
	t, rate := m.trial, margin*m.trial.Met
	// An asked rate that was met is tried as it is, since a little less could take a replica more.
	if m.Rate > 0 {
		rate = max(rate, m.Rate/math.Ceil(m.Rate/t.Met))
	}
	for attempt := range uint64(attempts) {
		// A run begins on an empty server and may meet no burst, so a short one flatters a rate.
		const longer, mostOfAllowance = 4, 0.25
		seconds := min(longer*m.runSeconds(rate), mostOfAllowance*m.allowance.Seconds())
		met, err := m.meetsFor(ctx, seconds, rate, searchSeed+1+attempt)
		if err != nil {
			return err
		}
		if met {
			t.Rate = rate
			break
		}
		rate *= retreat
	}
	if len(m.trials) == 0 || t.Rate == 0 || m.trials[0].Rate == 0 {
		return nil
	}
	loads := m.trials[0].Loads
	_, err := m.put(ctx, loads[len(loads)-1])
	return err
}
