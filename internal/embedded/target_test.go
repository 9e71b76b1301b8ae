package embedded_test

import (
	"strings"
	"testing"

	"gpubooster/internal/embedded"
)

func TestEngineTarget(t *testing.T) {
	for _, tc := range []struct{ raw, page, instance string }{
		{"http://gpu1:8000", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"gpu1:8000/", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"http://gpu1:8000/v1/", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"http://[::1]:8000/metrics", "http://[::1]:8000/metrics", "[::1]:8000"},
		{"http://gpu1:8000/prometheus/metrics", "http://gpu1:8000/prometheus/metrics", "gpu1:8000"},
		{"https://me:secret@gateway/r1/v1", "https://gateway/r1/metrics", "gateway/r1"},
	} {
		got, err := embedded.EngineTarget(tc.raw)
		if err != nil || got.URL.String() != tc.page || got.Instance != tc.instance || got.Job != "engine" {
			t.Errorf("EngineTarget(%q) = %s as %s %s, %v; want %s as engine %s", tc.raw, &got.URL, got.Job, got.Instance, err, tc.page, tc.instance)
		}
	}
}

func TestEngineTargetRefusesWithoutQuoting(t *testing.T) {
	for _, raw := range []string{
		"",
		"ftp://me:secret@gpu1",
		"http://me:secret@gpu1:port",
		"http://me:secret/x@gpu1",
		"http://me:12/secret@gpu1",
		"http://me:12#secret@gpu1",
		"http://gpu1/metrics?token=secret",
	} {
		if _, err := embedded.EngineTarget(raw); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("EngineTarget(%q): got %v, want an error without the secret", raw, err)
		}
	}
}
