package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/prometheus/tsdb/wlog"
)

// keepDamagedLog copies the write-ahead log aside if it cannot be read to its end.
// Opening the TSDB repairs such a log by dropping all that follows the damage.
func keepDamagedLog(dataDir string, log *slog.Logger) error {
	dir := filepath.Join(dataDir, "wal")
	damage := readLog(dir)
	if damage == nil || errors.Is(damage, fs.ErrNotExist) {
		return nil
	}
	kept := dir + "-damaged-" + time.Now().UTC().Format("20060102-150405.000")
	if err := os.CopyFS(kept, os.DirFS(dir)); err != nil {
		return errors.Join(fmt.Errorf("its write-ahead log is damaged (%w), and no copy can be kept before the repair: %w", damage, err), os.RemoveAll(kept))
	}
	log.Warn("The write-ahead log is damaged, and its repair drops the samples after the damage; a copy is kept, which you may remove", "copy", kept, "err", damage)
	return nil
}

func readLog(dir string) error {
	segments, err := wlog.NewSegmentsReader(dir)
	if err != nil {
		return err
	}
	defer segments.Close()
	records := wlog.NewReader(segments)
	for records.Next() {
	}
	return records.Err()
}
