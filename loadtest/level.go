package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
)

// A Level is one amount of load. In a sharded run it is that of all shards.
type Level struct {
	// Concurrency is the number of open streams, or in an open loop its cap.
	Concurrency int
	// Rate, if positive, makes an open loop of that many sessions a second.
	Rate     float64
	Arrivals Arrivals
	// RampTo, if positive, is the rate to which Rate changes evenly over Duration.
	RampTo float64
	// BurstSize is the sessions in each of Bursty's arrivals.
	BurstSize int
	// TraceSpeed, if positive, makes an open loop at that multiple of a trace's pace.
	TraceSpeed float64

	// The level ends at the first of these that is not zero, or with its workload.
	Requests int
	Duration time.Duration
	// SkipsDrain cuts off the requests that are open when the last has been sent and a stream falls idle.
	SkipsDrain bool
	// RampUp is the time over which the streams of a closed loop start. Spread has the tester
	// choose it: see Spreads. With either, the figures are those of the steady part.
	RampUp time.Duration
	Spread bool
	// Warmup is a number of requests that go first and are not recorded.
	Warmup int
	// WarmsPrefixes gives the warm-up the level's shared prefixes, which are then cached as on a server that has run for long.
	WarmsPrefixes bool
}

// MaxStreams is the most requests that one process keeps open.
const MaxStreams = 50_000

// Ladder returns the levels of a run with no load given.
func Ladder() []Level {
	return []Level{
		{Concurrency: 1, Requests: 20}, // The fewest that settle a p95.
		{Concurrency: 4, Requests: 50, Spread: true},
		{Concurrency: 8, Requests: 100, Spread: true},
		{Concurrency: 16, Requests: 200, Spread: true},
	}
}

func (l Level) isOpenLoop() bool { return l.Rate > 0 || l.TraceSpeed > 0 }

// String names the level, as in "c16" or "r2.5-c64".
func (l Level) String() string {
	var parts []string
	if l.TraceSpeed > 0 {
		parts = append(parts, fmt.Sprintf("trace-x%g", l.TraceSpeed))
	}
	if l.Rate > 0 {
		parts = append(parts, fmt.Sprintf("r%g", l.Rate))
	}
	if l.RampTo > 0 {
		parts = append(parts, fmt.Sprintf("to%g", l.RampTo))
	}
	if l.Concurrency > 0 {
		parts = append(parts, fmt.Sprintf("c%d", l.Concurrency))
	}
	return strings.Join(parts, "-")
}

// share returns a shard's part of the level.
func (l Level) share(s *result.Shard) (Level, error) {
	if s == nil {
		return l, nil
	}
	part := func(whole int) int { return (whole + s.Count - 1 - s.Index) / s.Count }
	if least := min(cmp.Or(l.Concurrency, s.Count), cmp.Or(l.Requests, s.Count)); least < s.Count {
		return l, fmt.Errorf("%d streams or requests cannot be spread over %d shards", least, s.Count)
	}
	if part(l.Concurrency) > MaxStreams {
		return l, fmt.Errorf("one process opens up to %d streams; spread %d over more shards", MaxStreams, l.Concurrency)
	}
	l.Concurrency, l.Requests, l.Warmup, l.Rate = part(l.Concurrency), part(l.Requests), part(l.Warmup), l.Rate/float64(s.Count)
	l.RampTo /= float64(s.Count)
	return l, nil
}

// Run runs one level and stores it in a new folder. If ctx ends, it returns
// what ran until then. So it does, beside an error, if the server hangs or the disk fills.
func (t *Tester) Run(ctx context.Context, whole Level) (*result.Run, error) {
	level, err := whole.share(t.opts.Shard)
	if err = cmp.Or(err, t.checkThinkTime(whole)); err != nil {
		return nil, err
	}
	if err := client.ReserveFiles(level.Concurrency); err != nil {
		return nil, err
	}
	clients := t.newClients()
	defer func() {
		for _, c := range clients {
			c.Close()
		}
	}()
	run := t.describe(whole)
	t.identify(run, whole)
	measured := t.newStage(level, clients, t.salt())
	if level.Warmup > 0 {
		warmup := Level{Concurrency: min(cmp.Or(level.Concurrency, 16), level.Warmup), Requests: level.Warmup}
		first := t.newStage(warmup, clients, rand.Uint64())
		if level.WarmsPrefixes {
			first.source = measured.source
		}
		if err := first.drive(ctx, func(*result.Record, []time.Duration) {}); err != nil {
			return nil, err
		}
	}
	if s := t.opts.Shard; s != nil {
		if late := time.Since(s.StartAt); late > time.Second {
			run.Warnings = append(run.Warnings, fmt.Sprintf("Shard %d began %s late, so the load was not whole at first.", s.Index, late.Round(time.Second)))
		}
		sleepUntil(ctx, s.StartAt)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	folder, err := result.Create(t.opts.OutDir, folderName(whole, run), run)
	if err != nil {
		return nil, err
	}
	err = t.measure(ctx, measured, run, folder)
	return run, errors.Join(err, folder.Close())
}

func (t *Tester) measure(ctx context.Context, s *stage, run *result.Run, folder *result.Folder) (err error) {
	var progress Progress
	if t.opts.Progress != nil {
		progress = t.opts.Progress(s.Level)
		defer progress.Close()
	}
	stopObserving := t.observe(ctx, run)
	driving, stop := context.WithCancel(ctx)
	defer stop()
	var fold result.Fold
	hung := s.drive(driving, func(r *result.Record, gaps []time.Duration) {
		s.ramp.tell(&fold)
		fold.Add(r, gaps)
		if err == nil {
			if err = folder.Write(r); err != nil {
				stop() // A run that cannot be stored is not worth its load.
			}
		}
		if progress != nil {
			progress.Finished(r)
		}
	})
	if s.backlog != nil {
		for wait := range s.backlog {
			fold.AddUnsent(wait)
		}
	}
	s.ramp.tell(&fold)
	run.Scenario.RampUpSeconds, run.Interrupted = s.ramp.length.Seconds(), driving.Err() != nil || hung != nil
	fold.Into(run)
	stopObserving()
	run.ClientLimited = s.strain.verdict(run)
	return cmp.Or(err, hung)
}

// salt makes a level's prompts differ from all earlier ones.
func (t *Tester) salt() uint64 {
	switch {
	case t.opts.ReusePrompts:
		return 0
	case t.opts.Shard != nil:
		return uint64(t.opts.Shard.StartAt.UnixNano())
	default:
		return rand.Uint64()
	}
}

func (t *Tester) describe(l Level) *result.Run {
	w := t.opts.Workload
	s := result.Scenario{
		Model: t.model.ID, API: string(t.opts.API), Workload: t.workload.Kind(), Concurrency: l.Concurrency, Rate: l.Rate,
		BlockTokens: t.workload.BlockTokens(), Seed: w.Seed, GPU: t.opts.GPU, GPUs: t.opts.GPUs,
	}
	s.InputTokens, s.OutputTokens = t.statedLengths()
	if l.Rate > 0 {
		s.Arrivals = string(l.Arrivals)
	}
	for _, target := range t.targets {
		s.URLs = append(s.URLs, target.url)
	}
	if len(s.URLs) > 1 {
		s.Routing = string(t.opts.Routing)
	}
	return &result.Run{Name: l.String(), Tool: result.Tool, Scenario: s, Shard: t.opts.Shard, Warnings: slices.Clone(t.warnings)}
}

func folderName(l Level, run *result.Run) string {
	name := time.Now().UTC().Format("20060102-150405-") + l.String()
	if run.Scenario.Routing != "" {
		name += "-" + run.Scenario.Routing
	}
	if s := run.Shard; s != nil {
		name += fmt.Sprintf("-shard%dof%d", s.Index, s.Count)
	}
	return name
}

func (t *Tester) newStage(l Level, clients []*client.Client, salt uint64) *stage {
	s := &stage{
		Level: l, tester: t, clients: clients, template: t.template,
		source: t.workload.Start(t.calibration, salt), router: newRouter(t.opts.Routing, len(clients)),
	}
	s.ramp.firstReply = make(chan struct{})
	// Only running counts give the tokens of the requests that the end cuts off.
	s.template.RunningUsage = (l.Duration > 0 || l.SkipsDrain) && t.model.OwnedBy == openai.VLLM
	return s
}
