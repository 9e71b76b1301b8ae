package embedded

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/prometheus/tsdb"
	"github.com/prometheus/prometheus/tsdb/fileutil"
	"github.com/prometheus/prometheus/util/compression"
)

// ErrDataLocked is wrapped by Start's error when the data folder is open elsewhere.
var ErrDataLocked = errors.New("another process is using it")

// maxBlockSpan bounds compaction. Retention drops whole blocks, so this is also
// the most history that reaching the size cap can cost at once.
const maxBlockSpan = 3 * 24 * time.Hour

// store is a TSDB in a folder that this process has locked. It has the methods
// that the API's status pages ask for.
type store struct {
	*tsdb.DB

	lock      fileutil.Releaser
	stats     *tsdb.DBStats
	retention time.Duration
	space     *spaceGuard
	series    *seriesLimit
}

func openStore(opts Options, log *slog.Logger, reg prometheus.Registerer) (*store, error) {
	lock, err := lockFolder(opts.DataDir)
	if err != nil {
		return nil, fmt.Errorf("cannot open data folder %s: %w", opts.DataDir, err)
	}
	if err = requireRoom(opts.DataDir); err == nil {
		err = keepDamagedLog(opts.DataDir, log)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open data folder %s: %w", opts.DataDir, err), lock.Release())
	}
	dbOpts := tsdb.DefaultOptions()
	dbOpts.NoLockfile = true
	dbOpts.RetentionDuration = opts.Retention.Milliseconds()
	dbOpts.MaxBytes = opts.MaxBytes
	dbOpts.MaxBlockDuration = max(dbOpts.MinBlockDuration, min(opts.Retention/10, maxBlockSpan).Milliseconds())
	dbOpts.WALCompression = compression.Snappy

	series, notice := newSeriesLimit(log), &retentionNotice{delay: opts.RetentionNotice, log: log}
	dbOpts.SeriesLifecycleCallback, dbOpts.BlocksToDelete = series, notice.blocksToDelete
	dbOpts.BlockReloadInterval = min(dbOpts.BlockReloadInterval, max(opts.RetentionNotice, time.Second))
	stats := tsdb.NewDBStats()
	db, err := tsdb.Open(opts.DataDir, log, reg, dbOpts, stats)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open data folder %s: %w", opts.DataDir, err), lock.Release())
	}
	notice.begin(db)
	space := &spaceGuard{
		free:    func() (uint64, bool) { return freeBytes(opts.DataDir) },
		reserve: filepath.Join(opts.DataDir, "reserve"), log: log.With("data_dir", opts.DataDir),
	}
	return &store{DB: db, lock: lock, stats: stats, retention: opts.Retention, space: space, series: series}, nil
}

// checkRecording returns an error while new samples are refused because the store has later ones.
func (s *store) checkRecording() error {
	earliest, _ := s.Head().AppendableMinValidTime()
	culprit := "the samples in its wal folder"
	for _, b := range s.Blocks() {
		if b.MaxTime() >= earliest {
			earliest, culprit = b.MaxTime(), "block "+b.Meta().ULID.String()
		}
	}
	if earliest <= time.Now().UnixMilli() {
		return nil
	}
	return fmt.Errorf("nothing is recorded before %s, as %s has data from the future; correct the clock, or stop and move out %s",
		time.UnixMilli(earliest).UTC().Format(time.RFC3339), s.Dir(), culprit)
}

// lockFolder takes the lock that Prometheus takes, so that each keeps the other
// out. The TSDB could do this itself, but it reports a lock that is held as one
// that it has replaced. The kernel frees the lock of a killed process.
func lockFolder(dir string) (fileutil.Releaser, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	lock, _, err := fileutil.Flock(filepath.Join(dir, "lock"))
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, ErrDataLocked
	}
	return lock, err
}

func (s *store) Close() error { return errors.Join(s.space.release(), s.DB.Close(), s.lock.Release()) }

func (s *store) BlockMetas() ([]tsdb.BlockMeta, error) { return s.DB.BlockMetas(), nil }

func (s *store) Stats(labelName string, limit int) (*tsdb.Stats, error) {
	return s.Head().Stats(labelName, limit), nil
}

func (s *store) WALReplayStatus() (tsdb.WALReplayStatus, error) {
	return s.stats.Head.WALReplayStatus.GetWALReplayStatus(), nil
}
