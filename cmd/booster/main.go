// Booster runs the whole GPU Booster stack in one command.
package main

import (
	"os"

	"gpubooster/internal/cli"
	"gpubooster/stack"
	"gpubooster/tune"
)

type grammar struct {
	cli.Globals

	Demo demoCommand     `cmd:"" help:"Report on a simulated day. It needs no GPU and no server."`
	Up   stack.UpCommand `cmd:"" help:"Start a model, or attach to running ones, with an exporter, a Prometheus, alerts and a report page."`
	Tune tune.Command    `cmd:"" help:"Find the settings under which a server takes the most of a workload, and prove the gain."`
	Sim  simCommand      `cmd:"" help:"Serve a simulated vLLM engine."`
}

const description = `Run the GPU Booster stack beside a model server, or try it on a simulated one.

  booster demo
  booster up --engine-url http://localhost:8000
  booster up --model Qwen/Qwen3-8B --benchmark
  booster tune --model Qwen/Qwen3-32B --trace traffic.jsonl

The other commands are booster-analyze for reports, forecasts, alert rules and dashboards,
booster-loadtest for load tests, booster-launch for starting vLLM, and booster-exporter for GPU metrics.

Exit status: 0 done or stopped, 1 no settings met the objectives, 2 the job could not be done.`

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster", description, &grammar{}) }
