package supervise

import (
	"errors"
	"time"
)

// A Policy holds the limits of supervision, as command-line flags.
type Policy struct {
	StartupTimeout time.Duration `default:"1h" help:"How long a start may take, download included."`
	StallTimeout   time.Duration `default:"5m" help:"Probe after this long without a token, and wait this long for each probe. Two failed probes restart the engine."`
	MaxRestarts    int           `default:"5" help:"Give up after this many restarts in a row; -1 never does."`
	StableAfter    time.Duration `default:"10m" help:"Time of healthy serving that ends a row of restarts."`
	RestartDelay   time.Duration `default:"2s" help:"Pause before the first restart of a row. It doubles, up to a minute."`
	ReleaseTimeout time.Duration `default:"2m" help:"How long a restart waits for the port and the GPUs' memory."`
	StopTimeout    time.Duration `default:"30s" help:"Time between SIGTERM and SIGKILL."`
	// DrainTimeout is how long a stop waits for requests. Its flag is the plan's.
	DrainTimeout time.Duration `kong:"-"`
}

// Check returns an error that names a flag with an impossible value.
func (p Policy) Check() error {
	switch {
	case p.StallTimeout < 10*time.Millisecond:
		return errors.New("--stall-timeout must be at least 10ms")
	case min(p.StartupTimeout, p.StableAfter, p.RestartDelay, p.ReleaseTimeout) <= 0:
		return errors.New("--startup-timeout, --stable-after, --restart-delay and --release-timeout must be positive")
	case p.StopTimeout < 0:
		return errors.New("--stop-timeout must not be negative")
	case p.MaxRestarts < -1:
		return errors.New("--max-restarts must be a count, or -1 for no limit")
	}
	return nil
}

// pollInterval is the pause between readings of a serving engine's metrics.
func (p Policy) pollInterval() time.Duration { return min(p.StallTimeout/10, 5*time.Second) }
