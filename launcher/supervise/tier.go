package supervise

import (
	"context"
	"fmt"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/openai"
	"gpubooster/launcher/verify"
)

// A Tier is a second cache tier, which must not change the model's answers.
type Tier interface {
	// Remembered returns the result of an earlier check of the same model, settings and versions.
	Remembered() (result verify.Result, found bool)
	// Verify checks the running server, and tells served of each reply.
	Verify(ctx context.Context, served func(openai.Usage)) verify.Result
	// Without returns the server with no second tier, or says why there is none.
	Without() (Service, error)
}

const verifyingPhase = "verifying the second cache tier"

// recallTier acts on what an earlier launcher found.
func (s *Supervisor) recallTier() error {
	if s.opts.Tier == nil {
		return nil
	}
	result, found := s.opts.Tier.Remembered()
	if !found {
		return nil
	}
	if s.noteVerdict(result); result.Verdict == catalog.CacheCorrupt {
		return s.dropTier()
	}
	return nil
}

// verifyTier returns a failure if the tier is corrupt, or if a process ends meanwhile.
func (a *attempt) verifyTier(ctx context.Context, deadline <-chan time.Time) *failure {
	if a.opts.Tier == nil || a.tierSettled {
		return nil
	}
	var result verify.Result
	check := func(ctx context.Context) error {
		if result.Verdict == "" {
			result = a.opts.Tier.Verify(ctx, func(u openai.Usage) { a.countProbe(catalog.ProbeOK, u) })
		}
		// A tier that does not fit the engine can kill it at the first request, some time before its process ends.
		return within(ctx, healthTimeout, a.opts.Server.Healthy)
	}
	if f := a.await(ctx, check, deadline, func() string { return verifyingPhase }); f != nil || ctx.Err() != nil {
		return f
	}
	if a.noteVerdict(result); result.Verdict == catalog.CacheCorrupt {
		return &failure{cause: catalog.CauseCorruptCache, what: "the second cache tier is corrupt", grace: a.opts.StopTimeout}
	}
	return nil
}

func (s *Supervisor) noteVerdict(result verify.Result) {
	// A check that was cut off, as by a crash, is made again at the next start.
	s.tierSettled = !result.Interrupted
	s.setVerdict(result.Verdict)
	switch result.Verdict {
	case catalog.CacheSound:
		s.log.Info("The second cache tier leaves the model's answers unchanged", "evidence", result.Reason)
	case catalog.CacheCorrupt:
		s.log.Error("The second cache tier changes the model's answers, so the model will be served without it", "evidence", result.Reason)
	default:
		s.log.Warn("The second cache tier could not be verified", "reason", result.Reason)
	}
}

// dropTier makes every later start one without the second tier.
func (s *Supervisor) dropTier() (err error) {
	if s.opts.Server, err = s.opts.Tier.Without(); err != nil {
		return fmt.Errorf("the second cache tier changes the model's answers, and cannot be left out: %w", err)
	}
	s.opts.Cache = nil
	return nil
}
