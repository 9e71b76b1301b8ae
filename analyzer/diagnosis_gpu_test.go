package analyzer

import (
	"strings"
	"testing"
)

func TestDiagnosisReadsGPUHealth(t *testing.T) {
	const card = `instance="x",gpu="0",uuid="GPU-a"`
	step := func(at, before, after float64) func(float64) float64 {
		return func(m float64) float64 {
			if m < at {
				return before
			}
			return after
		}
	}
	for name, tc := range map[string]struct {
		lines    []line
		id, want string
	}{
		"a code that appears with its error": {[]line{{`booster_gpu_xid_errors_total{xid="79",` + card + `}`, 7, 20, constant(1)}}, "gpu_xid", "XID 79 on GPU 0"},
		"a new last code":                    {[]line{{`DCGM_FI_DEV_XID_ERRORS{` + card + `}`, -5, 20, step(7, 48, 79)}}, "gpu_xid", "reported XID 79 on GPU 0 on x."},
		"errors from before the range": {[]line{
			{`DCGM_FI_DEV_XID_ERRORS{` + card + `}`, -5, 20, constant(79)},
			{`DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{pod="p",` + card + `}`, -5, 9, constant(2)},
			{`DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{pod="q",` + card + `}`, 11, 20, constant(2)},
			{`DCGM_FI_DEV_GPU_UTIL{instance="y",gpu="0"}`, 10, 20, constant(90)},
			{`DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{instance="y",gpu="0"}`, 10, 20, constant(5)},
		}, "", ""},
		"two exporters of one error": {[]line{
			{`DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{` + card + `}`, -5, 20, step(7, 2, 5)},
			{`booster_gpu_ecc_errors_total{type="uncorrected",` + card + `}`, -5, 20, step(7, 0, 3)},
			{`booster_gpu_ecc_errors_total{type="corrected",` + card + `}`, -5, 20, rising(9, -5)},
		}, "gpu_ecc", "3 uncorrected"},
		"reasons that overlap": {[]line{
			{`booster_gpu_throttled_seconds_total{reason="sw_thermal",` + card + `}`, -5, 20, rising(30, -9)},
			{`booster_gpu_throttled_seconds_total{reason="hw_thermal",` + card + `}`, -5, 20, rising(15, -9)},
		}, "gpu_too_hot", "for up to 10m."},
	} {
		t.Run(name, func(t *testing.T) {
			r := analyzeMinutes(t, serveLines(t, append(tc.lines,
				line{`vllm:generation_tokens_total{model_name="m"}`, -5, 20, rising(100, -5)},
				line{`booster_gpu_utilization_ratio{` + card + `}`, -5, 20, constant(0.9)})...), 20)
			var id, evidence string
			for _, f := range r.Findings {
				if strings.HasPrefix(f.ID, "gpu_") {
					id, evidence = id+f.ID, f.Evidence
				}
			}
			if id != tc.id || !strings.Contains(evidence, tc.want) {
				t.Errorf("got %s: %q; want %s: %q", id, evidence, tc.id, tc.want)
			}
		})
	}
}
