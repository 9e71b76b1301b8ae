// Booster-loadtest measures a model server under load, and analyzes benchmarks.
package main

import (
	"os"

	"gpubooster/internal/cli"
)

type grammar struct {
	cli.Globals
	Config string `help:"Configuration file with the objectives. Default: booster.yaml, if there is one." placeholder:"FILE" env:"BOOSTER_CONFIG"`

	Run runCommand `cmd:"" help:"Put load on a server and measure what its clients get."`
}

const description = `Load-test an OpenAI-compatible server, and analyze benchmark results.

  booster-loadtest run --url http://localhost:8000
  booster-loadtest run --url http://localhost:8000 --rate 5,10,20 --duration 2m
  booster-loadtest run --url http://localhost:8000 --search

Exit status: 0 done, 1 a check that you asked for failed, 2 the job could not be done.`

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-loadtest", description, &grammar{}) }
