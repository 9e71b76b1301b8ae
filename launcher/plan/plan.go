// Package plan turns settings into the exact commands that start vLLM and LMCache.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpubooster/internal/engine"
)

// A Plan is what to start, and what follows from it.
type Plan struct {
	Engine Process
	// Cache is LMCache's own server, to start first. It is nil if LMCache is
	// in-process or off.
	Cache *Process
	// Model is the name that clients ask for.
	Model string
	// APIKey is never printed, and no log shows any of Secrets.
	APIKey  string
	Secrets []string
	// Replica is this engine's number among the Replicas on the host, counted from 0.
	Replica, Replicas int
	// GPUs holds the NVML indexes or UUIDs that the engine will use, or nil if
	// they are unknown.
	GPUs []string
	// MetricsDirVariable, unless empty, must name a fresh folder at each start.
	MetricsDirVariable string
	// DrainTimeout is how long running requests may take after a stop.
	DrainTimeout time.Duration

	Release Release
	// Options lists the flags in Engine.Argv as vLLM's help would.
	Options    []string
	Settings   engine.Settings
	Checkpoint Checkpoint
	Chosen     GPUList
	// ExtensibleKV is true if vLLM sizes its KV cache from the memory that is free after
	// warm-up. Its share is then only a cap, and need not be free.
	ExtensibleKV bool
	// AllowsLongContext is true if vLLM is told to accept a context past the model's limit.
	AllowsLongContext bool
	// ConfigChangedBy names a flag that may make the model differ from its config.json, or is empty.
	ConfigChangedBy string
	LMCache         LMCache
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

// Digest is equal for two plans only if they start the same processes with the same settings.
func (p *Plan) Digest() string {
	hash := sha256.New()
	for _, process := range []*Process{&p.Engine, p.Cache} {
		if process != nil {
			fmt.Fprintf(hash, "%q %q %q\n", process.Argv, process.Env, process.URL)
		}
	}
	// A relative path, or a file that the plan names, can stand for something else at another time.
	folder, _ := filepath.Abs(p.Checkpoint.Source)
	if _, err := os.Stat(folder); err == nil && p.Checkpoint.Source != "" {
		fmt.Fprintln(hash, folder)
	}
	fmt.Fprintf(hash, "%q", p.LMCache.Settings)
	return hex.EncodeToString(hash.Sum(nil))
}

func (p *Plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}
