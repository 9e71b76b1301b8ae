// Package tune finds the settings under which a server takes the most of a workload. It measures, fits a
// model, searches the model, and restarts the server only for the most promising settings.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"gpubooster/internal/engine"
	"gpubooster/internal/forecast"
	"gpubooster/internal/slo"
)

// A Bench starts the server under test, one at a time.
type Bench interface {
	// Start returns once the server answers. A *StartError says that these settings do not work.
	Start(ctx context.Context, name string, changes []engine.Change) (Server, error)
}

// A Server is a running server under test.
type Server interface {
	Description() Description
	// Measure puts one load on it. A *StartError says that it died.
	Measure(context.Context, Load) (Measurement, error)
	Stop() error
}

// A Description is what is known of a server once it runs.
type Description struct {
	// Args is its command line, without secrets.
	Args     []string          `json:"args"`
	Server   forecast.Server   `json:"-"`
	Hardware forecast.Hardware `json:"-"`
	// IsVLLM says that it takes vLLM's flags.
	IsVLLM    bool `json:"is_vllm"`
	Simulated bool `json:"simulated,omitempty"`
}

// A StartError says why a server did not start, or died.
type StartError struct{ Reason string }

func (e *StartError) Error() string { return e.Reason }

// A Load is a closed loop of so many streams, or else an open loop at a rate.
type Load struct {
	Streams  int     `json:"streams,omitempty"`
	Rate     float64 `json:"requests_per_second,omitempty"`
	Requests int     `json:"requests"`
	// Warmup counts the requests that go first, unjudged, to cache the shared prefixes.
	Warmup int `json:"warmup,omitempty"`
	// Seed decides the arrivals and the lengths. Prompts are always new to the server's caches.
	Seed uint64 `json:"seed"`
}

// A Measurement is what one load showed.
type Measurement struct {
	forecast.Observation
	// Met says that every service objective was met.
	Met bool
	// Path is the folder of its run.
	Path string
}

// Options say what to look for, and within which limits.
type Options struct {
	Objectives []slo.Objective
	// Reuse is the share of each prompt that is one of so many Prefixes, where the workload states it.
	Reuse    float64
	Prefixes int
	// MayHideReuse says that prompts may repeat in a way that only a prefix cache shows, as those of a file do.
	MayHideReuse bool
	// Rate, unless 0, is to be served with the fewest GPUs. Otherwise each GPU is to serve the most.
	Rate float64
	// WantsLatency asks for the shortest requests at Rate on one replica, in place of the fewest GPUs.
	WantsLatency bool
	MaxStarts    int
	// LeastSeconds is the shortest time for which a rate is measured.
	LeastSeconds float64
	Space        Space
	Logger       *slog.Logger
	// Done, unless nil, is given the trials so far after each of them.
	Done func([]*Trial) error
}

// A Trial is one start of the server.
type Trial struct {
	Name    string          `json:"name"`
	Changes []engine.Change `json:"changes"`
	Description
	// Rate met the objectives in a run of its own, with other arrivals than the search's. It is 0 if none did,
	// or if the trial was stopped as hopeless.
	Rate float64 `json:"requests_per_second"`
	// Met and Missed are the highest rate of the search that met the objectives and the lowest that did not, or 0.
	Met    float64 `json:"highest_met_per_second"`
	Missed float64 `json:"lowest_missed_per_second"`
	// Forecast is the rate that the model expected, or 0. Reasons say what it expected of each change.
	Forecast float64  `json:"forecast_per_second,omitempty"`
	Reasons  []string `json:"reasons,omitempty"`
	// RequestSeconds holds the mean time of a request in each run at the asked rate, in a search for the
	// lowest latency. ForecastSeconds is what the model expected of it.
	RequestSeconds  []float64 `json:"request_seconds,omitempty"`
	ForecastSeconds float64   `json:"forecast_request_seconds,omitempty"`
	// Failure says why the server did not start, or died.
	Failure string `json:"failure,omitempty"`
	// Runs are the folders of its load tests. The last is at the starting point's rate, if both have one.
	Runs []string `json:"runs"`
	// Loads follows Runs.
	Loads []Load `json:"loads"`

	// Observations are those of Runs. They are read again from there.
	Observations []forecast.Observation `json:"-"`
}

// observe adds what a load showed, as the model is to take it.
func (t *Trial) observe(load Load, o forecast.Observation) {
	o.Traffic.Rate = load.Rate // The tester's own rate is one of conversations.
	if load.Warmup > 0 {
		o.Traffic.Requests = 0 // It is then a steady state, whose caches are warm.
	}
	t.Observations = append(t.Observations, o)
}

func (t *Trial) gpus() float64 { return gpusOf(t.Server) }

func gpusOf(s forecast.Server) float64 { return float64(max(s.TensorParallel, 1) * max(s.Engines, 1)) }

// A search is the state of a tuning.
type search struct {
	Options
	bench  Bench
	trials []*Trial
	// unfinished is the trial that was cut short, or nil.
	unfinished *Trial
}

// Search runs trials until no gain is left, the starts are used up or ctx ends. earlier holds those of an
// interrupted search. With an error it still returns what was found, unless the starting point was not measured.
func Search(ctx context.Context, bench Bench, opts Options, earlier []*Trial) (*Result, error) {
	s := &search{Options: opts, bench: bench, trials: earlier}
	var err error
	for err == nil && len(s.trials) < s.MaxStarts {
		next := s.next()
		if next == nil {
			break
		}
		if err = s.run(ctx, next); err == nil && s.Done != nil {
			err = s.Done(s.trials)
		}
	}
	if len(s.trials) == 0 {
		return nil, cmp.Or(err, errors.New("there was no start to use"))
	}
	return s.result(), err
}

// run adds a trial, unless it is cut short.
func (s *search) run(ctx context.Context, t *Trial) error {
	t.Name = fmt.Sprintf("trial-%d", len(s.trials)+1)
	s.Logger.Info("Starting", "trial", t.Name, "changes", describe(t.Changes), "starts_left", s.MaxStarts-len(s.trials)-1, "time_left", timeLeft(ctx))
	t.Args, t.Runs = []string{}, []string{}
	if len(s.trials) > 0 {
		t.Args = withChanges(s.trials[0].Args, t.Changes)
	}
	server, err := s.bench.Start(ctx, t.Name, t.Changes)
	if err == nil {
		t.Description = server.Description()
		err = s.measure(ctx, t, server)
		if stopErr := server.Stop(); err == nil {
			err = stopErr
		}
	}
	failure, hasFailed := errors.AsType[*StartError](err)
	switch {
	case ctx.Err() != nil:
		s.unfinished = t
		return context.Cause(ctx)
	case hasFailed && len(s.trials) == 0:
		return fmt.Errorf("the starting point does not work: %w", failure)
	case hasFailed:
		t.Failure, t.Rate = failure.Reason, 0
		s.Logger.Warn("These settings do not work", "trial", t.Name, "err", failure)
	case err != nil:
		return err
	}
	s.trials = append(s.trials, t)
	return nil
}

// worth orders rates on some GPUs: by the fewest GPUs that serve the asked rate, and then by the rate of each.
func (s *search) worth(rate, gpus float64) float64 {
	if s.Rate == 0 || rate == 0 {
		return rate / gpus
	}
	const tieBreaker = 0.01
	return s.Rate/(math.Ceil(s.Rate/rate)*gpus)*(1-tieBreaker) + tieBreaker*rate/gpus
}

// best returns the trial that is worth most, of those that are proven better than the starting point.
func (s *search) best() *Trial {
	if s.WantsLatency {
		return s.quickest()
	}
	best := s.trials[0]
	for _, t := range s.trials[1:] {
		beatsStart := s.worth(t.Met, t.gpus()) > s.worth(precision*cmp.Or(s.trials[0].Missed, math.MaxFloat32), s.trials[0].gpus())
		isConfirmed := t.Rate > 0 && s.worth(t.Rate, t.gpus()) >= s.worth(s.trials[0].Rate, s.trials[0].gpus())
		if isConfirmed && beatsStart && s.worth(t.Met, t.gpus()) > s.worth(best.Met, best.gpus()) {
			best = t
		}
	}
	return best
}

// next returns the trial to run, or nil if there is none left: the starting point, then what the
// model proposes, and then the values that only a real trial can judge.
func (s *search) next() *Trial {
	if len(s.trials) == 0 {
		return &Trial{Changes: []engine.Change{}}
	}
	start := s.trials[0]
	if hidesReuse := s.MayHideReuse && start.IsVLLM && !start.Server.PrefixCaching; hidesReuse && len(s.trials) == 1 && !slices.Contains(s.Space.Pinned, cachingOn.Setting) {
		return &Trial{Changes: []engine.Change{cachingOn}}
	}
	untried := s.untried(s.Space.Tried)
	// The model gets the first further start, and otherwise none that the user's values need.
	if hasSpareStarts := s.MaxStarts-len(s.trials) > len(untried); hasSpareStarts || len(s.trials) == 1 {
		if t := s.propose(); t != nil {
			return t
		}
		if t := s.shorterSteps(); t != nil && hasSpareStarts {
			return t
		}
	}
	if untried = append(untried, s.untried(s.Space.Spare)...); len(untried) == 0 {
		return nil
	}
	return &Trial{Changes: with(s.best().Changes, untried[0])}
}

// untried leaves out the changes that a trial had, and those that the starting point has anyway.
func (s *search) untried(changes []engine.Change) []engine.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c engine.Change) bool {
		return slices.Equal(s.trials[0].Args, withChanges(s.trials[0].Args, []engine.Change{c})) ||
			slices.ContainsFunc(s.trials, func(t *Trial) bool { return slices.Contains(t.Changes, c) })
	})
}

// timeLeft returns what is left of the budget.
func timeLeft(ctx context.Context) time.Duration {
	if end, hasBudget := ctx.Deadline(); hasBudget {
		return time.Until(end).Round(time.Second)
	}
	return math.MaxInt64
}
