package tune

import (
	"cmp"
	"context"
	"math"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

const (
	// precision is the ratio of the two rates between which a search ends.
	precision = 1.04
	// margin is the share of the highest rate that is claimed, since other arrivals meet it only half of the time.
	margin = 0.95
	// All searches share their arrivals, so that two trials differ only in their settings.
	searchSeed = 1
)

// A meter puts loads on the server of a trial.
type meter struct {
	*search
	trial  *Trial
	server Server
	// seconds is about the time of a request.
	seconds float64
}

func (m *meter) put(ctx context.Context, load Load) (Measurement, error) {
	got, err := m.server.Measure(ctx, load)
	if err != nil {
		return got, err
	}
	m.trial.Runs, m.trial.Observations = append(m.trial.Runs, got.Path), append(m.trial.Observations, got.Observation)
	if load.Rate > 0 {
		m.Logger.Info("Measured", "trial", m.trial.Name, "rate", math.Round(load.Rate*100)/100, "met", got.Met)
	}
	if got.Met || m.seconds == 0 {
		m.seconds = got.Seen[figure.Mean(catalog.E2E)]
	}
	return got, nil
}

// meets runs a rate for long enough that a queue would show, and with enough requests for a percentile.
func (m *meter) meets(ctx context.Context, rate float64, seed uint64) (bool, error) {
	const lifetimes, enoughRequests, fewestRequests = 8, 200, 40
	seconds := max(m.LeastSeconds, lifetimes*m.seconds, min(enoughRequests/rate, 6*m.LeastSeconds))
	got, err := m.put(ctx, Load{Rate: rate, Requests: max(int(rate*seconds), fewestRequests), Seed: seed})
	return got.Met, err
}

// measure finds the highest rate of a trial. It gives up on one that cannot beat the best so far.
func (s *search) measure(ctx context.Context, t *Trial, server Server) error {
	m := &meter{search: s, trial: t, server: server}
	guess, toBeat := t.Forecast, 0.0
	if len(s.trials) == 0 {
		var err error
		if guess, err = m.calibrate(ctx); err != nil {
			return err
		}
	} else {
		best := s.best()
		toBeat = cmp.Or(best.Missed, best.Met) / best.gpus() * t.gpus()
		m.seconds = best.Observations[len(best.Observations)-1].Seen[figure.Mean(catalog.E2E)]
		if guess = cmp.Or(max(guess, toBeat), 1); best.Met == 0 || t.gpus() != best.gpus() && s.Rate > 0 {
			toBeat = 0
		}
	}
	if err := m.bracket(ctx, guess, toBeat); err != nil || t.Met == 0 {
		return err
	}
	return m.confirm(ctx)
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
		if guess = max(guess, rate); isSaturated {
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
	const mostLoads, lowestShare = 9, 1.0 / 16
	t, stride, lowest := m.trial, precision, max(toBeat, rate*lowestShare)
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
		switch {
		case t.Missed == 0:
			rate *= stride
		case t.Met == 0 && rate <= lowest, t.Missed <= t.Met*precision*1.001:
			return nil
		case t.Met == 0:
			rate = max(rate/stride, lowest)
		default:
			rate = math.Sqrt(t.Met * t.Missed)
		}
		stride = min(stride*stride, 3)
	}
	return nil
}

// confirm measures the rate that is claimed, and then that of the starting point for a comparison at equal load.
func (m *meter) confirm(ctx context.Context) error {
	const attempts = 4
	t, rate := m.trial, m.trial.Met
	for attempt := range uint64(attempts) {
		rate *= margin
		met, err := m.meets(ctx, rate, searchSeed+1+attempt)
		if err != nil {
			return err
		}
		if met {
			t.Rate = rate
			break
		}
	}
	if len(m.trials) == 0 || t.Rate == 0 || m.trials[0].Rate == 0 {
		return nil
	}
	_, err := m.meets(ctx, m.trials[0].Rate, searchSeed+1)
	return err
}
