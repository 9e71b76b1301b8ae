package resultfile

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"gpubooster/loadtest/result"
)

func isSummary(o object) bool { return o.has("schema") && o.has("finished") }

func readSummary(o object) *result.Run {
	run, err := result.DecodeSummary([]byte(o.Raw), filepath.Dir(o.file.path))
	if err != nil {
		o.fail(err.Error())
	} else if filepath.Base(o.file.path) != result.SummaryFile {
		run.Path = o.file.path
	}
	return run
}

func isPrinted(o object) bool {
	runs := o.objects("runs")
	return len(runs) > 0 && runs[0].has("tool") && runs[0].has("scenario")
}

// readPrinted reads the output of --format json.
func readPrinted(o object) (runs []*result.Run) {
	for _, item := range o.objects("runs") {
		run := &result.Run{}
		err := json.Unmarshal([]byte(item.Raw), run)
		if err == nil {
			err = run.Check()
		}
		if err != nil {
			item.fail("expected a run: " + err.Error())
		} else if run.Shard != nil {
			item.fail("this is one shard's output, which has no histograms to merge; name the folders of all shards")
		}
		run.Path = o.file.path
		runs = append(runs, run)
	}
	return runs
}

// readRecords sums records that have no summary, which another replayer may have written.
func readRecords(path string) (*result.Run, error) {
	run := newRun(result.Tool, path)
	if err := run.SumRecords(path); err != nil {
		return nil, err
	}
	return fromRecords(run)
}

// fromRecords takes out of a sum the zeros that stand for keys that no record had.
func fromRecords(run *result.Run) (*result.Run, error) {
	if run.Start.IsZero() {
		return nil, fmt.Errorf("%s: line 1: expected a line for each request, but found none", run.Path)
	}
	if run.Requests.Good == 0 {
		run.Goodput = nil
	}
	if run.Requests.OK > 0 && *run.InputTokens == 0 {
		run.InputTokens, run.TotalRate = nil, nil
	}
	if run.Requests.OK > 0 && *run.OutputTokens == 0 {
		run.OutputTokens, run.OutputRate, run.TotalRate = nil, nil, nil
	}
	return complete(run), nil
}
