package embedded

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/tsdb"
)

// historyBlockSpan is the time that one block of a History covers.
const historyBlockSpan = 24 * time.Hour

// History writes the past into a data folder, as one TSDB block for each UTC
// day. A Server can serve the blocks, and so can Prometheus 2 and 3.
//
// Each series must be written oldest first; different series and targets may
// come in any order. Samples stay in memory, compressed, until Close. A History
// is not safe for concurrent use.
type History struct {
	dir     string
	blocks  map[int64]*tsdb.BlockWriter // By the Unix time at which the day starts.
	targets map[targetID]*targetSeries
}

// NewHistory returns a History that Close writes into dir, creating it if need be.
func NewHistory(dir string) *History {
	return &History{
		dir:     dir,
		blocks:  make(map[int64]*tsdb.BlockWriter),
		targets: make(map[targetID]*targetSeries),
	}
}

// Scrape records what Prometheus 3 would store on scraping a target at the given
// time: the page's series with the job and instance labels, the up series, and a
// stale marker for each series that the target's previous scrape had and this
// one lacks. If up is false, the scrape failed and page is not read.
//
// The scrape_* series are left out, since no scrape took place. Histograms are
// stored as classic buckets, and the page's own timestamps are ignored.
func (h *History) Scrape(at time.Time, job, instance string, up bool, page prometheus.Gatherer) error {
	return h.update(at, targetID{job, instance}, func(target *targetSeries) error {
		if !up {
			target.setUp(0)
			return nil
		}
		families, err := page.Gather()
		if err != nil {
			return err
		}
		target.setPage(families)
		target.setUp(1)
		return nil
	})
}

// Retire records that a target left service discovery, as in a rollout: all its
// series go stale, up included.
func (h *History) Retire(at time.Time, job, instance string) error {
	return h.update(at, targetID{job, instance}, func(*targetSeries) error { return nil })
}

// Sample records one sample exactly as given, for histories made by hand. The
// labels include the metric's name.
func (h *History) Sample(lset labels.Labels, at time.Time, v float64) error {
	return h.write(at, []*series{{labels: lset, value: v}})
}

// update writes the values that set gives to a target's series, and a stale
// marker for those that it passes over.
func (h *History) update(at time.Time, id targetID, set func(*targetSeries) error) error {
	target, ok := h.targets[id]
	if !ok {
		target = newTargetSeries(id)
		h.targets[id] = target
	}
	for _, s := range target.live {
		s.value = math.Float64frombits(value.StaleNaN)
	}
	if err := set(target); err != nil {
		return fmt.Errorf("gather %s %s: %w", id.job, id.instance, err)
	}
	defer target.dropStale()
	return h.write(at, target.live)
}

// write appends the value of each series, or of none.
func (h *History) write(at time.Time, batch []*series) error {
	block, err := h.block(at)
	if err != nil {
		return err
	}
	app := block.Appender(context.Background())
	for _, s := range batch {
		if s.block != block {
			s.block, s.ref = block, 0
		}
		if s.ref, err = app.Append(s.ref, s.labels, at.UnixMilli(), s.value); err != nil {
			return errors.Join(fmt.Errorf("append %s at %s: %w", s.labels, at.Format(time.RFC3339Nano), err), app.Rollback())
		}
	}
	return app.Commit()
}

func (h *History) block(at time.Time) (*tsdb.BlockWriter, error) {
	day := at.Truncate(historyBlockSpan).Unix()
	if block, ok := h.blocks[day]; ok {
		return block, nil
	}
	// A writer keeps its chunks among the temporary files.
	if err := requireRoom(os.TempDir()); err != nil {
		return nil, fmt.Errorf("cannot use %s (TMPDIR): %w", os.TempDir(), err)
	}
	// A writer refuses samples more than half its size behind its newest.
	block, err := tsdb.NewBlockWriter(promslog.NewNopLogger(), h.dir, 2*historyBlockSpan.Milliseconds())
	if err != nil {
		return nil, fmt.Errorf("start a block: %w", err)
	}
	h.blocks[day] = block
	return block, nil
}

// Close writes the blocks and frees the History's memory and temporary files.
// Each block appears whole or not at all. A second call does nothing.
func (h *History) Close() error {
	var errs []error
	for day, block := range h.blocks {
		if _, err := block.Flush(context.Background()); err != nil {
			errs = append(errs, fmt.Errorf("write a block into %s: %w", h.dir, err))
		}
		errs = append(errs, block.Close())
		delete(h.blocks, day)
	}
	clear(h.targets)
	return errors.Join(errs...)
}

// series is a time series and the value to append to it next.
type series struct {
	labels labels.Labels
	value  float64

	// ref spares block a look-up by labels. It means nothing to another block.
	block *tsdb.BlockWriter
	ref   storage.SeriesRef
}
