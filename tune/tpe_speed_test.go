//go:build bench

package tune

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpubooster/internal/engine"
	"gpubooster/internal/peertest"
)

// medianStartsOfTPE returns how many starts Optuna's TPE takes to find a rate. It has our knobs and
// is told each true rate. Like our search, it spends one start on the starting point, from which a gain is taken.
func medianStartsOfTPE(t *testing.T, b VirtualBench, wanted float64) int {
	const seeds, mostStarts = 7, 60
	space, knobs := optionsOf(b).Space, map[string][]string{}
	for _, k := range slices.Concat(space.scheduling(b.Traffic), space.resources(Description{Server: b.Server, Hardware: b.Hardware}, b.Traffic)) {
		for _, c := range k {
			knobs[c.Setting] = append(knobs[c.Setting], c.Proposed)
		}
	}
	asJSON, _ := json.Marshal(knobs)
	rates := map[string]float64{"": trueRate(t, b, nil)}
	var starts []int
	for seed := range seeds {
		tpe := exec.Command(peertest.Program(t, "optuna/bin/python"), "testdata/tpe.py", strconv.Itoa(seed), string(asJSON))
		told, _ := tpe.StdinPipe()
		asks, _ := tpe.StdoutPipe()
		if err := tpe.Start(); err != nil {
			t.Fatal(err)
		}
		n := 1
		for lines, flags := bufio.NewScanner(asks), ""; rates[flags] < wanted && n < mostStarts && lines.Scan(); n++ {
			flags = lines.Text()
			if _, isKnown := rates[flags]; !isKnown {
				changes, _ := engine.ParseChanges(strings.Fields(flags))
				rates[flags] = trueRate(t, b, changes)
			}
			fmt.Fprintln(told, rates[flags])
		}
		if err := told.Close(); err != nil || tpe.Wait() != nil {
			t.Fatal("Optuna failed")
		}
		starts = append(starts, n)
	}
	slices.Sort(starts)
	return starts[seeds/2]
}
