package rules_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/internal/config"
	"gpubooster/internal/files"
	"gpubooster/internal/query"
	"gpubooster/rules"
)

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestDefaultFileIsCurrent . -update

func TestDefaultFileIsCurrent(t *testing.T) {
	const path = "../deploy/prometheus_rules.yml"
	set, err := rules.Generate(config.Default(), query.Writer{Inventory: query.Expected()})
	if err != nil {
		t.Fatal(err)
	}
	if *update {
		if err := files.Replace(path, set.Write); err != nil {
			t.Fatal(err)
		}
	}
	var want strings.Builder
	if err := set.Write(&want); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want.String(), string(got)); err != nil || diff != "" {
		t.Errorf("%s is out of date; run make generate (%v)\n%s", path, err, diff)
	}
}
