package loadtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/tidwall/gjson"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/loadtest/result"
)

// identify gives a run its identity, its name and all that shaped its load.
func (t *Tester) identify(run *result.Run, l Level) {
	run.ID, run.Invocation = rand.Text(), t.invocation
	run.SetLabel(t.opts.Name)
	run.GoodputLimits, run.Scenario.Content = result.LimitsOf(t.objectives), t.content
	run.Scenario.Plan = result.Plan{Requests: l.Requests, DurationSeconds: l.Duration.Seconds(), Warmup: l.Warmup, TraceSpeed: l.TraceSpeed, RampTo: l.RampTo}
	if l.Rate > 0 && l.Arrivals == Bursty {
		run.Scenario.Plan.BurstSize = l.BurstSize
	}
}

// invocationOf returns the time that all runs of one test share, on every shard.
func invocationOf(opts Options) time.Time {
	if opts.Shard != nil {
		return opts.Shard.StartAt.UTC()
	}
	return cmp.Or(opts.Invocation, time.Now()).UTC()
}

// contentOf describes the requests. Texts, which may be private, are given as digests.
func contentOf(opts Options) (c result.Content, err error) {
	w := opts.Workload
	c = result.Content{
		PromptColumn: w.PromptColumn, ThinkTime: w.ThinkTime.String(),
		SharedPrefix: w.SharedPrefix, ReusedPrompts: opts.ReusePrompts, NaturalEnd: opts.NaturalEnd,
	}
	c.InputLengths, c.OutputLengths = w.VaryingLengths()
	if w.BatchSize > 1 {
		c.BatchSize = w.BatchSize
	}
	if w.SharedPrefix > 0 {
		c.Prefixes = max(w.Prefixes, 1)
	}
	if w.Turns > 1 {
		c.Turns = w.Turns
	}
	if len(opts.ExtraBody) > 0 {
		text, err := json.Marshal(opts.ExtraBody)
		if err != nil {
			return c, err
		}
		sum := sha256.Sum256(text)
		c.ExtraBodyDigest = digest(sum[:])
	}
	if path := cmp.Or(w.PromptFile, w.TraceFile); path != "" {
		c.FileDigest, err = fileDigest(path)
	}
	return c, err
}

func digest(sum []byte) string { return fmt.Sprintf("%x", sum[:6]) }

// fileDigest returns "" for a pipe, which cannot be read twice.
func fileDigest(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return digest(hash.Sum(nil)), err
}

// engineSettings returns what the first server tells of its version and settings. pages may be nil.
func (t *Tester) engineSettings(ctx context.Context, pages []enginepage.Page) map[string]string {
	settings := map[string]string{}
	if len(pages) > 0 {
		for name, value := range pages[0].CacheLabels() {
			if name != "engine" && value != "None" {
				settings[string(name)] = string(value)
			}
		}
	}
	if t.model.MaxLength > 0 {
		settings["max_model_len"] = strconv.Itoa(t.model.MaxLength)
	}
	if t.model.OwnedBy == openai.VLLM {
		ctx, cancel := context.WithTimeout(ctx, pageTimeout)
		defer cancel()
		answer, _ := t.targets[0].Call(ctx, "/version", nil) // A gateway need not pass it on.
		if version := gjson.GetBytes(answer, "version").Str; version != "" {
			settings["version"] = version
		}
	}
	return settings
}
