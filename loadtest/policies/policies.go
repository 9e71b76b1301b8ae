// Package policies compares the routing policies of a sweep: a folder with one
// run for each policy and, where the engines wrote them, logs of their steps.
package policies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"slices"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// Name is that of a comparison's files, less their extension.
const Name = "b3_policy_comparison"

// Schema is the version of a Comparison's JSON. Fields may be added within one.
const Schema = 1

// A Ranking names the figure that policies are ranked by.
type Ranking string

// The rankings.
const (
	ByE2E      Ranking = "e2e"
	ByTTFT     Ranking = "ttft"
	ByTPOT     Ranking = "tpot"
	ByHitRatio Ranking = "hit-ratio"
)

// Options say how to read and judge a sweep.
type Options struct {
	// Worker i is at port BasePort+i, unless WorkerURLs or a run's summary list them.
	Workers, BasePort int
	WorkerURLs        []string
	// BlockTokens is the size of a block, for runs whose summary does not say.
	BlockTokens int
	// SlowSeconds is the TTFT above which a request is slow. At 0 it is the limit
	// of a configured TTFT objective or, failing that, twice the run's p90.
	SlowSeconds float64
	Objectives  func(model string) []slo.Objective
	RankBy      Ranking
	// OutDir gets a folder for each run, named as in the sweep, which it may be.
	OutDir string
}

// A Comparison is the result for a sweep. What is unknown is null in its JSON.
type Comparison struct {
	Schema int     `json:"schema"`
	RankBy Ranking `json:"ranked_by"`
	// Rows are in order of policy.
	Rows []*Row `json:"rows"`
	// SkippedFolders hold no finished run.
	SkippedFolders []string `json:"skipped_folders,omitempty"`

	dir string
}

// A Row has the figures of one run. They cover its successful requests.
type Row struct {
	Policy string `json:"policy"`
	OK     int    `json:"n_ok"`
	Total  int    `json:"n_total"`

	TTFTP50 *float64 `json:"ttft_p50_s"`
	TTFTP90 *float64 `json:"ttft_p90_s"`
	TTFTP99 *float64 `json:"ttft_p99_s"`
	TPOTP50 *float64 `json:"tpot_p50_s"`
	TPOTP90 *float64 `json:"tpot_p90_s"`
	TPOTP99 *float64 `json:"tpot_p99_s"`
	E2EP50  *float64 `json:"e2e_p50_s"`
	E2EP90  *float64 `json:"e2e_p90_s"`
	E2EP99  *float64 `json:"e2e_p99_s"`

	HitRatio      *float64      `json:"apc_ratio"`
	Interference  *float64      `json:"interference_index"`
	Hotspot       *float64      `json:"hotspot_index_ttft_p90"`
	ReuseIntra    *float64      `json:"reuse_intra_frac"`
	ReuseCross    *float64      `json:"reuse_cross_frac"`
	Slow          int           `json:"n_slow"`
	FailureCounts map[Cause]int `json:"failure_counts"`

	// Rank counts from 1 among the runs of one Load. It is nil without the ranking's figure.
	Rank *int `json:"rank"`
	// Ranked is the figure that it is ranked by. It is a lower bound if cut requests raised it above that of the successes.
	Ranked             *float64 `json:"ranked_figure"`
	RankedIsLowerBound bool     `json:"ranked_figure_is_lower_bound,omitempty"`

	Load   string `json:"load,omitempty"`
	Folder string `json:"folder"`
	Failed int    `json:"n_failed"`
	// Cut requests were stopped by the end of the run.
	Cut     int `json:"n_cut"`
	Skipped int `json:"n_skipped"`
	// Unreliable says that the run missed the objective for errors. Its latencies
	// leave out the requests that failed, so it ranks below all that did not.
	Unreliable            bool     `json:"unreliable,omitempty"`
	Simulated             bool     `json:"simulated,omitempty"`
	InterferenceEstimated bool     `json:"interference_estimated"`
	WorkerMedian          *float64 `json:"worker_ttft_p90_median_s"`
	WorkerMax             *float64 `json:"worker_ttft_p90_max_s"`
	Warnings              []string `json:"warnings,omitempty"`

	// worstCase is the ranked latency if no cut request would ever have ended.
	worstCase    float64
	interference interference
	hotspot      hotspot
	reuse        reuse
	failures     failures
}

// Compare works out the figures of each run in dir, and writes that run's files.
// It keeps one run at a time in a temporary file.
func Compare(ctx context.Context, dir string, o Options) (*Comparison, error) {
	// What stays in memory is a few large tables without pointers, so collecting often costs little.
	defer debug.SetGCPercent(debug.SetGCPercent(20))
	if err := o.check(); err != nil {
		return nil, err
	}
	s, err := openSweep(dir)
	if err != nil {
		return nil, err
	}
	c := &Comparison{Schema: Schema, RankBy: o.RankBy, SkippedFolders: s.skipped, dir: dir}
	for _, folder := range s.folders {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row, err := s.analyze(folder, o)
		if err != nil {
			return nil, err
		}
		c.Rows = append(c.Rows, row)
	}
	c.nameApart()
	c.rank()
	return c, nil
}

// analyze returns the row of one run, and writes its files.
func (s *sweep) analyze(folder string, o Options) (*Row, error) {
	requests, err := newSpool()
	if err != nil {
		return nil, fmt.Errorf("%w; TMPDIR names another folder for temporary files", err)
	}
	defer requests.close()
	r, err := s.read(folder, requests, o)
	if err != nil {
		return nil, err
	}
	row := r.analyze(o)
	if requests.err != nil {
		return nil, requests.err
	}
	if err := r.write(filepath.Join(o.OutDir, folder, "joined"), row); err != nil {
		return nil, fmt.Errorf("%w; --out-dir names another place for the files", err)
	}
	return row, nil
}

func (o Options) check() error {
	const lastPort = 65535
	switch {
	case o.Workers < 1 || o.BasePort < 1 || o.BasePort > lastPort || o.Workers > lastPort-o.BasePort+1:
		return fmt.Errorf("--workers and --base-port must give at least one port from 1 to %d", lastPort)
	case o.BlockTokens < 1:
		return errors.New("--block-tokens must be positive")
	case o.SlowSeconds < 0:
		return errors.New("--ttft-slo must be positive")
	default:
		return nil
	}
}

func (r *run) analyze(o Options) *Row {
	row := &Row{Policy: r.policy(), Load: r.load(), Folder: r.folder, Total: r.count, Skipped: r.skipped.Records}
	for q := range r.requests.all {
		switch q.outcome {
		case succeeded:
			row.OK++
		case failed:
			row.Failed++
		case cut:
			row.Cut++
		}
	}
	row.TTFTP50, row.TTFTP90, row.TTFTP99 = r.percentiles(func(q *request) float64 { return q.ttft })
	row.TPOTP50, row.TPOTP90, row.TPOTP99 = r.percentiles(func(q *request) float64 { return q.tpot })
	row.E2EP50, row.E2EP90, row.E2EP99 = r.percentiles(func(q *request) float64 { return q.e2e })

	slow := o.SlowSeconds
	for _, objective := range o.Objectives(r.summary.Scenario.Model) {
		switch {
		case objective.Figure == figure.ErrorRatio && row.Failed > 0:
			row.Unreliable = objective.Judge(figure.Exactly(float64(row.Failed)/float64(row.Failed+row.OK))) == slo.Missed
		case objective.Figure.Signal == catalog.TTFT && objective.Configured && slow == 0:
			slow = objective.Target
		}
	}
	if slow == 0 && row.TTFTP90 != nil {
		slow = 2 * *row.TTFTP90
	}

	row.HitRatio, row.hotspot, row.reuse = r.hitRatio(), r.hotspot(), r.reuse()
	r.allowForCuts(row, o.RankBy)
	r.prefills = r.findPrefills()
	row.interference, row.failures = r.interference(), r.failures(slow, row.hotspot)
	row.failures.Errors = row.Failed

	row.Interference, row.InterferenceEstimated = row.interference.Index, row.interference.Estimated
	row.Hotspot, row.WorkerMedian, row.WorkerMax = row.hotspot.Index, row.hotspot.Median, row.hotspot.Max
	if f := row.reuse.Fractions; f != nil {
		row.ReuseIntra, row.ReuseCross = &f.Intra, &f.Cross
	}
	row.Slow, row.FailureCounts = row.failures.Slow, row.failures.Counts
	row.Warnings, row.Simulated = r.warnings, r.summary.Simulated
	return row
}

// nameApart adds its folder to the name of a policy that ran twice at one load.
func (c *Comparison) nameApart() {
	type key struct{ load, policy string }
	runs := map[key]int{}
	for _, r := range c.Rows {
		runs[key{r.Load, r.Policy}]++
	}
	for _, r := range c.Rows {
		if runs[key{r.Load, r.Policy}] > 1 {
			r.Policy += " (" + r.Folder + ")"
		}
	}
	slices.SortStableFunc(c.Rows, func(a, b *Row) int { return cmp.Compare(a.Policy, b.Policy) })
}

// ofSuccesses returns the ranking's figure over the successful requests.
func (by Ranking) ofSuccesses(r *Row) *float64 {
	switch by {
	case ByTTFT:
		return r.TTFTP90
	case ByTPOT:
		return r.TPOTP90
	case ByHitRatio:
		return r.HitRatio
	default:
		return r.E2EP90
	}
}

// compare puts the better row first.
func (by Ranking) compare(a, b *Row) int {
	tier := func(r *Row) int {
		switch {
		case r.Ranked == nil:
			return 2
		case r.Unreliable:
			return 1
		default:
			return 0
		}
	}
	switch {
	case tier(a) != tier(b) || a.Ranked == nil:
		return tier(a) - tier(b)
	case by == ByHitRatio:
		return cmp.Compare(*b.Ranked, *a.Ranked)
	default:
		return cmp.Compare(*a.Ranked, *b.Ranked)
	}
}

// loads returns the rows of each load, best first. Loads are in order of folder.
func (c *Comparison) loads() (loads [][]*Row) {
	index := map[string]int{}
	for _, r := range slices.SortedFunc(slices.Values(c.Rows), func(a, b *Row) int { return cmp.Compare(a.Folder, b.Folder) }) {
		if _, seen := index[r.Load]; !seen {
			index[r.Load], loads = len(loads), append(loads, nil)
		}
		loads[index[r.Load]] = append(loads[index[r.Load]], r)
	}
	for _, rows := range loads {
		slices.SortStableFunc(rows, c.RankBy.compare)
	}
	return loads
}

// rank gives equal rows one rank.
func (c *Comparison) rank() {
	for _, rows := range c.loads() {
		for i, r := range rows {
			if i > 0 && c.RankBy.compare(rows[i-1], r) == 0 {
				r.Rank = rows[i-1].Rank
			} else if r.Ranked != nil {
				r.Rank = new(i + 1)
			}
		}
	}
}
