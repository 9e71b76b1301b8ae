package analyzer_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/timespan"
)

func newAnalyzer(t *testing.T, prometheus string) *analyzer.Analyzer {
	t.Helper()
	cfg := config.Default()
	cfg.Prometheus.URL = prometheus
	a, err := analyzer.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// A meter passes requests on to a server that can be swapped, and counts the bytes of the answers.
type meter struct {
	server atomic.Pointer[url.URL]
	bytes  atomic.Int64
}

type meteredWriter struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w meteredWriter) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func (m *meter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Header.Set("Accept-Encoding", "identity")
	httputil.NewSingleHostReverseProxy(m.server.Load()).ServeHTTP(meteredWriter{w, &m.bytes}, r)
}

func TestKeptStepsGiveTheReportOfAFreshReading(t *testing.T) {
	const length = 36 * time.Hour
	f, well, slow := fleettest.New(length+5*time.Hour), fleettest.Healthy(1.7), fleettest.Healthy(3.1)
	slow.Queue = 3
	crashes := func(at time.Duration) fleettest.Work {
		if at > 9*time.Hour && at < 9*time.Hour+5*time.Minute {
			return fleettest.Work{IsDown: true}
		}
		return fleettest.Healthy(1 + float64(at/time.Hour%7)/3)
	}
	first := fleettest.Pod{Name: "m-0", Model: "m", Work: crashes}
	f.Add(first,
		fleettest.Pod{Name: "m-1", Model: "m", To: 90 * time.Minute, Work: fleettest.Always(well)},
		fleettest.Pod{Name: "m-2", Model: "m", From: length + 100*time.Minute, Work: fleettest.Between(length+2*time.Hour, length+150*time.Minute, slow, well)})
	f.AddGPU(first, "GPU-0", 71, 90)
	var m meter
	serve := func() *url.URL {
		address, _ := url.Parse(f.Serve(t))
		return address
	}
	whole := serve()
	for _, s := range f.Series {
		maps.DeleteFunc(s.Values, func(at time.Duration, _ float64) bool { return at > 20*time.Hour && at < 21*time.Hour })
	}
	withHole := serve()
	proxy := httptest.NewServer(&m)
	defer proxy.Close()

	// read returns a report's JSON, and how many bytes it took from the server.
	read := func(r *analyzer.Result, err error) (string, int64) {
		if err != nil {
			t.Fatal(err)
		}
		text, err := json.MarshalIndent(r, "", " ")
		if err != nil {
			t.Fatal(err)
		}
		return string(text), m.bytes.Swap(0)
	}
	keeping := newAnalyzer(t, proxy.URL)
	for _, c := range []struct {
		name    string
		later   time.Duration
		server  *url.URL
		isCheap bool
	}{
		{"at first", 0, withHole, false},
		{"an hour later", 67*time.Minute + 11*time.Second, withHole, true},
		// The queries name their instances, so they are new ones.
		{"after a pod has gone and another has come", 3 * time.Hour, withHole, false},
		{"after a backfill", 3*time.Hour + time.Minute, whole, false},
		{"for an earlier range", time.Hour, whole, false},
		{"after samples were removed", 4 * time.Hour, withHole, false},
	} {
		m.server.Store(c.server)
		span := timespan.Span{From: f.Span().From.Add(c.later), To: f.Span().From.Add(c.later + length)}
		got, bytes := read(keeping.Report(t.Context(), analyzer.Query{Span: span}))
		want, freshBytes := read(newAnalyzer(t, proxy.URL).Analyze(t.Context(), span))
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %.3000s", c.name, diff)
		}
		if t.Logf("%s: %d of %d bytes", c.name, bytes, freshBytes); c.isCheap != (bytes < freshBytes/2) {
			t.Errorf("%s, %d bytes were read, and %d by a fresh analyzer", c.name, bytes, freshBytes)
		}
	}
}
