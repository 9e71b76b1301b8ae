//go:build peers

package main

import (
	"math"
	"testing"

	"gpubooster/internal/peertest"
)

func TestPeerLlamaServerLosesNoRequest(t *testing.T) {
	url := peertest.LlamaServer(t)
	for _, api := range []string{"chat", "completions"} {
		r := mustLoad(t, "--url "+url+" --concurrency 8 --requests 200 --input-tokens 200 --output-tokens 20 --api "+api)[0]
		if r.Requests.OK != 200 || *r.OutputTokens != 4000 || *r.Server.OutputTokens != 4000 || math.Abs(float64(*r.InputTokens)/200-200) > 6 {
			t.Errorf("%s: %+v with %d tokens in and %d out; the server counted %g. %q", api, r.Requests, *r.InputTokens, *r.OutputTokens, *r.Server.OutputTokens, r.Caveats())
		}
	}
}
