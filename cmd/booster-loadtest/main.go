// Booster-loadtest measures a model server under load, and analyzes benchmarks.
package main

import (
	"os"

	"gpubooster/internal/cli"
)

type grammar struct {
	cli.Globals
	Config string `help:"Configuration file with the objectives. Default: booster.yaml, if there is one." placeholder:"FILE" env:"BOOSTER_CONFIG"`

	Run      runCommand      `cmd:"" help:"Put load on a server and measure what its clients get."`
	Report   reportCommand   `cmd:"" help:"Show runs, ours or another tool's, against the objectives."`
	Compare  compareCommand  `cmd:"" help:"Show what differs between two sets of runs, with an interval and a verdict for each figure."`
	Gate     gateCommand     `cmd:"" help:"Fail on a missed objective or a regression, for CI."`
	Forecast forecastCommand `cmd:"" help:"Forecast loads, lengths and settings that were not run, from runs that were."`
	Recipes  recipesCommand  `cmd:"" help:"Turn a TensorRT-LLM recipe database into regression tests."`
	Policies policiesCommand `cmd:"" help:"Compare the routing policies of a sweep."`
	Cache    cacheCommand    `cmd:"" help:"Show the hit ratio that a trace would get at each cache size."`
}

const description = `Load-test an OpenAI-compatible server, and analyze benchmark results.

  booster-loadtest run --url http://localhost:8000
  booster-loadtest run --url http://localhost:8000 --rate 5,10,20 --duration 2m
  booster-loadtest run --url http://localhost:8000 --search
  booster-loadtest compare before/ after/

Exit status: 0 done, 1 a check that you asked for failed, 2 the job could not be done.`

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-loadtest", description, &grammar{}) }
