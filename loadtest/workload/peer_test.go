//go:build peers

package workload

import (
	"math"
	"net/http/httputil"
	"net/url"
	"testing"

	"gpubooster/internal/peertest"
)

// The model spells words out in bytes, so a prompt that is not calibrated is seven
// times too long.
func TestPeerLlamaCountsTheAskedLength(t *testing.T) {
	target, err := url.Parse(peertest.LlamaServer(t))
	if err != nil {
		t.Fatal(err)
	}
	s := server{t, httputil.NewSingleHostReverseProxy(target)}
	c := s.calibrate()
	t.Logf("%+v", c)
	for _, o := range []Options{{InputTokens: 350}, {InputTokens: 499, SharedPrefix: 0.5}, {InputTokens: 350, SharedPrefix: 0.8, Turns: 2}} {
		o.OutputTokens = 20
		source := open(t, o).Start(c, 1)
		for range 5 {
			session, _ := source.Next()
			for r, ok := session.Next(""); ok; r, ok = session.Next("") {
				_, got := s.ask(r.Messages, 1)
				t.Logf("asked for %d, counted %d", r.InputTokens, got)
				if math.Abs(float64(got)/float64(r.InputTokens)-1) > 0.01 || c.Estimate(r.Messages) != got {
					t.Errorf("asked for %d tokens, estimated %d, got %d", r.InputTokens, c.Estimate(r.Messages), got)
				}
			}
		}
	}
}
