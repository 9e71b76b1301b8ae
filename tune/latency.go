package tune

import (
	"context"
	"math"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"gpubooster/internal/figure"
)

// timedRuns is how often each trial gets the asked rate. Run by run, all trials get the same arrivals.
const timedRuns = 4

// timeRequests measures a trial at the asked rate. It gives up when the objectives are missed.
func (m *meter) timeRequests(ctx context.Context) error {
	t := m.trial
	for run := range uint64(timedRuns) {
		met, err := m.meets(ctx, m.Rate, searchSeed+run)
		if err != nil {
			return err
		}
		t.RequestSeconds = append(t.RequestSeconds, t.Observations[len(t.Observations)-1].Seen[requestTime])
		if !met {
			t.Missed = m.Rate
		}
		// The starting point is measured in full, since every gain is taken from it.
		if !met && len(m.trials) > 0 {
			return nil
		}
	}
	if t.Missed == 0 {
		t.Rate, t.Met = m.Rate, m.Rate
	}
	return nil
}

func (t *Trial) requestSeconds() float64 { return stat.Mean(t.RequestSeconds, nil) }

// quickest returns the trial with the shortest requests, of those that are proven better than the starting point.
func (s *search) quickest() *Trial {
	start, best := s.trials[0], s.trials[0]
	for _, t := range s.trials[1:] {
		if t.Rate == 0 {
			continue
		}
		beatsStart := start.Rate == 0 || latencyCut(start, t).Lower > 0
		if beatsStart && (best.Rate == 0 || t.requestSeconds() < best.requestSeconds()) {
			best = t
		}
	}
	return best
}

// latencyCut returns the share by which requests got shorter, with the 95% interval of a paired t-test.
func latencyCut(before, after *Trial) figure.Estimate {
	logRatios := make([]float64, timedRuns)
	for i := range logRatios {
		logRatios[i] = math.Log(after.RequestSeconds[i] / before.RequestSeconds[i])
	}
	mean, deviation := stat.MeanStdDev(logRatios, nil)
	reach := distuv.StudentsT{Sigma: 1, Nu: timedRuns - 1}.Quantile(0.975) * stat.StdErr(deviation, timedRuns)
	return figure.Between(1-math.Exp(mean+reach), 1-math.Exp(mean), 1-math.Exp(mean-reach))
}
