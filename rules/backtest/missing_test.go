package backtest_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"gpubooster/rules/backtest"
)

func TestSeriesThatAHealthyServerLacksAreNotMissing(t *testing.T) {
	result := run(t, serve(t, every(0, time.Hour, 0, "x")), oneGroup(
		`{record: tapped, expr: booster_tap_requests_total}`,
		`{alert: Unborn, expr: "vllm:request_success_total{finished_reason='error'} / x > 0"}`,
		`{alert: Alternative, expr: "(tapped or x or DCGM_FI_DEV_GPU_UTIL) > 0"}`,
		`{alert: Neither, expr: "tapped or DCGM_FI_DEV_GPU_UTIL"}`,
		`{alert: Typo, expr: "(typo or x) > 0"}`,
	), spanOf(10*time.Minute, 20*time.Minute))
	want := []backtest.Total{
		{Alert: "Unborn"}, {Alert: "Alternative"},
		{Alert: "Neither", Missing: []string{"DCGM_FI_DEV_GPU_UTIL", "booster_tap_requests_total"}}, {Alert: "Typo", Missing: []string{"typo"}},
	}
	if diff := cmp.Diff(want, result.Totals); diff != "" {
		t.Error(diff)
	}
}
