package analyzer_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/figure"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
	"gpubooster/internal/timespan"
)

var brokenNumber = regexp.MustCompile(`NaN|Inf\b|%!`)

// diagnosis plays a trial and analyzes all of it.
func (tr *trial) diagnosis(t *testing.T) *analyzer.Result {
	t.Helper()
	tr.config.Prometheus.URL = embeddedtest.Serve(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), tr.Scenario, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	a, err := analyzer.New(tr.config)
	if err != nil {
		t.Fatal(err)
	}
	start := model.Time(tr.Start.UnixMilli())
	r, err := a.Analyze(t.Context(), timespan.Span{From: start, To: start.Add(tr.Duration)})
	if err != nil {
		t.Fatal(err)
	}
	if text, err := json.Marshal(r.Findings); err != nil || brokenNumber.Match(text) {
		t.Errorf("%v: %s", err, text)
	}
	return r
}

func describeFindings(findings []diagnose.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		if f.Kind != diagnose.Good {
			fmt.Fprintf(&text, "\n%s %s %.2f: %s %v", f.Kind, f.ID, f.Harm, f.Evidence, f.Change)
		}
	}
	return text.String()
}

// apply makes a proposed change to every replica.
func (tr *trial) apply(t *testing.T, c diagnose.Change) {
	t.Helper()
	number, _ := strconv.ParseFloat(c.Proposed, 64)
	for c.Setting == "replicas" && len(tr.Replicas) < int(number) {
		tr.Replicas = append(tr.Replicas, sim.Replica{Host: fmt.Sprint("sim-", len(tr.Replicas)), Config: tr.engine})
	}
	for i := range tr.Replicas {
		switch e := &tr.Replicas[i].Config; c.Setting {
		case "replicas":
		case "--gpu-memory-utilization":
			e.GPUMemoryUtilization = number
		case "--max-num-seqs":
			e.MaxNumSeqs = int(number)
		case "--max-num-batched-tokens":
			e.MaxNumBatchedTokens = int(number)
		case "--long-prefill-token-threshold":
			e.LongPrefillTokenThreshold = int(number)
		case "--kv-cache-dtype":
			e.KVCacheDType = sim.KVCacheDType(c.Proposed)
		case "--tensor-parallel-size":
			if c.Proposed == "twice the current value" {
				number = 2 * float64(e.TensorParallelSize)
			}
			e.TensorParallelSize = int(number)
		case "--enforce-eager":
			e.EnforceEager = c.Proposed == "on"
		case "--enable-prefix-caching":
			e.EnablePrefixCaching = c.Proposed == "on"
		case "--speculative-config":
			var proposed struct {
				Tokens int `json:"num_speculative_tokens"`
			}
			if err := json.Unmarshal([]byte(c.Proposed), &proposed); err != nil && c.Proposed != "off" {
				t.Fatal(err)
			}
			e.Speculation = sim.Speculation{Tokens: proposed.Tokens, Acceptance: 0.5}
		case "--kv-offloading-size":
			e.KVOffloadingSize = number
		case "PYTHONHASHSEED":
			e.LMCache.HashMismatch = false
		case "max_local_cpu_size":
			e.LMCache.MaxLocalCPUSize = number
		case "chunk_size":
			e.LMCache.ChunkSize = int(number)
		default:
			t.Fatalf("the simulator has no %s", c.Setting)
		}
	}
}

// badness returns the true value of a figure, signed so that less is better.
func (tr *trial) badness(t *testing.T, f figure.Figure) float64 {
	t.Helper()
	truth, err := sim.Play(t.Context(), tr.Scenario, func(sim.Scrape) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	samples := map[*catalog.Signal]sim.Distribution{catalog.TTFT: truth.TTFT, catalog.ITL: truth.ITL}[f.Signal]
	switch {
	case f == figure.CacheHitRatio:
		hits, _ := truth.HitRatio()
		return -hits
	case f == figure.LMCacheHitRatio: // The truth has only what LMCache supplied.
		return -tr.diagnosis(t).Figures[f.Name].Value
	case f.Signal == catalog.TPOT:
		gap, _ := truth.ITL.Mean()
		return gap.Seconds() * float64(truth.ITL.Count()) / float64(truth.OutputTokens-truth.TTFT.Count())
	case f.Stat == figure.StatMean:
		mean, _ := samples.Mean()
		return mean.Seconds()
	default:
		value, _ := samples.Quantile(f.Quantile)
		return value.Seconds()
	}
}

// try plants a cause and reports whether it ranks first. Wherever it is found,
// its proposal must improve the failing figure by 5% or more.
func (c cause) try(t *testing.T, seed uint64) (first, applied bool) {
	t.Helper()
	tr := newTrial(seed, c.plant)
	findings := tr.diagnosis(t).Findings
	i := slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.ID == c.id && f.Kind == diagnose.Fault })
	if i != 0 {
		t.Logf("%s is not first:%s", c.id, describeFindings(findings))
	}
	if i < 0 || c.failing == (figure.Figure{}) {
		return i == 0, false
	}
	change := findings[i].Change
	if change == nil {
		t.Fatalf("no change is proposed:%s", describeFindings(findings))
	}
	before := tr.badness(t, c.failing)
	tr.apply(t, *change)
	if after := tr.badness(t, c.failing); after >= min(0.95*before, 1.05*before) {
		t.Errorf("%+v took %s from %g to %g:%s", *change, c.failing.Name, before, after, describeFindings(findings))
	}
	return i == 0, true
}

// tryHealthy checks that a trial which meets its service objectives has no fault.
func tryHealthy(t *testing.T, seed uint64, vary func(*trial)) {
	t.Helper()
	r := newTrial(seed, vary).diagnosis(t)
	for _, o := range r.Objectives {
		if o.Figure.IsService() && o.Verdict == slo.Missed {
			t.Errorf("the trial is not healthy: it misses %s", o.Name())
		}
	}
	if slices.ContainsFunc(r.Findings, func(f diagnose.Finding) bool { return f.Kind == diagnose.Fault }) {
		t.Errorf("healthy servers have a fault:%s", describeFindings(r.Findings))
	}
}

func TestDiagnosisFindsEachCause(t *testing.T) {
	for i, c := range causes {
		t.Run(c.id, func(t *testing.T) {
			t.Parallel()
			if first, _ := c.try(t, uint64(i)); !first {
				t.Fail()
			}
		})
	}
}

func TestDiagnosisSparesHealthyServers(t *testing.T) {
	for i, vary := range healthy {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			t.Parallel()
			tryHealthy(t, uint64(i), vary)
		})
	}
}

func TestDiagnosisCuresSeveralFaultsInThreeRounds(t *testing.T) {
	t.Parallel()
	for seed, rate := range []float64{5, 6} {
		tr := newTrial(uint64(seed), func(t *trial) {
			t.replicas, t.engine.TensorParallelSize, t.Duration = 1, 1, 10*time.Minute
			t.engine.MaxNumSeqs, t.engine.GPUMemoryUtilization, t.engine.EnablePrefixCaching, t.engine.MaxModelLen = 4, 0.5, false, 16384
			t.Workload = sim.Workload{Prompt: sim.Lengths{Median: 410}, Output: sim.Lengths{Median: 128}, SharedShare: 1, Prefixes: 4, PrefixTokens: 1638}
			t.Load = sim.ConstantLoad(rate)
			t.limit(ttft95, slo.AtMost, 0.5)
		})
		var ttft, itl float64
		for round := range 3 {
			for _, f := range tr.diagnosis(t).Findings {
				if f.Change != nil {
					t.Logf("%v requests/s, round %d: %s %+v", rate, round+1, f.ID, *f.Change)
					tr.apply(t, *f.Change)
				}
			}
			ttft, itl = tr.badness(t, ttft95), tr.badness(t, itl95)
			t.Logf("then TTFT p95 is %.3f s and ITL p95 %.4f s", ttft, itl)
		}
		if ttft > 0.5 || itl > 0.05 || len(tr.Replicas) > 1 {
			t.Errorf("at %v requests/s, %d replicas have a TTFT p95 of %v s and an ITL p95 of %v s", rate, len(tr.Replicas), ttft, itl)
		}
	}
}
