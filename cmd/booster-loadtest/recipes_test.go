package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/alecthomas/kong"

	"gpubooster/internal/cli"
)

func TestRecipesWritesEverythingOrNothing(t *testing.T) {
	checkout, out := t.TempDir(), t.TempDir()
	if err := os.CopyFS(checkout, fstest.MapFS{
		usualDatabase:    {Data: []byte("- {model: a/b, gpu: GB300, isl: 1, osl: 2, concurrency: 3, num_gpus: 4, config_path: options/a.yaml}")},
		"options/a.yaml": {Data: []byte("backend: pytorch")},
	}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		args         []string
		files, fault string
	}{
		{[]string{checkout, "--repo-root", out}, "", "lookup.yaml: line 1: options/a.yaml: no such file"},
		{[]string{checkout, "--repo-root", out, "--tests-only"}, "llm_config_database.yml ", ""},
		{[]string{filepath.Join(checkout, usualDatabase)}, "config_database_gb300.yaml llm_config_database.yml ", ""},
	} {
		var g grammar
		if _, err := kong.Must(&g, kong.Vars{"version": ""}).Parse(append([]string{"recipes", "--out-dir", out, "--add-model", "a/b=c", "--add-gpu", "GB300=*gb300*:aarch64"}, c.args...)); err != nil {
			t.Fatal(err)
		}
		err := g.Recipes.Run(cli.Streams{Out: io.Discard, Err: io.Discard})
		entries, listing := os.ReadDir(out)
		var names strings.Builder
		for _, e := range entries {
			names.WriteString(e.Name() + " ")
		}
		if err = errors.Join(err, listing); names.String() != c.files || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s wrote %q: %v", c.args, &names, err)
		}
	}
}
