package launcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/prometheus/common/promslog"

	"gpubooster/internal/cli"
	"gpubooster/internal/listen"
	"gpubooster/launcher/supervise"
	"gpubooster/launcher/supervise/enginelog"
	"gpubooster/launcher/supervise/proctree"
)

// SupervisionFlags are the flags of every command that keeps an engine alive.
type SupervisionFlags struct {
	supervise.Policy
	Force    bool   `help:"Start even if a check fails."`
	StateDir string `placeholder:"DIR" env:"BOOSTER_STATE_DIR" help:"Where launchers note their processes. Default: ~/.local/state/gpu-booster."`
}

// RunCommand starts an engine and keeps it alive. It takes over the signals and
// the children of its process, so it must have one to itself.
type RunCommand struct {
	Config string `placeholder:"FILE" env:"BOOSTER_CONFIG" help:"Configuration file. Default: booster.yaml, if there is one."`
	Flags
	SupervisionFlags

	EngineURL     string   `name:"engine-url" placeholder:"URL" help:"Where COMMAND will serve. Without one, it sets vLLM's host and port."`
	HealthPath    string   `default:"/health" help:"The route that answers 200 once COMMAND has started."`
	ListenAddress string   `name:"web.listen-address" default:"127.0.0.1:9411" help:"Address of the launcher's own metrics, liveness and readiness."`
	WebConfigFile string   `name:"web.config.file" placeholder:"FILE" help:"Prometheus web configuration file that turns on TLS or basic auth."`
	Command       []string `arg:"" optional:"" help:"After --, a command to run in place of the plan, or further flags of vllm serve."`
}

// Run returns nil after a stop that was asked for.
func (c *RunCommand) Run(ctx context.Context, streams cli.Streams) error {
	if err := c.Check(); err != nil {
		return err
	}
	cli.LimitProcessors(1)
	hurry := takeSignals()
	stdout, stderr := enginelog.NewOutlet(streams.Out), enginelog.NewOutlet(streams.Err)
	defer stdout.Close()
	defer stderr.Close()
	err := c.run(ctx, hurry, stdout, stderr)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (c *RunCommand) run(ctx, hurry context.Context, stdout, stderr io.Writer) error {
	log := promslog.New(&promslog.Config{Writer: stderr})
	j, err := c.job(ctx, log)
	if err != nil {
		return err
	}
	dir, err := stateDir(c.StateDir)
	if err != nil {
		return err
	}
	claim, err := proctree.Acquire(ctx, dir, claimName(j.engine), log)
	if err != nil {
		return err
	}
	defer claim.Close()
	server, err := listen.Open(ctx, c.ListenAddress, c.WebConfigFile)
	if err != nil {
		return err
	}
	defer server.Close()
	claim.Publish(server.URL())

	defer j.close()
	opts := j.options()
	opts.Policy, opts.Processes, opts.Stdout, opts.Stderr, opts.Logger = c.Policy, claim, stdout, stderr, log
	opts.DrainTimeout = j.DrainTimeout
	supervisor := supervise.New(opts)
	// A failure of this server is no reason to stop the model.
	server.Serve(supervisor.Handler(), log)
	log.Info("Supervising", "engine", j.engine.Name, "metrics", server.URL()+"/metrics")

	if ended, err := claim.EndLeftovers(hurry, c.StopTimeout); err != nil {
		return err
	} else if ended > 0 {
		log.Warn("Ended what a killed launcher had left", "processes", ended)
		j.awaitSettledMemory(ctx)
	}
	if err := c.check(ctx, j, stderr, log); err != nil {
		return err
	}
	j.noteFreeMemory(ctx)
	return supervisor.Run(ctx, hurry)
}

func (c *RunCommand) check(ctx context.Context, j *job, stderr io.Writer, log *slog.Logger) error {
	err := j.check(ctx, stderr)
	switch {
	case ctx.Err() != nil, err == nil:
		return ctx.Err()
	case c.Force:
		log.Warn("Starting all the same, as --force asks", "err", err)
		return nil
	default:
		return fmt.Errorf("%w; --force starts it all the same", err)
	}
}

// takeSignals keeps a lost terminal or log pipe from ending the process, and a
// repeated SIGTERM from orphaning the engine. They are caught, not ignored,
// since children would inherit that. The context ends at a SIGINT during a stop.
func takeSignals() context.Context {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE)
	stops := make(chan os.Signal, 2)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	hurry, cancel := context.WithCancel(context.Background())
	go func() {
		<-stops
		for s := range stops {
			if s == os.Interrupt {
				cancel()
			}
		}
	}()
	return hurry
}
