package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/common/promslog"

	"gpubooster/internal/cli"
	"gpubooster/internal/engine"
	"gpubooster/internal/listen"
	"gpubooster/launcher/plan"
	"gpubooster/launcher/supervise"
	"gpubooster/launcher/supervise/enginelog"
	"gpubooster/launcher/supervise/proctree"
)

// SupervisionFlags are the flags of every command that keeps an engine alive.
type SupervisionFlags struct {
	supervise.Policy
	Force       bool   `help:"Start even if a check fails."`
	VerifyCache bool   `default:"true" negatable:"" help:"Before a second cache tier serves, check that it leaves the model's answers unchanged."`
	StateDir    string `placeholder:"DIR" env:"BOOSTER_STATE_DIR" help:"Where launchers note their processes. Default: ~/.local/state/gpu-booster."`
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

	// Replica is set in the launchers that one with --replicas starts.
	Replica *int `hidden:"" env:"BOOSTER_REPLICA"`
	// OfStack is true if "booster up" runs this launcher.
	OfStack bool `kong:"-"`
}

// Run returns nil after a stop that was asked for.
func (c *RunCommand) Run(ctx context.Context, streams cli.Streams) error {
	outlines, err := c.Outline()
	if err != nil {
		return err
	}
	cli.LimitProcessors(1)
	hurry := takeSignals()
	stdout, stderr := enginelog.NewOutlet(streams.Out), enginelog.NewOutlet(streams.Err)
	defer stdout.Close()
	defer stderr.Close()
	log := promslog.New(&promslog.Config{Writer: stderr})
	switch {
	case c.Replica != nil && *c.Replica >= 0 && *c.Replica < len(outlines):
		// Only the parent asks this launcher, and finds its address in the state folder.
		c.ListenAddress, c.WebConfigFile, c.OfStack = "", "", false
		err = c.run(ctx, hurry, outlines[*c.Replica], stdout, stderr, log.With("replica", *c.Replica))
	case len(outlines) > 1:
		err = c.runReplicas(ctx, hurry, outlines, log)
	default:
		err = c.run(ctx, hurry, outlines[0], stdout, stderr, log)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (c *RunCommand) published(server *listen.Server, outlines []*plan.Plan) proctree.Notice {
	serves := cmp.Or(outlines[0].Checkpoint.Source, outlines[0].Engine.Argv[0])
	return proctree.Notice{URL: server.URL(), Serves: serves, Digest: Digest(outlines), OfStack: c.OfStack}
}

func (c *RunCommand) run(ctx, hurry context.Context, outline *plan.Plan, stdout, stderr io.Writer, log *slog.Logger) error {
	outlines := []*plan.Plan{outline}
	claim, err := c.Claim(ctx, ClaimName(outlines), log)
	if err != nil {
		return err
	}
	defer claim.Close()
	server, err := listen.Open(ctx, c.ListenAddress, c.WebConfigFile)
	if err != nil {
		return err
	}
	defer server.Close()
	claim.Publish(c.published(server, outlines))
	// Asking vLLM for its flags takes a while. A failure of this server is no reason to stop the model.
	var routes atomic.Pointer[http.Handler]
	routes.Store(new((&job{Plan: new(plan.Plan)}).withCachePage(supervise.Planning())))
	server.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*routes.Load()).ServeHTTP(w, r) }), log)
	j, err := c.job(ctx, outline, log)
	if err != nil {
		return err
	}

	defer j.close()
	opts := j.options()
	opts.Policy, opts.Processes, opts.Stdout, opts.Stderr, opts.Logger = c.Policy, claim, stdout, stderr, log
	opts.DrainTimeout = j.DrainTimeout
	if dir, _ := c.stateDir(); c.VerifyCache && j.Settings.SecondTier != engine.NoSecondTier {
		opts.Tier = newTier(ctx, j, dir, log)
	}
	supervisor := supervise.New(opts)
	routes.Store(new(j.withCachePage(supervisor.Handler())))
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
