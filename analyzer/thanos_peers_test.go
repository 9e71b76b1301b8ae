//go:build peers

package analyzer_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/peertest"
	"gpubooster/internal/sim"
)

// The two servers of a pair scrape at different moments, and Thanos chooses
// between their samples anew for each query. The truth is one of them alone.
func TestPeerThanosMergesAPairOutOfStep(t *testing.T) {
	const interval = 15 * time.Second
	h := newTroubledHistory()
	h.scenario.ScrapeInterval = 3 * time.Second
	scrapedAt := func(t *testing.T, second int) string {
		t.Helper()
		return embeddedtest.Blocks(t, func(to *embedded.History) error {
			_, err := sim.Play(t.Context(), h.scenario, func(s sim.Scrape) error {
				if s.Time.Sub(h.scenario.Start)%interval != time.Duration(second)*time.Second {
					return nil
				}
				return h.record(to, s)
			})
			return err
		})
	}
	// Each range end and restart may move a total by a scrape, and a peak has two ends.
	const totalSlack, extremeSlack = 3 * interval, 0.15
	random := rand.New(rand.NewPCG(1, 2))
	for _, seconds := range [][2]int{{0, 6}, {6, 9}, {9, 12}} {
		t.Run(fmt.Sprint(seconds), func(t *testing.T) {
			first := scrapedAt(t, seconds[0])
			alone, merged := peertest.Prometheus3(t, first), peertest.Thanos(t, first, scrapedAt(t, seconds[1]))
			for range 10 {
				from := h.scenario.Start.Add(time.Duration(random.IntN(60*60)) * time.Second)
				to := from.Add(time.Hour + time.Duration(random.IntN(110*60))*time.Second)
				want, got := analyze(t, alone, from, to).Figures, analyze(t, merged, from, to).Figures
				check := func(name string, slack float64) {
					if want[name].Value == 0 || math.Abs(got[name].Value-want[name].Value) > slack {
						t.Errorf("%s from %v to %v is %g, want %g", name, from, to, got[name].Value, want[name].Value)
					}
				}
				for _, name := range []string{"output_tokens", "prompt_tokens", "requests"} {
					check(name, want[name+"_per_second"].Value*totalSlack.Seconds())
				}
				for _, name := range []string{"peak_output_tokens_per_second", "low_output_tokens_per_second"} {
					check(name, want[name].Value*extremeSlack)
				}
			}
		})
	}
}
