package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpubooster/loadtest/policies"
)

func TestPoliciesOfOurOwnRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	args := fmt.Sprintf("--url %s,%s,%s --out-dir %s --requests 12 --turns 3 --output-tokens 4 ", serve(t, simulator(t)), serve(t, simulator(t)), serve(t, simulator(t)), dir)
	sticky := mustLoad(t, args+"--concurrency 1,2 --routing sticky")[0]
	mustLoad(t, args+"--concurrency 1 --routing round-robin")

	c, err := analyzeInto[policies.Comparison](t, "policies", dir, "--rank-by=hit-ratio")
	if err != nil || len(c.Rows) != 3 {
		t.Fatal(c, err)
	}
	turns, kept, otherLoad := c.Rows[0], c.Rows[1], c.Rows[2]
	if turns.Policy != "round-robin" || *turns.Rank != 2 || *turns.HitRatio != 0 || turns.ReuseIntra != nil {
		t.Errorf("%+v", turns)
	}
	if kept.Policy != "sticky" || *kept.Rank != 1 || *kept.HitRatio < 0.4 || *kept.ReuseIntra < 0.95 || *kept.ReuseCross != 0 {
		t.Errorf("%+v", kept)
	}
	if *kept.HitRatio != sticky.Server.CacheHitRatio.Value || *otherLoad.Rank != 1 {
		t.Errorf("hit ratio %g, and the servers' %v; rank %d at another load", *kept.HitRatio, sticky.Server.CacheHitRatio, *otherLoad.Rank)
	}
	for _, r := range c.Rows {
		if r.OK != 12 || r.Skipped != 0 || r.Hotspot == nil || !r.Simulated || !r.InterferenceEstimated {
			t.Errorf("%+v", r)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "b3_policy_comparison.json")); err != nil {
		t.Error(err)
	}
	if again, err := analyzeInto[policies.Comparison](t, "policies", dir); err != nil || len(again.Rows) != 3 || len(again.SkippedFolders) > 0 {
		t.Errorf("after its own files: %+v, %v", again, err)
	}
}
