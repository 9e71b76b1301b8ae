package exporter_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpubooster/exporter"
	"gpubooster/internal/catalog"
	"gpubooster/internal/files"
)

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestReferenceIsCurrent . -update

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../docs/metrics.md"
	if *update {
		if err := files.Replace(path, exporter.WriteReference); err != nil {
			t.Fatal(err)
		}
	}
	var want strings.Builder
	if err := exporter.WriteReference(&want); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if diff := cmp.Diff(want.String(), string(got)); err != nil || diff != "" {
		t.Errorf("%s is out of date; run make generate (%v)\n%s", path, err, diff)
	}
}

func TestCatalogNamesOnlyMetricsThatExist(t *testing.T) {
	served := map[string]bool{}
	for _, group := range exporter.Metrics() {
		for _, d := range group.Metrics {
			served[d.Name] = true
		}
	}
	for _, m := range catalog.Metrics(slices.Concat(catalog.EngineSignals, catalog.GPUSignals[:], catalog.GPUDetails)...) {
		if m.Term.Dialect == catalog.Exporter && !served[m.Name] {
			t.Errorf("the catalog reads %s, which the exporter does not serve", m.Name)
		}
	}
}
