package main

import (
	"fmt"
	"text/tabwriter"

	"gpubooster/internal/cli"
	"gpubooster/internal/figure"
)

type figuresCommand struct{}

func (figuresCommand) Run(streams cli.Streams) error {
	w := tabwriter.NewWriter(streams.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "IN BOOSTER.YAML\tIN JSON\tMEANING")
	for _, f := range figure.All() {
		fmt.Fprintf(w, "%s\t%s\t%s\n", f.ShortName(), f.Name, f.Title)
	}
	return w.Flush()
}
