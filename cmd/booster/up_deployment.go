package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"gpubooster/exporter"
	"gpubooster/internal/listen"
	"gpubooster/launcher"
	"gpubooster/launcher/plan"
)

const (
	launcherRole = "launcher"
	// launcherPoll is the pause between looks at the launcher.
	launcherPoll = 200 * time.Millisecond
)

// A deployment is a model under a launcher.
type deployment struct {
	*plan.Plan
	supervision launcher.SupervisionFlags
	// url is the launcher's.
	url string
	// child is nil if the launcher was there before, with the pid owner.
	child *child
	owner int
}

func (c *upCommand) launchCommand() *launcher.RunCommand {
	run := &launcher.RunCommand{
		Config: c.Config, Flags: c.Launch, SupervisionFlags: c.Supervision, HealthPath: "/health", ListenAddress: c.LauncherAddress, Command: c.Command,
	}
	if len(c.Exporter.EngineURLs) > 0 {
		run.EngineURL = c.Exporter.EngineURLs[0]
	}
	return run
}

// deployment returns what to launch, or nil if there are only engines to attach to.
func (c *upCommand) deployment(ctx context.Context) (*deployment, error) {
	engines := len(c.Exporter.EngineURLs)
	// A model in the file or the environment may be that of the running engine.
	asked := len(c.Command) > 0 || c.Launch.Profile != "" || c.Launch.Model != os.Getenv("MODEL_NAME")
	if engines > 0 && !asked {
		return nil, nil
	}
	c.Launch.ConfigPath = c.Config
	switch configured, err := c.Launch.Configured(); {
	case err != nil:
		return nil, err
	case !configured && len(c.Command) == 0:
		return nil, errors.New("name a model to start with --model, or give a running server's address, as in --engine-url http://localhost:8000")
	case engines > 1:
		return nil, errors.New("one command serves at one --engine-url")
	}
	outline, err := c.launchCommand().Outline(ctx)
	if err != nil {
		return nil, err
	}
	d := &deployment{Plan: outline, supervision: c.Supervision, url: localURL(c.LauncherAddress)}
	if owner, found, err := launcher.FindOwner(ctx, d.supervision.StateDir, d.Engine.URL); err != nil {
		return nil, err
	} else if found {
		d.url, d.owner = owner.URL, owner.PID
		return d, nil
	}
	// Another model's launcher on that port would pass for ours, and for ready.
	server, err := listen.Open(ctx, c.LauncherAddress, "")
	if err != nil {
		return nil, listen.Blame(err, "--launcher.listen-address")
	}
	return d, server.Close()
}

// describe tells the exporter what the plan knows and the flags do not say.
func (d *deployment) describe(flags *exporter.Flags) {
	flags.EngineURLs = []string{d.Engine.URL}
	if gpus := strings.Join(d.GPUs, ","); len(flags.EngineGPUs) == 0 && gpus != "" && !strings.Contains(gpus, "MIG") && !strings.EqualFold(flags.GPUs, "none") {
		flags.EngineGPUs = []string{gpus}
	}
	if len(flags.LMCacheURLs) == 0 && d.Cache != nil {
		flags.LMCacheURLs = []string{d.Cache.URL}
	}
}

func (d *deployment) start(log *slog.Logger) (err error) {
	if d.owner != 0 {
		log.Info("A launcher already runs this engine, with the settings that it was started with; attaching to it", "pid", d.owner)
		return nil
	}
	d.child, err = startChild(launcherRole)
	return err
}

// watch returns nil when ctx ends, or an error if the launcher ends before the
// model was ever ready. After that, monitoring stays to raise the alarm.
func (d *deployment) watch(ctx context.Context, log *slog.Logger) error {
	served := d.child == nil
	for d.isAlive() {
		served = served || answers(ctx, d.url+"/-/ready")
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(launcherPoll):
		}
	}
	if !served {
		return errors.New("the model did not start")
	}
	log.Error("The launcher has ended; monitoring goes on until you stop it")
	<-ctx.Done()
	return nil
}

func (d *deployment) isAlive() bool {
	if d.child != nil {
		return d.child.isAlive()
	}
	owner, found, _ := launcher.FindOwner(context.Background(), d.supervision.StateDir, d.Engine.URL)
	return found && owner.PID == d.owner
}

// stop has the launcher drain the engine, and waits for it.
func (d *deployment) stop(log *slog.Logger) error {
	if d == nil {
		return nil
	}
	if !d.isAlive() {
		if d.child != nil && d.child.cmd.ProcessState.Exited() {
			return nil // A launcher that exits has ended its engine.
		}
		return d.supervision.EndLeftovers(context.Background(), d.Engine.URL, log)
	}
	log.Info("Stopping the model")
	if d.child != nil {
		return d.child.stop()
	}
	process, err := os.FindProcess(d.owner)
	if err == nil {
		err = process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		return fmt.Errorf("stopping the launcher: %w", err)
	}
	for d.isAlive() {
		time.Sleep(launcherPoll)
	}
	return nil
}

// localURL returns the URL at which this host reaches a listen address.
func localURL(address string) string {
	if strings.HasPrefix(address, ":") {
		return "http://127.0.0.1" + address
	}
	return "http://" + address
}

func answers(ctx context.Context, url string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}
