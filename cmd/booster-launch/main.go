// Booster-launch plans, checks and supervises vLLM.
package main

import (
	"os"

	"gpubooster/internal/cli"
	"gpubooster/launcher"
)

type grammar struct {
	cli.Globals

	Plan   launcher.PlanCommand   `cmd:"" help:"Print the exact command and environment, and check them against the host."`
	Run    launcher.RunCommand    `cmd:"" help:"Start vLLM, or any command after --, and keep it alive."`
	Verify launcher.VerifyCommand `cmd:"" help:"Check that a running server's second cache tier leaves its answers unchanged."`
}

const description = `Start vLLM, with LMCache if you ask for it, and keep it alive.

  booster-launch plan --profile deepseek-r1-8xh200
  booster-launch run --model Qwen/Qwen3-8B
  booster-launch run --engine-url localhost:8080 -- llama-server --metrics -m model.gguf
  booster-launch verify --engine-url localhost:8000

Exit status: 0 done or stopped, 1 a check of plan or verify failed, 2 the job could not be done.`

func main() { os.Exit(run()) }

func run() int { return cli.Main("booster-launch", description, &grammar{}) }
