// Package supervise keeps one model server alive. It makes every decision, and
// reaches processes, the engine and GPUs only through interfaces, so that all of
// it runs on a fake clock in tests.
package supervise

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"gpubooster/internal/catalog"
	"gpubooster/launcher/supervise/enginelog"
	"gpubooster/launcher/supervise/proctree"
)

// Processes starts and ends commands, as a [proctree.Claim] does.
type Processes interface {
	Start(proctree.Command) (<-chan proctree.Exit, error)
	Remember()
	End(ctx context.Context, grace time.Duration) error
}

// A Service is a command that answers on a port.
type Service struct {
	Argv []string
	// Env returns what to add to the environment of one start.
	Env func() ([]string, error)
	// Healthy returns nil once the service has started.
	Healthy func(context.Context) error
}

// Options say what to supervise.
type Options struct {
	Policy
	// Address and Model label the metrics. An empty Model is asked of the engine.
	Address, Model string
	Server         Service
	// Cache, unless nil, starts before the server and restarts with it.
	Cache *Service
	// Tier, unless nil, is verified before the server first counts as ready.
	Tier      Tier
	Engine    Engine
	Processes Processes
	// Released returns nil once an ended server's port and GPU memory are free.
	Released func(context.Context) error

	// Stdout and Stderr take the services' output, with Secrets masked. They and
	// Logger must not block or fail.
	Stdout, Stderr io.Writer
	Secrets        []string
	Logger         *slog.Logger
}

// A Supervisor runs one server. It is a Prometheus collector.
type Supervisor struct {
	opts Options
	log  *slog.Logger
	*status
	// tierSettled is true once the second cache tier needs no further check.
	tierSettled bool
}

// New returns a supervisor that has started nothing.
func New(opts Options) *Supervisor {
	return &Supervisor{opts: opts, log: opts.Logger, status: newStatus(opts.Address, opts.Model)}
}

// crashGrace is how long the workers of a dead server get between SIGTERM and SIGKILL.
const crashGrace = 5 * time.Second

// Run keeps the server up until ctx ends, then drains and stops it and returns
// nil. The end of hurry cuts that short. An error says why it gave up. Either way
// it has ended every process, unless the error says otherwise.
func (s *Supervisor) Run(ctx, hurry context.Context) error {
	if err := s.recallTier(); err != nil {
		return err
	}
	pauses := backoff.ExponentialBackOff{InitialInterval: s.opts.RestartDelay, Multiplier: 2, MaxInterval: max(s.opts.RestartDelay, time.Minute)}
	for restarts, everReady := 0, false; ctx.Err() == nil; restarts++ {
		a := &attempt{Supervisor: s, output: enginelog.NewReader(s.opts.Secrets...)}
		f := a.run(ctx)
		if f == nil {
			return a.stop(hurry)
		}
		s.enter(catalog.StateRestarting)
		s.log.Error("Failed: "+f.what, "cause", f.cause)
		if err := s.opts.Processes.End(hurry, f.grace); err != nil {
			return err
		}
		diagnosis := a.diagnose(f)
		if everReady = everReady || !a.readyAt.IsZero(); f.healthyFor >= s.opts.StableAfter {
			restarts = 0
			pauses.Reset()
		}
		switch {
		case ctx.Err() != nil:
			continue
		// The start without the tier is a first start, whatever the limit on restarts.
		case f.cause == catalog.CauseCorruptCache:
			if err := s.dropTier(); err != nil {
				return err
			}
			restarts = -1
			s.countRestart(f.cause)
			s.awaitRelease(ctx)
			continue
		// Settings that have served are not at fault.
		case !everReady && (f.incurable || diagnosis.Incurable && f.endedByItself()):
			return giveUp(f.what+"; a retry would not help", diagnosis)
		case restarts == s.opts.MaxRestarts:
			return giveUp(fmt.Sprintf("%s; giving up after %d restarts (--max-restarts)", f.what, restarts), diagnosis)
		}
		pause := pauses.NextBackOff()
		s.countRestart(f.cause)
		s.log.Warn("Restarting", "in", pause, "restart", restarts+1, "log", diagnosis.Line, "fix", diagnosis.Fix)
		sleep(ctx, pause)
		s.awaitRelease(ctx)
	}
	return nil
}

func giveUp(why string, d enginelog.Diagnosis) error {
	lines := []string{why}
	if d.Last {
		lines = append(lines, "Last log line: "+d.Line)
	} else if d.Line != "" {
		lines = append(lines, "Cause: "+d.Line)
	}
	if d.Fix != "" {
		lines = append(lines, "Fix: "+d.Fix)
	}
	return errors.New(strings.Join(lines, "\n  "))
}

// awaitRelease gives up in the end, since the memory may now be a neighbour's
// and still leave room.
func (s *Supervisor) awaitRelease(ctx context.Context) {
	patience, cancel := context.WithTimeout(ctx, s.opts.ReleaseTimeout)
	defer cancel()
	err := s.opts.Released(patience)
	if err != nil && ctx.Err() == nil {
		s.log.Info("Waiting before the restart", "reason", err)
	}
	for err != nil && sleep(patience, time.Second) {
		err = s.opts.Released(patience)
	}
	if err != nil && ctx.Err() == nil {
		s.log.Warn("Starting all the same, after --release-timeout", "reason", err)
	}
}

// sleep reports whether it lasted the whole time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return ctx.Err() == nil
	}
}
