package embedded

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/oklog/ulid/v2"
	"github.com/prometheus/prometheus/tsdb"
)

// A retentionNotice says which history is past a limit, and lets it go only some time
// later. So a mistyped limit costs nothing if the command is stopped.
type retentionNotice struct {
	delay time.Duration
	log   *slog.Logger

	mu sync.Mutex
	// pastLimit is Prometheus' own choice. It is nil while the TSDB opens.
	pastLimit tsdb.BlocksToDeleteFunc
	announced map[ulid.ULID]time.Time
}

// begin takes over once the TSDB is open, and gives notice at once.
func (n *retentionNotice) begin(db *tsdb.DB) {
	n.mu.Lock()
	n.pastLimit, n.announced = tsdb.DefaultBlocksToDelete(db), map[ulid.ULID]time.Time{}
	n.mu.Unlock()
	n.blocksToDelete(slices.Clone(db.Blocks()))
}

// blocksToDelete is a tsdb.BlocksToDeleteFunc.
func (n *retentionNotice) blocksToDelete(blocks []*tsdb.Block) map[ulid.ULID]struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	// Age counts back from the newest block, so one in the future would condemn all others.
	isInFuture := func(b *tsdb.Block) bool { return b.MinTime() > now.UnixMilli() }
	if n.pastLimit == nil || slices.ContainsFunc(blocks, isInFuture) {
		return nil
	}

	due := n.pastLimit(blocks)
	var times []int64
	var size int64
	for _, b := range blocks {
		id := b.Meta().ULID
		if _, isDue := due[id]; !isDue || b.Meta().Compaction.Deletable {
			continue
		}
		if n.announced[id].IsZero() {
			n.announced[id], times, size = now, append(times, b.MinTime(), b.MaxTime()), size+b.Size()
		}
		if now.Sub(n.announced[id]) < n.delay {
			delete(due, id)
		}
	}
	if len(times) > 0 {
		n.log.Warn("This history is past --retention or --retention-size, and will be deleted; to keep it, stop now and raise the limit",
			"from", time.UnixMilli(slices.Min(times)).UTC(), "to", time.UnixMilli(slices.Max(times)).UTC(), "bytes", size, "in", n.delay)
	}
	return due
}
