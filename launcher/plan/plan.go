// Package plan turns settings into the exact commands that start vLLM and LMCache.
package plan

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A Plan is what to start, and what follows from it.
type Plan struct {
	Engine Process
	// Cache is LMCache's own server, to start first. It is nil if LMCache is
	// in-process or off.
	Cache *Process
	// Model is the name that clients ask for.
	Model string
	// APIKey is never printed.
	APIKey string
	// GPUs holds the NVML indexes or UUIDs that the engine will use, or nil if
	// they are unknown.
	GPUs []string
	// MetricsDirVariable, unless empty, must name a fresh folder at each start.
	MetricsDirVariable string
	// DrainTimeout is how long running requests may take after a stop.
	DrainTimeout time.Duration

	Release Release
	// Options lists the flags in Engine.Argv as vLLM's help would.
	Options []string
	Shape   Shape
	LMCache LMCache
	// Warnings are about settings that will not do what the user likely meant.
	Warnings []string
}

// String returns the commands for a shell, with secrets masked.
func (p *Plan) String() string {
	const continued = " \\\n  "
	var b strings.Builder
	if p.Cache != nil {
		b.WriteString(strings.Join(p.Cache.lines(), continued) + " &\n\n")
	}
	if p.MetricsDirVariable != "" {
		b.WriteString(p.MetricsDirVariable + `="$(mktemp -d)"` + continued)
	}
	b.WriteString(strings.Join(p.Engine.lines(), continued))
	return b.String()
}

// Write writes the commands and LMCache's settings, with secrets masked.
func (p *Plan) Write(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintln(&b, p)
	if len(p.LMCache.Settings) > 0 {
		fmt.Fprintf(&b, "\n# LMCache, %s:\n", p.LMCache.Mode)
	}
	for _, s := range p.LMCache.Settings {
		fmt.Fprintf(&b, "#   %s: %s (from %s)\n", s.Key, strings.ReplaceAll(s.Value, "\n", " "), s.Source)
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
