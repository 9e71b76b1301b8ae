//go:build linux

package client

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// stallPollers keeps c from reading until the function that it returns is called.
func stallPollers(c *Client) (resume func()) {
	p := c.dialer.network.all()[0]
	p.mu.Lock()
	return p.mu.Unlock
}

// awaitStamps returns once the kernel stamps segments, which it begins a moment
// after the first socket asks.
func awaitStamps(t *testing.T) {
	t.Helper()
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		next()
		send(conn, wholeReply)
	}), Options{})
	for range 10_000 {
		if post(t.Context(), c).Behind > 0 {
			return
		}
	}
	t.Fatal("the kernel stamps nothing")
}

func TestStalledClientReportsArrivalAndSaysItWasBehind(t *testing.T) {
	awaitStamps(t)
	overBoth(t, func(t *testing.T, serve func(Options, http.HandlerFunc) *Client) {
		const stall = 50 * time.Millisecond
		clients, times := make(chan *Client, 1), make(chan time.Time, 2)
		c := serve(Options{}, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			const reply = token + finish + done
			w.Header().Set("Content-Length", strconv.Itoa(len(reply))) // So that nothing follows it.
			defer stallPollers(<-clients)()
			times <- time.Now()
			send(w, reply)
			times <- time.Now()
			time.Sleep(stall)
		})
		clients <- c
		x := post(t.Context(), c)
		expect(t, x, "", "")
		// On loopback a segment arrives during the call that sends it.
		if from, to := <-times, <-times; x.First.Before(from) || x.First.After(to) || x.Behind < stall {
			t.Errorf("sent from %v to %v, but timed at %v and %v behind", from, to, x.First, x.Behind)
		}
	})
}

func TestStallThatMergesChunksShowsInFull(t *testing.T) {
	const stall = 100 * time.Millisecond
	clients := make(chan *Client, 1)
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		next()
		defer stallPollers(<-clients)()
		send(conn, head+chunk(token))
		time.Sleep(stall)
		send(conn, chunk(token+finish+done)+chunk(""))
	}), Options{})
	clients <- c
	if x := post(t.Context(), c); x.Chunks != 2 || x.Behind < stall-heartbeat {
		t.Errorf("%d chunks with gaps %v, and %v behind", x.Chunks, x.Gaps, x.Behind)
	}
}

func TestInboxKeepsEachByteWithItsArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b inbox
		b.finish(io.EOF) // So that a read never waits.
		var want []byte  // Each byte is the second at which it arrived.
		for i := range byte(60) {
			data := bytes.Repeat([]byte{i}, rapid.IntRange(0, 3*blockSize).Draw(t, "arrives"))
			b.push(data, arrival{at: time.Unix(int64(i), 0)})
			want = append(want, data...)
			for _, size := range rapid.SliceOfN(rapid.IntRange(1, 2*blockSize), 0, 6).Draw(t, "reads") {
				p := make([]byte, size)
				n, _ := b.pop(p)
				if (n == 0) != (len(want) == 0) || !bytes.HasPrefix(want, p[:n]) || bytes.Count(p[:n], []byte{byte(b.current.at.Unix())}) != n {
					t.Fatalf("read %v, which arrived at %d", p[:n], b.current.at.Unix())
				}
				if want = want[n:]; b.queued != len(want) {
					t.Fatalf("%d bytes are queued, want %d", b.queued, len(want))
				}
			}
		}
	})
}

func TestAgeSurvivesAClockStep(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const wall = 1_800_000_000e9
		span := rapid.Int64Range(0, 10e9).Draw(t, "span")
		arrived, stepped := rapid.Int64Range(0, span).Draw(t, "arrived"), rapid.Int64Range(0, span).Draw(t, "stepped")
		step := rapid.Int64Range(-3600e9, 3600e9).Draw(t, "step")
		stamp := wall + arrived
		if arrived >= stepped {
			stamp += step
		}
		got := int64(age(stamp, reading{wall, 0}, reading{wall + span + step, time.Duration(span)}))
		want := span - arrived
		if exact := step == 0 || max(step, -step) > want; got < 0 || got > want || exact && got != want {
			t.Fatalf("age is %d, want %d", got, want)
		}
	})
}

func TestPauseFollowsTheServersPace(t *testing.T) {
	const ms = time.Millisecond
	var p pace
	var now time.Duration
	for _, c := range []struct {
		streams   int
		gap, want time.Duration
	}{
		{0, ms, 0}, {512, 10 * ms, 2 * ms}, {512, 2 * ms, 0}, {512, 3 * ms, ms}, {4, 10 * ms, 0}, {512, 20 * ms, 2 * ms}, {0, ms, 0},
	} {
		for end := now + 2*maxSilence; now < end; now += ms {
			for i := 0; now%c.gap == 0 && i < c.streams; i++ {
				p.observe(c.gap)
			}
			p.pause(now)
		}
		if got := p.pause(now); got != c.want {
			t.Errorf("%d streams with gaps of %v: pause is %v, want %v", c.streams, c.gap, got, c.want)
		}
		if c.want > 0 {
			if p.observe(0); p.pause(now) != 0 {
				t.Error("a merge does not end the pause at once")
			}
		}
	}
}

func TestIdleConnectionThatTheServerClosedIsNotUsed(t *testing.T) {
	conns := make(chan net.Conn, 3)
	c := newClient(t, rawServer(t, func(conn net.Conn, next func() string) {
		conns <- conn
		for next() != "" {
			send(conn, wholeReply)
		}
	}), Options{})
	for range 2 {
		post(t.Context(), c)
		c.pool.probes.Wait()
	}
	<-conns
	_ = (<-conns).Close()
	for c.pool.idle[0].socket.quiet() {
		runtime.Gosched()
	}
	expect(t, post(t.Context(), c), "", "")
}

func TestTooFewDescriptorsAreTheClientsFault(t *testing.T) {
	c := newClient(t, rawServer(t, func(net.Conn, func() string) {}), Options{})
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	x, refusal := post(t.Context(), c), ReserveFiles(100)
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	expect(t, x, ClientFault, "ulimit -n")
	if refusal == nil || !strings.Contains(refusal.Error(), "ulimit -n 135") {
		t.Errorf("ReserveFiles says %v", refusal)
	}
	if err := ReserveFiles(100); err != nil {
		t.Error(err)
	}
}
