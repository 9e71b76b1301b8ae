//go:build (bench || (vllm && peers)) && linux

package main

import (
	"testing"

	"github.com/prometheus/common/promslog"

	"gpubooster/internal/config"
	"gpubooster/internal/enginepage"
	"gpubooster/loadtest"
)

// loadOptions returns the load tester's defaults for a server.
func loadOptions(t *testing.T, address string) loadtest.Options {
	t.Helper()
	endpoint, err := enginepage.ParseEndpoint(address)
	if err != nil {
		t.Fatal(err)
	}
	opts := loadtest.Defaults()
	opts.Endpoints, opts.Objectives, opts.OutDir, opts.Logger = []enginepage.Endpoint{endpoint}, config.Default().ForLoadTest, t.TempDir(), promslog.NewNopLogger()
	return opts
}
