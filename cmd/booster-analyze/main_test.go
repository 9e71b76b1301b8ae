package main

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"gpubooster/internal/cli/clitest"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/sim"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"booster-analyze": func() { os.Exit(run()) }})
}

var update = flag.Bool("update", false, "write the outputs that the scripts compare")

// TestScripts runs testdata/*.txtar against a healthy simulated hour that ends at $END.
func TestScripts(t *testing.T) {
	hour := sim.HealthyDay(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC))
	hour.Duration = time.Hour
	url := embeddedtest.Serve(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), hour, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("BOOSTER_PROMETHEUS_URL", url)
			env.Setenv("END", "2026-03-01T13:00:00Z")
			return nil
		},
		Cmds: clitest.Commands{"exits": clitest.Exits},
	})
}
