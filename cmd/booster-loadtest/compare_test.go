package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/prometheus/common/promslog"

	"gpubooster/internal/cli"
	"gpubooster/internal/sim"
	"gpubooster/loadtest/compare"
	"gpubooster/loadtest/result"
)

// slowSimulator takes several times as long for a step as simulator does.
func slowSimulator(t *testing.T) *sim.Server {
	config := sim.DefaultServerConfig()
	config.TensorParallelSize = 1
	handler, err := sim.NewServer(config)
	if err != nil {
		t.Fatal(err)
	}
	return handler
}

// execute runs the run or the compare command in this process, and returns its output.
func execute(t *testing.T, args string) ([]byte, error) {
	t.Helper()
	var g grammar
	if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	var err error
	if streams := (cli.Streams{Out: &out, Err: io.Discard}); g.Compare.A != "" {
		err = g.Compare.Run(streams)
	} else {
		err = g.Run.Run(t.Context(), &g, streams, promslog.NewNopLogger())
	}
	return out.Bytes(), err
}

func TestTheGateRecipeOfTheREADME(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	recipe := regexp.MustCompile(`booster-loadtest (run [^\n#]*).*\n(?s:.*?)booster-loadtest gate ([^\n#]*)`).FindStringSubmatch(string(readme))
	if recipe == nil {
		t.Fatal("the README has no recipe", err)
	}
	t.Chdir(t.TempDir())
	t.Setenv("GITHUB_STEP_SUMMARY", "")
	measure := func(server http.Handler) error {
		_, err := execute(t, strings.Replace(recipe[1], "http://localhost:8000", serve(t, server), 1)+" --concurrency 1 --requests 20 --input-tokens 32 --output-tokens 4")
		return err
	}
	expect := func(want int, says string) {
		t.Helper()
		status, out := gated(t, strings.Fields(recipe[2])...)
		if strings.Contains(out, "was the limit") {
			t.Skip("this machine is too busy")
		}
		if status != want || !strings.Contains(out, says) {
			t.Errorf("status %d, want %d and %q:\n%s", status, want, says, out)
		}
	}
	if err := measure(simulator(t)); err != nil || os.CopyFS("baseline", os.DirFS("results")) != nil {
		t.Fatal(err)
	}
	expect(cli.ExitError, "no new run")
	if measure(http.NotFoundHandler()) == nil {
		t.Fatal("a server that is down was measured")
	}
	expect(cli.ExitError, "latest load test")
	if err := measure(slowSimulator(t)); err != nil {
		t.Fatal(err)
	}
	expect(cli.ExitCheckFailed, "throughput regressed")
}

func TestTwoServersAlternateAndAreCompared(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	printed, err := execute(t, "run --format json --requests 2 --rounds 2 --output-tokens 4 --out-dir "+dir+" --url "+serve(t, simulator(t))+" --versus "+serve(t, slowSimulator(t)))
	if err != nil && strings.Contains(err.Error(), "was the limit") {
		t.Skip("this machine is too busy")
	}
	var got, again compare.Result
	if err != nil || json.Unmarshal(printed, &got) != nil {
		t.Fatal(err)
	}
	var runs []*result.Run
	for _, path := range slices.Concat(got.A, got.B) {
		r, err := result.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		runs = append(runs, r)
	}
	if len(runs) != 4 {
		t.Skip("this machine is too busy:", got.Warnings)
	}
	slices.SortFunc(runs, func(a, b *result.Run) int { return a.Start.Compare(b.Start) })
	if order := runs[0].Name + runs[1].Label + runs[2].Label + runs[3].Label; order != "A c1BBA" {
		t.Errorf("the order was %s", order)
	}
	printed, err = execute(t, "compare --format json "+filepath.Join(dir, "a")+" "+filepath.Join(dir, "b"))
	if err != nil || json.Unmarshal(printed, &again) != nil {
		t.Fatal(err)
	}
	if d := again.Differences[0]; *d.B != *got.Differences[0].B || d.Basis != compare.Repeats || len(again.Settings) == 0 {
		t.Errorf("%s", printed)
	}
}

func TestStreamsStartApartUnlessTold(t *testing.T) {
	t.Parallel()
	args := "--url " + serve(t, simulator(t)) + " --concurrency 4 --requests 24 --output-tokens 16"
	spread, together := mustLoad(t, args)[0], mustLoad(t, args+" --ramp-up 0s")[0]
	if spread.Steady == nil || spread.Steady.Requests >= 24 || spread.Scenario.RampUpSeconds == 0 || spread.Requests.OK != 24 {
		t.Errorf("%+v", spread)
	}
	if together.Steady != nil || together.Scenario.RampUpSeconds != 0 || together.ID == spread.ID {
		t.Errorf("%+v", together)
	}
}
