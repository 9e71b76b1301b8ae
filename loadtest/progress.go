package loadtest

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"

	"gpubooster/loadtest/result"
)

// Bar returns a Progress that keeps one line of a terminal up to date.
func Bar(terminal io.Writer) func(Level) Progress {
	return func(l Level) Progress {
		total := l.Requests
		if total == 0 {
			total = -1 // A spinner.
		}
		return &bar{level: l, start: time.Now(), ProgressBar: progressbar.NewOptions(total,
			progressbar.OptionSetWriter(terminal), progressbar.OptionSetDescription(l.String()), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true), progressbar.OptionSetWidth(20))}
	}
}

type bar struct {
	*progressbar.ProgressBar
	level          Level
	start, shown   time.Time
	tokens, failed int
}

func (b *bar) Finished(r *result.Record) {
	if b.tokens += r.ActualOutputTokens; r.Error != nil && r.Cause != result.Cut {
		b.failed++
	}
	if now := time.Now(); now.Sub(b.shown) > 500*time.Millisecond {
		b.shown = now
		b.Describe(fmt.Sprintf("%s: %.0f tok/s, %d failed", b.level, float64(b.tokens)/now.Sub(b.start).Seconds(), b.failed))
	}
	_ = b.Add(1) // A terminal that has gone must not end a run.
}

func (b *bar) Close() { _ = b.Finish() }
