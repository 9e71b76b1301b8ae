package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gpubooster/internal/cli"
	"gpubooster/internal/report"
	"gpubooster/loadtest/recipes"
)

// usualDatabase is where a TensorRT-LLM checkout has its database.
const usualDatabase = "examples/configs/database/lookup.yaml"

type recipesCommand struct {
	Database  string          `arg:"" help:"A lookup.yaml, or the TensorRT-LLM checkout that holds one."`
	RepoRoot  string          `placeholder:"DIR" help:"Where each config_path starts. Default: the checkout around the database, or else the current folder."`
	OutDir    string          `default:"perf-tests" placeholder:"DIR" help:"Folder for the generated files."`
	TestsOnly bool            `help:"Write only the list of tests, for which no recipe's config file is needed."`
	Model     []recipes.Model `name:"add-model" sep:"none" placeholder:"ID=NAME" help:"Add a model, with its model_name in the tests. Repeatable."`
	GPU       []recipes.GPU   `name:"add-gpu" sep:"none" placeholder:"NAME=WILDCARD:CPU" help:"Add a GPU type, as in 'GB300=*gb300*:aarch64'. Repeatable."`
	Format    report.Format   `default:"text" enum:"text,json,markdown" help:"Format of the summary on standard output: ${enum}."`
}

func (c *recipesCommand) Run(streams cli.Streams) error {
	path := c.Database
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, usualDatabase)
	}
	database, err := os.Open(path)
	if err != nil {
		return err
	}
	defer database.Close()
	all, err := recipes.Read(database)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	summary := recipes.Summary{Recipes: len(all), Keys: recipes.Select(all)}
	outputs, err := c.generate(summary.Keys, cmp.Or(c.RepoRoot, checkoutAround(path)))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if summary.Files, err = recipes.Save(c.OutDir, outputs); err != nil {
		return err
	}
	return report.Write(streams.Out, c.Format, summary)
}

// generate makes every file before any is written. The list comes last, so that
// it never names a test whose config is not there yet.
func (c *recipesCommand) generate(keys []recipes.Key, repository string) ([]recipes.File, error) {
	tables := recipes.Tables{Models: c.Model, GPUs: c.GPU}
	list, err := recipes.TestList(keys, tables)
	if err != nil || c.TestsOnly {
		return []recipes.File{list}, err
	}
	root, err := os.OpenRoot(repository)
	if err != nil {
		return nil, fmt.Errorf("--repo-root: %w", err)
	}
	defer root.Close()
	configs, err := recipes.Configs(keys, tables, root)
	return append(configs, list), err
}

// checkoutAround returns the checkout in which database has its usual place, or ".".
func checkoutAround(database string) string {
	if path, err := filepath.Abs(database); err == nil && strings.HasSuffix(filepath.ToSlash(path), "/"+usualDatabase) {
		return strings.TrimSuffix(path, filepath.FromSlash(usualDatabase))
	}
	return "."
}
