package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"sync"

	"github.com/prometheus/prometheus/model/histogram"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb/fileutil"
)

// A TSDB that runs out of disk tears its log, which costs all later samples at
// the next start, and then panics. So it is never given the last leastFreeBytes.
// In case another program takes those, a reserve makes room for the chunks that
// are still to be written. It is given up only under exhaustedBytes, by when that
// program has most likely failed and will not take it too.
const leastFreeBytes, reserveBytes, exhaustedBytes = 64 << 20, 16 << 20, 256 << 10

// requireRoom returns an error if dir's disk is too full for a TSDB.
func requireRoom(dir string) error {
	if bytes, known := freeBytes(dir); known && bytes < leastFreeBytes {
		return fmt.Errorf("its disk has %d MiB free, and needs %d; make room, or choose another folder", bytes>>20, leastFreeBytes>>20)
	}
	return nil
}

// A spaceGuard says whether the disk has room for more samples, and logs each change.
type spaceGuard struct {
	free func() (bytes uint64, known bool)
	// reserve is the path of a file that only takes room.
	reserve string
	log     *slog.Logger

	mu             sync.Mutex
	full, reserved bool
}

func (g *spaceGuard) isFull() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	bytes, known := g.free()
	if !known {
		return false
	}
	needed := uint64(leastFreeBytes)
	if !g.reserved {
		needed += reserveBytes
	}
	full := bytes < needed
	if full && !g.full {
		g.log.Error("The disk is nearly full, so nothing is recorded and alerts are blind", "advice", "Make room, and lower --retention-size.")
	} else if g.full && !full {
		g.log.Warn("The disk has room, so recording goes on")
	}
	var err error
	switch g.full = full; {
	case !full && !g.reserved:
		g.reserved, err = true, g.take()
	case bytes < exhaustedBytes && g.reserved:
		g.reserved, err = false, g.release()
	}
	if err != nil {
		g.log.Warn("Cannot keep a reserve of disk space", "err", err)
	}
	return g.full
}

func (g *spaceGuard) take() error {
	file, err := os.Create(g.reserve)
	if err != nil {
		return err
	}
	return errors.Join(fileutil.Preallocate(file, reserveBytes, true), file.Close())
}

func (g *spaceGuard) release() error {
	if err := os.Remove(g.reserve); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Appender returns one that stores nothing while the disk is full.
func (s *store) Appender(ctx context.Context) storage.Appender {
	if s.space.isFull() {
		return discarding{s.DB.Appender(ctx)}
	}
	return s.DB.Appender(ctx)
}

// AppenderV2 is like Appender.
func (s *store) AppenderV2(ctx context.Context) storage.AppenderV2 {
	if s.space.isFull() {
		return discardingV2{s.DB.AppenderV2(ctx)}
	}
	return s.DB.AppenderV2(ctx)
}

type (
	discarding   struct{ storage.Appender }
	discardingV2 struct{ storage.AppenderV2 }
)

// Append makes no series, since even a rollback writes those to the log.
func (discarding) Append(ref storage.SeriesRef, _ labels.Labels, _ int64, _ float64) (storage.SeriesRef, error) {
	return ref, nil
}

func (discardingV2) Append(ref storage.SeriesRef, _ labels.Labels, _, _ int64, _ float64, _ *histogram.Histogram, _ *histogram.FloatHistogram, _ storage.AOptions) (storage.SeriesRef, error) {
	return ref, nil
}

func (d discarding) Commit() error   { return d.Rollback() }
func (d discardingV2) Commit() error { return d.Rollback() }
