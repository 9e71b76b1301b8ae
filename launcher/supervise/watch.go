package supervise

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
)

// probesToRestart is how many probes in a row must fail with no progress between.
const probesToRestart = 2

type probe struct {
	// epoch counts the signs of life that came before it was sent.
	epoch int
	sent  time.Time
	usage openai.Usage
	err   error
}

// watch follows a ready engine until it fails, or returns nil when ctx ends.
// Readings and probes run beside it, so that it sees an exit at once.
func (a *attempt) watch(ctx context.Context) *failure {
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	readings, probes := make(chan Activity), make(chan probe)
	calls.Go(func() { a.poll(ctx, readings) })
	calls.Go(func() { a.learnModel(ctx) })

	stall := a.opts.StallTimeout
	due := time.NewTimer(stall)
	defer due.Stop()
	var epoch, failed int
	alive := func(at time.Time, state catalog.LaunchState) {
		if epoch, failed = epoch+1, 0; at.After(a.progressAt) {
			a.progressAt = at
		}
		due.Reset(time.Until(a.progressAt.Add(stall)))
		if before := a.enter(state); before != state {
			a.log.Info("The engine is "+string(state), "was", before)
		}
	}
	alive(a.readyAt, catalog.StateReady)

	for warned := false; ; {
		select {
		case <-ctx.Done():
			return nil
		case exit := <-a.serverExit:
			return a.crash(catalog.CauseCrash, "the engine %s", exit)
		case exit := <-a.cacheExit:
			return a.crash(catalog.CauseCacheCrash, "LMCache's server %s", exit)

		case reading := <-readings:
			// What a reading shows may be as old as the reading before it.
			if at := time.Now().Add(-a.opts.pollInterval()); reading.Asleep {
				alive(at, catalog.StateSleeping)
			} else if reading.Progressed || reading.Woke {
				alive(at, catalog.StateReady)
			}

		case <-due.C:
			p := probe{epoch: epoch, sent: time.Now()}
			calls.Go(func() {
				timed, cancel := context.WithTimeout(ctx, stall)
				defer cancel()
				p.usage, p.err = a.opts.Engine.Probe(timed)
				send(ctx, probes, p)
			})

		case p := <-probes:
			switch {
			case ctx.Err() != nil:
			case errors.Is(p.err, ErrAsleep):
				alive(time.Now(), catalog.StateSleeping)
			case p.err == nil:
				a.countProbe(catalog.ProbeOK, p.usage)
				alive(time.Now(), catalog.StateReady)
			case errors.Is(p.err, ErrRefused):
				a.countProbe(catalog.ProbeRefused, p.usage)
				alive(time.Now(), catalog.StateReady)
				if !warned {
					warned = true
					a.log.Warn("A hang may go unnoticed. If the engine needs a key, set VLLM_API_KEY", "err", p.err)
				}
			default:
				if a.countProbe(catalog.ProbeFailed, p.usage); p.epoch != epoch {
					continue // Tokens moved meanwhile: the engine is busy.
				}
				if failed++; failed == probesToRestart {
					return a.hang(p.err)
				}
				a.enter(catalog.StateStalled)
				a.log.Warn("No progress, and a probe failed; another failure restarts the engine", "err", p.err)
				// A probe that fails at once must not shorten the tolerance.
				due.Reset(time.Until(p.sent.Add(stall)))
			}
		}
	}
}

func (a *attempt) hang(err error) *failure {
	return &failure{
		cause: catalog.CauseHang, healthyFor: a.progressAt.Sub(a.readyAt), grace: a.opts.StopTimeout,
		what: fmt.Sprintf("the engine made no progress for %v and failed %d probes (%v)", time.Since(a.progressAt).Round(time.Second/10), probesToRestart, err),
		fix:  "If it was only slow, raise --stall-timeout.",
	}
}

// poll sends each reading that succeeds. One that fails is simply no progress.
func (a *attempt) poll(ctx context.Context, readings chan<- Activity) {
	for sleep(ctx, a.opts.pollInterval()) {
		timed, cancel := context.WithTimeout(ctx, a.opts.StallTimeout)
		activity, err := a.opts.Engine.Observe(timed)
		if cancel(); err == nil {
			send(ctx, readings, activity)
		}
	}
}

// learnModel asks once for each start until it knows.
func (a *attempt) learnModel(ctx context.Context) {
	if a.knowsModel() {
		return
	}
	if name, err := a.opts.Engine.Model(ctx); err == nil {
		a.setModel(name)
	}
}
