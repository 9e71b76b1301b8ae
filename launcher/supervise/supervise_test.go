package supervise_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"gpubooster/launcher/supervise"
	"gpubooster/launcher/supervise/proctree"
)

const always = 1000 * time.Hour

func TestHungEngineGoesUnreadyAndRestarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, nil, life{busyUntil: always, hangAt: time.Hour}, life{})
		pass(time.Hour + 2*stall - time.Minute)
		w.wantState(t, 200, "ready")
		pass(2 * time.Minute)
		w.wantState(t, 503, "stalled")
		pass(stall)
		w.wantState(t, 200, "ready")
		w.wantSeries(t,
			`restarts_total{cause="hang",engine="host:8000",model_name="m"} 1`,
			`restarts_total{cause="crash",engine="host:8000",model_name="m"} 0`,
			`probes_total{engine="host:8000",model_name="m",result="failed"} 2`,
			`state{engine="host:8000",model_name="m",state="ready"} 1`)
	})
}

func TestWellEnginesAreLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		life
		state  string
		probes int
	}{
		"busy":                        {life{busyUntil: always}, "ready", 0},
		"idle":                        {life{}, "ready", 12},
		"without metrics":             {life{noMetrics: true}, "ready", 12},
		"slow":                        {life{probeTakes: stall - time.Second}, "ready", 6},
		"compiling for 70 seconds":    {life{busyUntil: always, hangAt: time.Minute, hangFor: 70 * time.Second}, "ready", 0},
		"stuck through one probe":     {life{busyUntil: always, hangAt: time.Minute, hangFor: 12 * time.Minute}, "ready", 2},
		"failing one probe at once":   {life{busyUntil: always, hangAt: time.Minute, hangFor: 9 * time.Minute, failsFast: true}, "ready", 1},
		"busy behind a probe's queue": {life{busyUntil: always, hangAt: time.Minute, hangFor: 6 * time.Minute, probeTakes: always}, "ready", 1},
		"asleep":                      {life{sleepAt: time.Minute, probeTakes: always}, "sleeping", 0},
		"asleep with no such metric":  {life{probeErr: supervise.ErrAsleep}, "sleeping", 12},
		"with another key":            {life{probeErr: supervise.ErrRefused}, "ready", 12},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := begin(t, nil, c.life)
				pass(time.Hour + time.Second)
				w.wantStarts(t, 1)
				if w.wantState(t, 200, c.state); w.probes != c.probes {
					t.Errorf("%d probes, want %d", w.probes, c.probes)
				}
			})
		})
	}
}

func TestProbesAreCountedWithTheirTokens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, nil, life{})
		pass(3*stall + time.Second)
		w.wantSeries(t,
			`probes_total{engine="host:8000",model_name="m",result="ok"} 3`,
			`probe_tokens_total{engine="host:8000",kind="prompt",model_name="m"} 6`,
			`probe_tokens_total{engine="host:8000",kind="output",model_name="m"} 3`)
	})
}

func TestSeededFaultsAreCaughtInTimeAndNotBefore(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			upTo := func(d time.Duration) time.Duration { return 1 + time.Duration(r.Int64N(int64(d))) }
			l := life{load: upTo(time.Minute), busyUntil: upTo(time.Hour), noMetrics: r.IntN(4) == 0, failsFast: r.IntN(2) == 0, probeTakes: upTo(time.Minute)}
			at, latest := time.Second+upTo(30*time.Minute), time.Duration(0)
			if seed%4 == 0 {
				l.crashAt = at
			} else {
				l.hangAt, latest = at, 3*stall
			}
			w := begin(t, nil, l, life{})
			pass(time.Hour)
			w.wantStarts(t, 2)
			if took := w.ends[0].Sub(w.starts[0]) - l.load - at; took > latest || took < min(latest, stall-time.Minute) {
				t.Errorf("seed %d: %+v was ended %v after its fault", seed, l, took)
			}
		})
	}
}

func TestStartHasItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, nil, life{load: 40 * time.Minute})
		pass(39 * time.Minute)
		w.wantState(t, 503, "starting: launching")
		pass(time.Minute + time.Second)
		w.wantState(t, 200, "ready")
		w.wantStarts(t, 1)
	})
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, nil, life{load: 5 * time.Millisecond})
		pass(10 * time.Millisecond)
		w.wantState(t, 200, "ready")
		w.wantSeries(t, `startup_seconds{engine="host:8000",model_name="m"} 0.01`)
	})
	synctest.Test(t, func(t *testing.T) {
		begin(t, nil, life{load: always}).wantGiveUp(t, 6, "not ready after 1h0m0s", "connection refused", "raise --startup-timeout")
	})
}

const (
	gpuTaken = "ValueError: Free memory on device (31.0/47.0 GiB) on startup is less than desired GPU memory utilization (0.95, 45.0 GiB)."
	noMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
	summary  = "\nRuntimeError: Engine core initialization failed. See root cause above."
)

func TestFailingStartsBackOffAndEndWithTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := begin(t, func(o *supervise.Options) { o.MaxRestarts = 7 }, life{load: time.Minute, dies: true, log: gpuTaken + summary})
		w.wantGiveUp(t, 8, "after 7 restarts", "Cause: "+gpuTaken+"\n", "lower --gpu-memory-utilization")
		for i, want := range []float64{2, 4, 8, 16, 32, 60, 60} {
			if got := w.starts[i+1].Sub(w.ends[i]); got.Seconds() != want {
				t.Errorf("pause %d was %v", i+1, got)
			}
		}
	})
}

func TestRestartBudget(t *testing.T) {
	oom := life{load: time.Second, dies: true, log: noMemory + summary, exit: proctree.Exit{Status: 1}}
	killed := oom
	killed.exit = proctree.Exit{Signal: syscall.SIGKILL}
	for name, c := range map[string]struct {
		lives  []life
		starts int
		says   string
	}{
		"a moment of readiness resets nothing": {[]life{{crashAt: time.Second, log: "AssertionError: no LMCache"}}, 6, "status 0; giving up"},
		"nor does waiting for a first request": {[]life{{probeKills: true}}, 6, "giving up"},
		"nor does the time spent hung":         {[]life{{hangAt: time.Second}}, 6, "raise --stall-timeout"},
		"healthy serving does":                 {[]life{{crashAt: time.Second}, {crashAt: time.Second}, {crashAt: time.Hour}, {crashAt: time.Second}}, 8, "giving up"},
		"what cannot fit is not retried":       {[]life{oom}, 1, "a retry would not help\n  Cause: " + noMemory},
		"unless it has fitted before":          {[]life{{crashAt: time.Second}, oom}, 6, "giving up"},
		"or something else killed it":          {[]life{killed}, 6, "signal 9"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { begin(t, nil, c.lives...).wantGiveUp(t, c.starts, c.says) })
		})
	}
}

func TestRestartWaitsForGPUMemory(t *testing.T) {
	for held, want := range map[time.Duration]time.Duration{40 * time.Second: 40 * time.Second, always: 2*time.Minute + 2*time.Second} {
		synctest.Test(t, func(t *testing.T) {
			free := time.Now().Add(time.Second + held)
			w := begin(t, func(o *supervise.Options) {
				o.Released = func(context.Context) error {
					if time.Now().Before(free) {
						return errors.New("held")
					}
					return nil
				}
			}, life{crashAt: time.Second}, life{})
			pass(20 * time.Second)
			w.wantState(t, 503, "restarting")
			pass(time.Hour)
			if got := w.starts[1].Sub(w.ends[0]); got != want {
				t.Errorf("waited %v, want %v", got, want)
			}
		})
	}
}

func TestStopGoesUnreadyThenDrains(t *testing.T) {
	for busy, want := range map[time.Duration]time.Duration{20 * time.Second: 10 * time.Second, always: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			w := begin(t, nil, life{busyUntil: busy})
			pass(10 * time.Second)
			asked := time.Now()
			go func() { _ = w.stop() }()
			pass(0)
			w.wantState(t, 503, "stopping")
			if err := w.stop(); err != nil || time.Since(asked) != want || w.graces[0] != 30*time.Second {
				t.Errorf("drained for %v, want %v; then a grace of %v; error %v", time.Since(asked), want, w.graces[0], err)
			}
		})
	}
}
