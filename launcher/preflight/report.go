package preflight

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// A Status is the outcome of a check. Only Failed stops a launch.
type Status string

// The outcomes of a check.
const (
	Passed    Status = "ok"
	Warned    Status = "warning"
	Unchecked Status = "unchecked"
	Failed    Status = "failed"
)

// A Check is one finding. Its detail names the cause and, if there is one, the fix.
type Check struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
}

// A Report lists the checks in the order that they ran.
type Report []Check

// Failed reports whether the launch is known to fail.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r, func(c Check) bool { return c.Status == Failed })
}

// Write writes a line for each check.
func (r Report) Write(w io.Writer) error {
	var b strings.Builder
	for _, c := range r {
		status := string(c.Status)
		if c.Status == Failed {
			status = strings.ToUpper(status)
		}
		fmt.Fprintf(&b, "%-9s  %-15s  %s\n", status, c.Name, c.Detail)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// A topic is the name of a check.
type topic string

func (t topic) is(status Status, format string, args ...any) Check {
	return Check{string(t), status, fmt.Sprintf(format, args...)}
}

const (
	mib = 1 << 20
	gib = 1 << 30
)

func size(bytes int64) string {
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/gib), ".0") + " GiB"
}
