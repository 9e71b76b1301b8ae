package launcher

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"gpubooster/internal/catalog"
	"gpubooster/internal/files"
	"gpubooster/internal/openai"
	"gpubooster/launcher/preflight"
	"gpubooster/launcher/supervise"
	"gpubooster/launcher/verify"
)

// A tier is a job's second cache tier. It implements supervise.Tier.
type tier struct {
	job *job
	// path is the file that remembers the verdict, or is empty if none can be trusted later.
	path string
	log  *slog.Logger
}

// newTier names the verdict's file after everything that the verdict may depend on.
func newTier(ctx context.Context, j *job, stateDir string, log *slog.Logger) *tier {
	t := &tier{job: j, log: log}
	if !j.Release.HasVersion() {
		return t
	}
	gpus, _ := preflight.GPUs(ctx) // Without nvidia-smi there are none to tell apart.
	var gpuNames []string
	for _, g := range gpus {
		gpuNames = append(gpuNames, g.Name)
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%s\n%q\n%v\n%q", j.Digest(), []string{j.Release.Version, j.Release.LMCacheVersion}, j.Checkpoint.Spec, gpuNames))
	t.path = filepath.Join(stateDir, "verified", fmt.Sprintf("%x.json", digest[:12]))
	return t
}

func (t *tier) Remembered() (result verify.Result, found bool) {
	text, err := os.ReadFile(t.path)
	if err != nil || json.Unmarshal(text, &result) != nil || !isConclusive(result) {
		return result, false
	}
	t.log.Info("This model, these settings and these versions were verified before; remove the file to check again", "file", t.path)
	return result, true
}

func isConclusive(r verify.Result) bool {
	return r.Verdict == catalog.CacheSound || r.Verdict == catalog.CacheCorrupt
}

func (t *tier) Verify(ctx context.Context, served func(openai.Usage)) verify.Result {
	j := t.job
	check, err := verify.Prepare(ctx, verify.Options{
		Server: openai.NewServer(j.engine, j.APIKey, nil, j.tlsConfig()), Page: j.engine, ChunkTokens: j.LMCache.ChunkTokens, Served: served,
	})
	if err != nil {
		return verify.Failed(err)
	}
	t.log.Info("Verifying the second cache tier", "load", check.Load().String())
	result := check.Run(ctx)
	if t.path != "" && isConclusive(result) {
		if err := files.Replace(t.path, func(w io.Writer) error { return json.NewEncoder(w).Encode(result) }); err != nil {
			t.log.Warn("Cannot remember the verdict, so the next launcher will check again", "err", err)
		}
	}
	return result
}

func (t *tier) Without() (supervise.Service, error) {
	plain, err := t.job.settings.WithoutSecondTier().Build(t.job.Release)
	if err != nil {
		return supervise.Service{}, err
	}
	t.job.tierDropped.Store(true)
	service := t.job.server()
	service.Argv, service.Env = plain.Engine.Argv, func() ([]string, error) { return plain.Engine.Env, nil }
	return service, nil
}
