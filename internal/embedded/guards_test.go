package embedded_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/enginepage"
)

func TestChurningLabelsStopAtTheLimitAndTheRestIsRecorded(t *testing.T) {
	var scrapes atomic.Int64
	server, log := scrapeEvery(t, 500*time.Millisecond, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		n := scrapes.Add(1)
		fmt.Fprintln(w, "steady_total", n)
		for i := range 20_000 {
			fmt.Fprintf(w, "churning{request=\"%d-%d\"} 1\n", n, i)
		}
	}))
	log.await(t, "too many series")
	embeddedtest.Await(t, server.URL(), fmt.Sprintf("steady_total > %d + 1 and on () up == 1", scrapes.Load()))
	if got := embeddedtest.Await(t, server.URL(), "count(last_over_time(churning[1h]))")[0].Value; got > 50_000 || got < 49_000 {
		t.Errorf("%v series were stored", got)
	}
}

// recording returns the options of a server that scrapes one counter into dir.
func recording(t *testing.T, dir string) (embedded.Options, *logBuffer) {
	endpoint, err := enginepage.ParseEndpoint(serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "x 1") }))
	if err != nil {
		t.Fatal(err)
	}
	log := &logBuffer{}
	return embedded.Options{
		DataDir: dir, Targets: []embedded.Target{{Job: embedded.EngineJob, Endpoint: endpoint}},
		ScrapeInterval: 20 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(log, nil)),
	}, log
}

func TestADamagedLogIsCopiedBeforeItsRepair(t *testing.T) {
	opts, log := recording(t, t.TempDir())
	first := embeddedtest.Start(t, opts)
	embeddedtest.Await(t, first.URL(), "count_over_time(x[1m]) > 5")
	segment := filepath.Join(opts.DataDir, "wal", "00000000")
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	damaged, err := os.ReadFile(segment)
	if err != nil {
		t.Fatal(err)
	}
	copy(damaged[100:], "damage")
	if err := os.WriteFile(segment, damaged, 0o600); err != nil {
		t.Fatal(err)
	}

	for range 2 { // The second start finds a sound log.
		if err := embeddedtest.Start(t, opts).Close(); err != nil {
			t.Fatal(err)
		}
	}
	copies, _ := filepath.Glob(filepath.Join(opts.DataDir, "wal-damaged-*", "00000000"))
	if len(copies) != 1 || !strings.Contains(log.String(), filepath.Dir(copies[0])) {
		t.Fatalf("the copies are %q, and the log has:\n%s", copies, log)
	}
	if kept, err := os.ReadFile(copies[0]); err != nil || string(kept) != string(damaged) {
		t.Errorf("the copy differs: %v", err)
	}
}

func TestABlockInTheFutureIsNamedAndCostsNoHistory(t *testing.T) {
	const year = 365 * 24 * time.Hour
	opts, log := recording(t, embeddedtest.Blocks(t, func(h *embedded.History) error {
		series := labels.FromStrings("__name__", "old")
		return errors.Join(h.Sample(series, time.Now().Add(-48*time.Hour), 1), h.Sample(series, time.Now().Add(year), 2))
	}))
	opts.Retention = year / 4
	server := embeddedtest.Start(t, opts)
	if status, _, body := fetch(t, http.MethodGet, server.URL()+"/-/ready"); status != http.StatusServiceUnavailable || !strings.Contains(body, "move out block ") {
		t.Errorf("readiness is %d %s", status, body)
	}
	if log.await(t, "data from the future"); strings.Contains(log.String(), "will be deleted") {
		t.Errorf("the log has:\n%s", log)
	}
}
