package resultfile_test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpubooster/internal/report"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/resultfile"
)

// Any file is refused by name, or can be written in every format.
func FuzzLoad(f *testing.F) {
	for _, c := range layouts {
		for name, text := range c.folder {
			f.Add(strings.HasSuffix(name, ".jsonl"), text)
		}
	}
	summary, err := os.ReadFile(filepath.Join("..", "result", "testdata", "schema1", result.SummaryFile))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(false, string(summary))
	f.Add(false, `{"runs": [`+string(summary)+`]}`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, isLines bool, text string) {
		path := filepath.Join(dir, "a_gpus_3_ctx_2_gen_1.json")
		if isLines {
			path += "l"
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		runs, err := resultfile.Load(path)
		if err != nil {
			if !strings.Contains(err.Error(), dir) {
				t.Fatalf("no name in: %v", err)
			}
			return
		}
		for _, r := range runs {
			r.Price(2)
		}
		output := result.NewReport(append(runs, runs...), func(string) []slo.Objective { return slo.Defaults() })
		for _, format := range []report.Format{report.FormatJSON, result.FormatCSV, report.FormatHTML} {
			if err := output.Write(io.Discard, format); err != nil {
				t.Fatal(err)
			}
		}
	})
}
