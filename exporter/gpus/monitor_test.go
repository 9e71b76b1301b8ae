package gpus_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"gpubooster/exporter/gpus"
	"gpubooster/internal/gpu"
)

const timeout = 2 * time.Second

var errLost = errors.New("fell off the bus")

// A host is a fake driver. Tests change it between polls.
type host struct {
	t       *testing.T
	mu      sync.Mutex
	gpus    []*board
	openErr error
	opening time.Duration // how long Open takes
	xids    []gpu.XID

	opens, closes, inFlight int
}

type board struct {
	uuid, bus          string
	joules             float64
	attachErr, readErr error
	attaching, reading time.Duration
	attaches, reads    int
	busy               bool
}

func uuid(n int) string { return fmt.Sprintf("GPU-00000000-0000-0000-0000-%012d", n) }

// simulate runs a test on a fake clock, and checks that the driver is released.
func simulate(t *testing.T, count int, selection string, test func(*host, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		h := &host{t: t}
		for n := range count {
			h.gpus = append(h.gpus, &board{uuid: uuid(n), bus: fmt.Sprint("bus", n), joules: 1000})
		}
		selected, err := gpu.ParseSelection(selection)
		if err != nil {
			t.Fatal(err)
		}
		r := newRig(t, gpus.Options{Open: h.open, Select: selected, Timeout: timeout})
		test(h, r)
		r.Close()
		time.Sleep(24 * time.Hour)
		synctest.Wait()
		if h.opens != h.closes {
			t.Errorf("the driver was opened %d times and closed %d times", h.opens, h.closes)
		}
	})
}

// spend takes time in a call, during which others can use the host.
func (h *host) spend(b *board, d time.Duration) {
	if b.busy {
		h.t.Errorf("two calls in flight for %s", b.uuid)
	}
	b.busy, h.inFlight = true, h.inFlight+1
	h.mu.Unlock()
	time.Sleep(d)
	h.mu.Lock()
	b.busy, h.inFlight = false, h.inFlight-1
}

func (h *host) change(f func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f()
}

func (h *host) open() (gpu.Driver, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inFlight > 0 || h.opens != h.closes {
		h.t.Error("the driver is opened twice")
	}
	if h.spend(&board{}, h.opening); h.openErr != nil {
		return nil, h.openErr
	}
	h.opens++
	return &driver{h, slices.Clone(h.gpus)}, nil
}

type driver struct {
	*host
	boards []*board
}

func (d *driver) Count() int { return len(d.boards) }

func (d *driver) Device(index int) (gpu.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := d.boards[index]
	b.attaches++
	d.spend(b, b.attaching)
	return device{d.host, b, index}, b.attachErr
}

func (d *driver) XIDs() (xids []gpu.XID) {
	d.change(func() { xids, d.xids = d.xids, nil })
	return xids
}

func (d *driver) Close() {
	d.change(func() {
		if d.closes++; d.inFlight > 0 {
			d.t.Error("the driver is closed with a call in flight")
		}
	})
}

type device struct {
	*host
	*board
	index int
}

func (d device) Identity() gpu.Identity {
	return gpu.Identity{Index: d.index, UUID: d.uuid, PCIBusID: d.bus}
}

func (d device) Read() (gpu.Reading, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.reads++
	d.spend(d.board, d.reading)
	return gpu.Reading{Utilization: gpu.Known(0), EnergyJoules: gpu.Known(d.joules), WatchesXIDs: true}, d.readErr
}

func TestAbsentIsNotZero(t *testing.T) {
	simulate(t, 1, "all", func(_ *host, r *rig) {
		r.poll("")
		if diff := cmp.Diff(map[string]float64{"utilization_ratio": 0, "energy_joules_total": 1000}, r.readings(0)); diff != "" {
			t.Error(diff)
		}
		r.want(0, "reading_timestamp_seconds", 1_700_000_005)
	})
}

func TestHungGPUDelaysNoOther(t *testing.T) {
	simulate(t, 3, "all", func(h *host, r *rig) {
		r.poll("")
		h.gpus[1].reading, h.gpus[2].joules = time.Hour, 2000

		start := time.Now()
		var polling sync.WaitGroup
		polling.Go(func() { r.poll("GPU 1: no answer in time") })
		synctest.Wait()
		r.want(2, "energy_joules_total", 2000)
		polling.Wait()
		r.wantUp("101")

		h.change(func() { h.xids = []gpu.XID{{UUID: uuid(1), Code: 119}} })
		for range 50 {
			r.poll("GPU 1: no answer in time")
		}
		if took := time.Since(start); took != timeout || h.gpus[1].reads != 2 || h.opens != 1 {
			t.Errorf("51 polls took %v, with %d reads and %d opens; want one timeout, 2 and 1", took, h.gpus[1].reads, h.opens)
		}
		r.want(1, "xid_errors_total 119", 1)
		r.want(1, "reading_timestamp_seconds", 1_700_000_005)

		time.Sleep(2 * time.Hour)
		r.wantUp("101") // The late answer is not published.
		h.change(func() { h.gpus[1].reading = 0 })
		r.poll("")
		r.wantUp("111")
		r.wantLoggedOnce("GPU is down")
		r.wantLoggedOnce("GPU is up again")
	})
}

func TestSlowStartMakesProgress(t *testing.T) {
	simulate(t, 1, "all", func(h *host, r *rig) {
		h.opening, h.gpus[0].attaching = time.Minute, time.Minute
		r.poll("GPU driver: no answer in time")
		r.poll("GPU driver: no answer in time")
		time.Sleep(time.Hour)
		r.poll("GPU 0: no answer in time")
		r.wantUp("0")
		time.Sleep(time.Hour)
		r.poll("")
		r.wantUp("1")
	})
}

func TestCloseAndCancelDoNotWait(t *testing.T) {
	simulate(t, 1, "all", func(h *host, r *rig) {
		r.poll("")
		h.gpus[0].reading = time.Hour
		start := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := r.Poll(ctx, r.now); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
		r.Close()
		r.poll("closed")
		if took := time.Since(start); took != time.Second {
			t.Errorf("took %v, want 1s", took)
		}
	})
}

func TestNoDriver(t *testing.T) {
	simulate(t, 2, "all", func(h *host, r *rig) {
		h.openErr = errors.New("not installed")
		for range 10 {
			r.poll("not installed")
		}
		r.wantUp("")
		r.wantLoggedOnce("not installed")
		h.openErr = nil
		r.poll("")
		r.wantUp("11")
	})
	simulate(t, 0, "all", func(_ *host, r *rig) { r.poll("lists no GPUs") })
}

func TestEnergySurvivesReload(t *testing.T) {
	simulate(t, 1, "all", func(h *host, r *rig) {
		for _, step := range []struct{ driver, want float64 }{{1000, 1000}, {1500, 1500}, {20, 1520}, {50, 1550}, {5, 1555}} {
			h.gpus[0].joules, h.gpus[0].readErr = step.driver, nil
			r.poll("")
			r.want(0, "energy_joules_total", step.want)
			if s := r.States()[0]; s.Joules != step.want || !s.HasEnergy || !s.At.Equal(r.now) {
				t.Errorf("state is %+v, want %v J at %v", s, step.want, r.now)
			}
			h.gpus[0].readErr = errLost
			r.poll(errLost.Error())
		}
	})
}

func TestLostGPURarelyDisturbsTheRest(t *testing.T) {
	simulate(t, 2, "all", func(h *host, r *rig) {
		h.gpus[0].readErr = errLost
		for range 720 {
			r.poll("GPU 0: fell off the bus")
		}
		// In the hour: at the start, and after 0.5, 1.5, 3.5, 7.5, 15.5, 30.5 and 45.5 minutes.
		if h.opens != 8 || h.gpus[1].reads != 720 {
			t.Errorf("%d opens and %d good reads, want 8 and 720", h.opens, h.gpus[1].reads)
		}
		r.wantLoggedOnce("GPU is down")
	})
}

func TestGPUsComeAndGo(t *testing.T) {
	simulate(t, 3, "all", func(h *host, r *rig) {
		settle := func(want ...string) {
			t.Helper()
			for range 200 {
				r.now = r.now.Add(5 * time.Second)
				_ = r.Poll(context.Background(), r.now) // The states below tell how it went.
			}
			var got []string
			for _, s := range r.States() {
				got = append(got, fmt.Sprint(s.Index, " ", s.UUID, " ", s.Up))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
			r.gather()
		}
		first, second, third := h.gpus[0], h.gpus[1], h.gpus[2]
		second.attachErr = errLost
		settle("0 "+uuid(0)+" true", "1  false", "2 "+uuid(2)+" true")
		second.attachErr = nil
		settle("0 "+uuid(0)+" true", "1 "+uuid(1)+" true", "2 "+uuid(2)+" true")

		second.readErr, h.gpus = errLost, []*board{first, third}
		settle("0 "+uuid(0)+" true", "1 "+uuid(1)+" false", "1 "+uuid(2)+" true")
		h.gpus = []*board{first, {uuid: uuid(9), bus: second.bus}, third}
		settle("0 "+uuid(0)+" true", "1 "+uuid(9)+" true", "2 "+uuid(2)+" true")
	})
}

func TestNewXIDCodeStartsAtZero(t *testing.T) {
	simulate(t, 1, "all", func(h *host, r *rig) {
		r.poll("")
		r.want(0, "xid_errors_total 79", 0)
		h.xids = []gpu.XID{{UUID: uuid(0), Code: 31}, {UUID: uuid(0), Code: 79}, {UUID: uuid(0), Code: 31}}
		h.gpus[0].readErr = errLost
		for range 15 { // longer than the default scrape interval
			r.poll(errLost.Error())
			r.want(0, "xid_errors_total 79", 1)
			r.want(0, "xid_errors_total 31", 0)
			r.want(0, "xid_last_timestamp_seconds 31", 1_700_000_010)
		}
		r.poll(errLost.Error())
		r.want(0, "xid_errors_total 31", 2)
		r.wantLoggedOnce("xid=31")
	})
}

func TestSelect(t *testing.T) {
	simulate(t, 3, "0,2", func(h *host, r *rig) {
		r.poll("")
		r.wantUp("11")
		if h.gpus[1].attaches > 0 {
			t.Error("a GPU that is not selected was attached")
		}
	})
	simulate(t, 3, uuid(2), func(h *host, r *rig) {
		h.gpus[0].attachErr = errLost
		r.poll("")
		r.wantUp("1")
		r.want(2, "up", 1)
		if h.gpus[1].reads > 0 {
			t.Error("a GPU that is not selected was read")
		}
	})
	simulate(t, 3, "1,7", func(_ *host, r *rig) {
		r.poll("no GPU answers to 7")
		r.poll("no GPU answers to 7")
		r.wantUp("1")
		r.wantLoggedOnce("no GPU answers to 7")
	})
}

// Whatever fails in whatever order, a poll ends in time, only GPUs that it read
// are up, and all come back once the faults end.
func TestAnyFaults(t *testing.T) {
	type step struct {
		Board          int
		Fails, Stalls  uint8 // bits for opening, attaching and reading
		PauseInSeconds uint8
	}
	rapid.Check(t, func(rt *rapid.T) {
		steps := rapid.SliceOfN(rapid.Make[step](), 1, 20).Draw(rt, "steps")
		simulate(t, 3, "all", func(h *host, r *rig) {
			apply := func(s step) {
				h.mu.Lock()
				defer h.mu.Unlock()
				b := h.gpus[uint(s.Board)%3]
				for bit, err := range []*error{&h.openErr, &b.attachErr, &b.readErr} {
					*err = []error{nil, errLost}[s.Fails>>bit&1]
				}
				for bit, delay := range []*time.Duration{&h.opening, &b.attaching, &b.reading} {
					*delay = time.Duration(s.Stalls>>bit&1) * time.Minute
				}
			}
			for _, s := range steps {
				apply(s)
				start := time.Now()
				err := r.Poll(context.Background(), start)
				if time.Since(start) > timeout {
					r.t.Errorf("a poll took %v after %v", time.Since(start), steps)
				}
				for _, state := range r.States() {
					if state.Up != state.At.Equal(start) || !state.Up && err == nil {
						r.t.Errorf("at %v: state %+v and error %v after %v", start, state, err, steps)
					}
				}
				time.Sleep(time.Millisecond + time.Duration(s.PauseInSeconds)*time.Second)
			}
			for n := range 3 {
				apply(step{Board: n})
			}
			time.Sleep(time.Hour)
			r.poll("")
			r.wantUp("111")
		})
	})
}
