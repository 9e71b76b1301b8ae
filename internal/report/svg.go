package report

import "io"

func drawChart(Chart) (string, error) { return "", nil }

func writeImage(io.Writer, Chart) error { return nil }
