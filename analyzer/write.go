package analyzer

import (
	"io"

	"gpubooster/internal/report"
)

// Write writes r in one format.
func (r *Result) Write(w io.Writer, format report.Format) error { return report.Write(w, format, r) }

// Save writes the report's files into dir and returns their paths.
func (r *Result) Save(dir string) ([]string, error) { return report.Save(dir, "performance_report", r) }
