package embedded

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/storage"
)

func TestAFullDiskLeavesAGapAndTwoLinesInTheLog(t *testing.T) {
	var log strings.Builder
	db, err := openStore(Options{DataDir: t.TempDir()}, slog.New(slog.NewTextHandler(&log, nil)), nil)
	if err != nil {
		t.Fatal(err)
	}
	var free uint64
	db.space.free = func() (uint64, bool) { return free, true }
	for now, bytes := range []uint64{1 << 30, 1 << 20, 0, leastFreeBytes + reserveBytes - 1, 1 << 30} {
		free = bytes
		rules, scrapes := db.Appender(t.Context()), db.AppenderV2(t.Context())
		_, ruleErr := rules.Append(0, labels.FromStrings("from", "rule"), int64(now), 1)
		_, scrapeErr := scrapes.Append(0, labels.FromStrings("from", "scrape"), 0, int64(now), 1, nil, nil, storage.AOptions{})
		if err := errors.Join(ruleErr, scrapeErr, rules.Commit(), scrapes.Commit()); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(db.space.reserve); (err == nil) != (free == 1<<30 || free == 1<<20) {
			t.Errorf("the reserve with %d bytes free: %v", free, err)
		}
	}
	querier, err := db.Querier(0, 10)
	if err != nil {
		t.Fatal(err)
	}
	var times []int64
	for set := querier.Select(t.Context(), true, nil, labels.MustNewMatcher(labels.MatchNotEqual, "from", "")); set.Next(); {
		for samples := set.At().Iterator(nil); samples.Next() != 0; {
			times = append(times, samples.AtT())
		}
	}
	if err := errors.Join(querier.Close(), db.Close()); err != nil || !slices.Equal(times, []int64{0, 4, 0, 4}) || strings.Count(log.String(), "The disk") != 2 {
		t.Errorf("stored %v (%v), and logged:\n%s", times, err, &log)
	}
}
