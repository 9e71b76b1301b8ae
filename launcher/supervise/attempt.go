package supervise

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/launcher/supervise/enginelog"
	"gpubooster/launcher/supervise/proctree"
)

const (
	// healthTimeout bounds one check during a start. A check that fails is only repeated.
	healthTimeout = 30 * time.Second
	// startReportInterval is how often a start that shows no new phase is logged.
	startReportInterval = time.Minute
	drainInterval       = 100 * time.Millisecond
)

// An attempt is one start of the services, until they fail or are stopped.
type attempt struct {
	*Supervisor
	output                *enginelog.Reader
	serverExit, cacheExit <-chan proctree.Exit
	// progressAt is when the engine was last known to be well. Both are zero during the start.
	readyAt, progressAt time.Time
}

// A failure ends an attempt.
type failure struct {
	cause catalog.RestartCause
	what  string
	// fix applies if the log shows no better one.
	fix       string
	exit      proctree.Exit
	incurable bool
	// healthyFor is how long the attempt served.
	healthyFor time.Duration
	// grace is how long the processes get to end.
	grace time.Duration
}

// endedByItself reports whether the engine chose to exit, so that its log tells why.
func (f *failure) endedByItself() bool {
	return f.cause != catalog.CauseStartupTimeout && f.exit.Signal == 0
}

// run returns nil if ctx ends first. It leaves the processes as they are.
func (a *attempt) run(ctx context.Context) *failure {
	a.enter(catalog.StateStarting)
	began := time.Now()
	deadline := time.After(a.opts.StartupTimeout)
	if cache := a.opts.Cache; cache != nil {
		if f := a.start(ctx, *cache, &a.cacheExit, deadline, func() string { return "starting LMCache" }); f != nil || ctx.Err() != nil {
			return f
		}
	}
	a.output.ForgetPhase() // LMCache's server logs the same last line as vLLM.
	if f := a.start(ctx, a.opts.Server, &a.serverExit, deadline, a.output.Phase); f != nil || ctx.Err() != nil {
		return f
	}
	if f := a.verifyTier(ctx, deadline); f != nil || ctx.Err() != nil {
		return f
	}
	a.readyAt = time.Now()
	a.opts.Processes.Remember()
	a.started(a.readyAt.Sub(began))
	a.log.Info("Ready", "engine", a.opts.Address, "after", a.readyAt.Sub(began).Round(time.Millisecond))
	return a.watch(ctx)
}

// start runs a service and waits until it is healthy, or until ctx ends.
func (a *attempt) start(ctx context.Context, service Service, exit *<-chan proctree.Exit, deadline <-chan time.Time, phase func() string) *failure {
	env, err := service.Env()
	if err == nil {
		*exit, err = a.opts.Processes.Start(proctree.Command{Argv: service.Argv, Env: env, Stdout: a.output.Tee(a.opts.Stdout), Stderr: a.output.Tee(a.opts.Stderr)})
	}
	if err != nil {
		return &failure{cause: catalog.CauseStartupCrash, what: err.Error(), incurable: errors.Is(err, proctree.ErrCannotExecute), grace: a.opts.StopTimeout}
	}
	return a.await(ctx, func(ctx context.Context) error { return within(ctx, healthTimeout, service.Healthy) }, deadline, phase)
}

// await repeats a check until it succeeds or ctx ends. It returns a failure if a process or the time ends first.
func (a *attempt) await(ctx context.Context, check func(context.Context) error, deadline <-chan time.Time, phase func() string) *failure {
	var checking sync.WaitGroup
	defer checking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began, checks := time.Now(), make(chan error)
	checking.Go(func() {
		// A quick start is seen at once, and a long one is not pestered.
		for ctx.Err() == nil {
			err := check(ctx)
			if !send(ctx, checks, err) || err == nil {
				return
			}
			sleep(ctx, min(10*time.Millisecond+time.Since(began)/20, time.Second))
		}
	})

	var shown string
	var shownAt time.Time
	unhealthy := errors.New("no answer")
	for {
		if now := phase(); now != shown || time.Since(shownAt) >= startReportInterval {
			shown, shownAt = now, time.Now()
			a.setPhase(shown)
			a.opts.Processes.Remember()
			a.log.Info("Starting", "phase", shown, "elapsed", time.Since(began).Round(time.Second))
		}
		select {
		case <-ctx.Done():
			return nil
		case exit := <-a.serverExit:
			return a.crash(catalog.CauseStartupCrash, "the engine %s during start-up", exit)
		case exit := <-a.cacheExit:
			return a.crash(catalog.CauseCacheCrash, "LMCache's server %s during start-up", exit)
		case <-deadline:
			return &failure{
				cause: catalog.CauseStartupTimeout, grace: a.opts.StopTimeout,
				what: fmt.Sprintf("the engine was not ready after %v, in the phase %q (%v)", a.opts.StartupTimeout, phase(), unhealthy),
				fix:  "If it was still loading, raise --startup-timeout. If it was serving, correct --engine-url or --health-path.",
			}
		case unhealthy = <-checks:
			if unhealthy == nil {
				return nil
			}
		}
	}
}

// crash counts any exit, since vLLM's status is 0 after its engine has died.
func (a *attempt) crash(cause catalog.RestartCause, format string, exit proctree.Exit) *failure {
	f := &failure{cause: cause, what: fmt.Sprintf(format, exit), exit: exit, grace: min(a.opts.StopTimeout, crashGrace)}
	if exit.Signal == syscall.SIGKILL {
		f.fix = "The launcher did not send that signal. If nobody else did, the host or container ran out of memory; see dmesg."
	}
	if !a.readyAt.IsZero() {
		f.healthyFor = time.Since(a.readyAt)
	}
	return f
}

// diagnose leaves out what the engine logged and then outlived.
func (a *attempt) diagnose(f *failure) enginelog.Diagnosis {
	since := a.readyAt
	if recent := a.progressAt.Add(-time.Minute); !a.readyAt.IsZero() && recent.After(since) {
		since = recent
	}
	d := a.output.Diagnose(since)
	if d.Fix == "" {
		d.Fix = f.fix
	}
	return d
}

// stop goes unready, lets running requests finish, and ends the processes.
func (a *attempt) stop(hurry context.Context) error {
	a.enter(catalog.StateStopping)
	a.log.Info("Stopping", "drain_timeout", a.opts.DrainTimeout)
	grace := a.opts.StopTimeout
	if !a.readyAt.IsZero() {
		// An engine without metrics may drain by itself, so it gets the rest of the time.
		if deadline := time.Now().Add(a.opts.DrainTimeout); a.drain(hurry, deadline) != nil {
			grace += max(time.Until(deadline), 0)
		}
	}
	return a.opts.Processes.End(hurry, grace)
}

// drain returns an error if it cannot see whether requests are left.
func (a *attempt) drain(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for {
		if activity, err := a.opts.Engine.Observe(ctx); err != nil || !activity.Pending || activity.Asleep || !sleep(ctx, drainInterval) {
			return err
		}
	}
}

func within(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx)
}

// send reports whether v was taken before ctx ended.
func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
