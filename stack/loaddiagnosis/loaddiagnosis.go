// Package loaddiagnosis gives load tests the analyzer's diagnosis. Neither of the two may import the
// other, and booster-loadtest must build without the rest of package stack.
package loaddiagnosis

import (
	"gpubooster/analyzer/diagnose"
	"gpubooster/analyzer/measure"
	"gpubooster/internal/config"
	"gpubooster/internal/enginepage"
	"gpubooster/loadtest"
	"gpubooster/loadtest/result"
)

// With returns a diagnoser that takes the objectives, and the engine's settings, from cfg.
func With(cfg *config.Config) loadtest.Diagnoser {
	return func(rec *enginepage.Recording) []result.Finding {
		m := measure.FromRecording(rec)
		whole := m.Whole(m.Deployments[0])
		findings := []result.Finding{}
		for _, f := range diagnose.Diagnose(diagnose.Case{Window: whole, Whole: whole, Objectives: cfg.ForLoadTest(rec.Model), Config: cfg}) {
			if f.Kind == diagnose.Good {
				continue // The run's own verdicts say what went well.
			}
			findings = append(findings, result.Finding{
				ID: f.ID, Kind: result.FindingKind(f.Kind), Title: f.Title, Replicas: f.Replicas, Evidence: f.Evidence,
				Change: f.Change, Advice: f.Advice, TradeOff: f.TradeOff, Confirm: f.Confirm,
			})
		}
		return findings
	}
}
