package supervise_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/launcher/supervise"
	"gpubooster/launcher/supervise/proctree"
)

const stall = 5 * time.Minute

// A life is what one start of the engine does. Times count from its readiness,
// and zero means never.
type life struct {
	load time.Duration
	// dies ends the process after load, in place of becoming ready.
	dies bool
	exit proctree.Exit
	log  string

	crashAt, hangAt, hangFor, busyUntil, sleepAt time.Duration
	// probeTakes is the time of a probe on a well engine, and probeErr its result.
	probeTakes time.Duration
	probeErr   error
	// failsFast has a hung engine fail probes at once, and probeKills any probe crash it.
	failsFast, probeKills, noMetrics bool
}

// A world is the processes and the engine, on a bubble's clock.
type world struct {
	*supervise.Supervisor
	lives []life // The last repeats.
	stop  func() error
	done  chan struct{}
	err   error

	mu           sync.Mutex
	life         life
	exit         chan proctree.Exit
	death        *time.Timer
	running      bool
	observed     time.Time
	starts, ends []time.Time
	graces       []time.Duration
	probes       int
}

func begin(t *testing.T, change func(*supervise.Options), lives ...life) *world {
	t.Helper()
	w := &world{lives: lives, done: make(chan struct{})}
	opts := supervise.Options{
		StartupTimeout: time.Hour, StallTimeout: stall, MaxRestarts: 5, StableAfter: 10 * time.Minute,
		RestartDelay: 2 * time.Second, ReleaseTimeout: 2 * time.Minute, StopTimeout: 30 * time.Second, DrainTimeout: time.Minute,
		Address: "host:8000", Engine: w, Processes: w,
		Server:   supervise.Service{Argv: []string{"engine"}, Env: noEnv, Healthy: w.healthy},
		Released: func(context.Context) error { return nil },
		Stdout:   io.Discard, Stderr: io.Discard, Logger: slog.New(slog.DiscardHandler),
	}
	if change != nil {
		change(&opts)
	}
	w.Supervisor = supervise.New(opts)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer close(w.done)
		w.err = w.Run(ctx, context.Background())
	}()
	w.stop = func() error {
		cancel()
		<-w.done
		return w.err
	}
	t.Cleanup(func() {
		if _ = w.stop(); w.running {
			t.Error("the engine was left running")
		}
	})
	return w
}

func noEnv() ([]string, error) { return nil, nil }

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) Start(c proctree.Command) (<-chan proctree.Exit, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running {
		panic("started beside an earlier engine")
	}
	l, exit := w.lives[min(len(w.starts), len(w.lives)-1)], make(chan proctree.Exit, 1)
	w.life, w.exit, w.running, w.starts = l, exit, true, append(w.starts, time.Now())
	w.death = time.AfterFunc(l.load+l.crashAt, func() {
		if l.dies || l.crashAt > 0 {
			fmt.Fprintln(c.Stderr, l.log)
			exit <- l.exit
		}
	})
	return exit, nil
}

func (*world) Remember() {}

func (w *world) End(_ context.Context, grace time.Duration) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.death.Stop()
	w.running, w.ends, w.graces = false, append(w.ends, time.Now()), append(w.graces, grace)
	return nil
}

// now returns the present life and the time since its readiness.
func (w *world) now() (life, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.life, time.Since(w.starts[len(w.starts)-1]) - w.life.load
}

func (l life) isHung(age time.Duration) bool {
	return l.hangAt > 0 && age >= l.hangAt && (l.hangFor == 0 || age < l.hangAt+l.hangFor)
}

func (w *world) healthy(context.Context) error {
	if l, age := w.now(); age < 0 || l.dies {
		return errors.New("connection refused")
	}
	return nil
}

func (*world) Model(context.Context) (string, error) { return "m", nil }

func (w *world) Observe(ctx context.Context) (supervise.Activity, error) {
	l, age := w.now()
	if l.noMetrics {
		<-ctx.Done()
		return supervise.Activity{}, ctx.Err()
	}
	before := age - time.Since(w.observed)
	w.observed = time.Now()
	return supervise.Activity{
		Progressed: max(before, 0) < l.busyUntil && !l.isHung(before),
		Pending:    age < l.busyUntil,
		Asleep:     l.sleepAt > 0 && age >= l.sleepAt,
	}, nil
}

func (w *world) Probe(ctx context.Context) (openai.Usage, error) {
	l, age := w.now()
	w.mu.Lock()
	w.probes++
	if l.probeKills {
		w.exit <- l.exit
	}
	w.mu.Unlock()
	if l.isHung(age) && l.failsFast {
		return openai.Usage{}, errors.New("500")
	}
	takes := l.probeTakes
	if l.isHung(age) || l.isHung(age+takes) || l.probeKills {
		takes = l.hangAt + cmp.Or(l.hangFor, 1000*time.Hour) - age
	}
	select {
	case <-ctx.Done():
		return openai.Usage{}, ctx.Err()
	case <-time.After(takes):
		if l.probeErr != nil {
			return openai.Usage{}, l.probeErr
		}
		return openai.Usage{Prompt: 2, Completion: 1}, nil
	}
}

func (w *world) get(path string) (int, string) {
	reply := httptest.NewRecorder()
	w.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply.Code, reply.Body.String()
}

func (w *world) wantState(t *testing.T, code int, text string) {
	t.Helper()
	if gotCode, got := w.get("/-/ready"); gotCode != code || got != text+"\n" {
		t.Errorf("readiness is %d %q, want %d %q", gotCode, got, code, text)
	}
	if code, _ := w.get("/-/healthy"); code != http.StatusOK {
		t.Errorf("liveness is %d", code)
	}
}

func (w *world) wantSeries(t *testing.T, lines ...string) {
	t.Helper()
	_, page := w.get("/metrics")
	for _, line := range lines {
		if !strings.Contains(page, "booster_launcher_"+line+"\n") {
			t.Errorf("no %s in\n%s", line, page)
		}
	}
}

func (w *world) wantStarts(t *testing.T, n int) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.starts) != n {
		t.Fatalf("%d starts, want %d", len(w.starts), n)
	}
}

// wantGiveUp waits for the supervisor's last message.
func (w *world) wantGiveUp(t *testing.T, starts int, parts ...string) {
	t.Helper()
	pass(24 * time.Hour)
	err := w.stop()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want it to say %q", err, part)
		}
	}
	w.wantStarts(t, starts)
}
