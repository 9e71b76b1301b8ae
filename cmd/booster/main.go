// Booster runs the whole GPU Booster stack in one command.
package main

import (
	"os"

	"gpubooster/internal/cli"
)

type grammar struct {
	cli.Globals
}

func main() { os.Exit(run()) }

func run() int {
	return cli.Main("booster", "Run the GPU Booster stack beside a model server, or try it on a simulated one.", &grammar{})
}
