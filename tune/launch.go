package tune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"gpubooster/internal/cli"
	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/launcher"
	"gpubooster/launcher/supervise/proctree"
)

// launcherPoll is the pause between looks at a launcher.
const launcherPoll = 100 * time.Millisecond

// launcher returns the launcher of a trial. It restarts nothing, and leaves it to the trial to verify a second tier.
func (c *Command) launcher(changes []engine.Change) *launcher.RunCommand {
	run := &launcher.RunCommand{
		Config: c.Config, Flags: c.Launch, EngineURL: c.EngineURL, HealthPath: "/health", ListenAddress: "127.0.0.1:0",
		Command:        withChanges(c.Command, changes),
		StateDir:       c.StateDir,
		StartupTimeout: c.StartupTimeout, StallTimeout: 5 * time.Minute, StopTimeout: 30 * time.Second,
		StableAfter: time.Hour, RestartDelay: time.Second, ReleaseTimeout: time.Minute,
	}
	run.Replicas, run.DrainTimeout = 1, new(config.Duration(0))
	return run
}

// runLauncher is the process that a trial starts. It holds a second claim, by which
// a later search tells it from the launcher of a server that is somebody else's.
func (c *Command) runLauncher(ctx context.Context, streams cli.Streams, log *slog.Logger) error {
	var changes []engine.Change
	if err := json.Unmarshal([]byte(c.TrialChanges), &changes); err != nil {
		return err
	}
	run := c.launcher(changes)
	plans, err := run.Outline()
	if err != nil {
		return err
	}
	mark, err := run.Claim(ctx, "trial-"+launcher.ClaimName(plans), log)
	if err != nil {
		return err
	}
	defer mark.Close()
	mark.Publish(proctree.Notice{})
	return run.Run(ctx, streams)
}

// A launch is the process of a trial's launcher.
type launch struct {
	*host
	process *os.Process
	logPath string
	// ended is closed when the process has ended.
	ended chan struct{}
}

// launch starts a launcher, which stops with this process even after kill -9.
func (h *host) launch(ctx context.Context, name string, changes []engine.Change) (*launch, error) {
	if err := h.awaitEarlierTrial(ctx); err != nil {
		return nil, err
	}
	asJSON, err := json.Marshal(changes)
	if err != nil {
		return nil, err
	}
	cmd, err := proctree.Self(os.Args[1:]...)
	if err != nil {
		return nil, err
	}
	l := &launch{host: h, logPath: filepath.Join(h.folder.path, name+".log"), ended: make(chan struct{})}
	logFile, err := os.Create(l.logPath)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "BOOSTER_TRIAL_CHANGES="+string(asJSON)), logFile, logFile
	proctree.StopWithParent(cmd)
	started := make(chan error)
	go func() {
		defer close(l.ended)
		runtime.LockOSThread() // The kernel's signal comes when this thread ends.
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // The log says why it ended.
		}
	}()
	err = <-started
	l.process = cmd.Process
	return l, err
}

// awaitEarlierTrial waits while the launcher of a killed search stops its server.
func (h *host) awaitEarlierTrial(ctx context.Context) error {
	for {
		if _, isThere, err := h.command.launcher(nil).FindOwner(ctx, "trial-"+h.claim()); err != nil || !isThere {
			return err
		}
		time.Sleep(launcherPoll)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// awaitReady asks the launcher, and not the port, at which somebody else's server may answer.
func (l *launch) awaitReady(ctx context.Context) error {
	for {
		owner, found, _ := l.command.launcher(nil).FindOwner(ctx, l.claim())
		if found && owner.PID == l.process.Pid && launcher.IsReady(ctx, owner.URL) {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.ended:
			return l.failure()
		case <-time.After(launcherPoll):
		}
	}
}

// failure returns the launcher's last words.
func (l *launch) failure() error {
	text, _ := os.ReadFile(l.logPath) // Without it there is still a failure to report.
	reason := "the server ended"
	if i := strings.LastIndex(string(text), "booster: "); i >= 0 {
		reason = strings.Join(strings.Fields(string(text[i+len("booster: "):])), " ")
	}
	reason = strings.NewReplacer("; giving up after 0 restarts (--max-restarts)", ".", "; --force starts it all the same", "").Replace(reason)
	return &StartError{fmt.Sprintf("%s (see %s)", reason, l.logPath)}
}

// Stop ends the launcher, and with it the server.
func (l *launch) Stop() error {
	if err := l.process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-l.ended
	return l.command.launcher(nil).EndLeftovers(context.Background(), l.start.Engine.URL, l.log)
}
