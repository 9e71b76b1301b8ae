package stack

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strings"

	"gpubooster/exporter"
	"gpubooster/internal/listen"
	"gpubooster/launcher"
	"gpubooster/launcher/plan"
)

// A servedModel is the replicas of a model under one launcher.
type servedModel struct {
	part
	plans []*plan.Plan
	// url is the launcher's.
	url string
}

func (c *UpCommand) launchCommand() *launcher.RunCommand {
	return &launcher.RunCommand{
		Config: c.Config, Flags: c.Launch, SupervisionFlags: c.Supervision, EngineURL: cmp.Or(c.Exporter.EngineURLs...),
		HealthPath: "/health", ListenAddress: c.LauncherAddress, Command: c.Command, Replica: c.Replica, OfStack: true,
	}
}

// plans returns what to launch, or nil if there are only engines to attach to.
func (c *UpCommand) plans() ([]*plan.Plan, error) {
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
		return nil, errors.New("one command serves at one --engine-url; --replicas starts several engines")
	}
	return c.launchCommand().Outline()
}

// reserveModel returns nil if there is nothing to launch.
func (c *UpCommand) reserveModel(ctx context.Context, log *slog.Logger) (*servedModel, error) {
	plans, err := c.plans()
	if plans == nil || err != nil {
		return nil, err
	}
	m := &servedModel{role: launcherRole, claim: launcher.ClaimName(plans), supervision: &c.Supervision, plans: plans}
	if err := m.reserve(ctx, launcher.Digest(plans), log); err != nil {
		return nil, err
	}
	if m.url = m.found.URL; m.wasFound() {
		return m, nil
	}
	// Another model's launcher on that port would pass for ours, and for ready.
	server, err := listen.Open(ctx, c.LauncherAddress, "")
	if err != nil {
		return nil, listen.Blame(err, "--launcher.listen-address")
	}
	m.url = localURL(c.LauncherAddress)
	return m, server.Close()
}

// exporterFlags adds to the user's flags what the plans know and those do not say.
func (c *UpCommand) exporterFlags(plans []*plan.Plan) exporter.Flags {
	flags := c.Exporter
	if len(plans) == 0 {
		return flags
	}
	var engines, gpus, caches []string
	for _, p := range plans {
		engines = append(engines, p.Engine.URL)
		if list := strings.Join(p.GPUs, ","); list != "" && !strings.Contains(list, "MIG") {
			gpus = append(gpus, list)
		}
		if p.Cache != nil {
			caches = append(caches, p.Cache.URL)
		}
	}
	// The user's own URL of a command may hold a password.
	if plans[0].Checkpoint.Source != "" {
		flags.EngineURLs = engines
	}
	if len(flags.EngineGPUs) == 0 && len(gpus) == len(plans) && !strings.EqualFold(flags.GPUs, "none") {
		flags.EngineGPUs = gpus
	}
	if len(flags.LMCacheURLs) == 0 {
		flags.LMCacheURLs = caches
	}
	return flags
}

func (m *servedModel) isReady(ctx context.Context) bool { return launcher.IsReady(ctx, m.url) }

// watch returns nil when ctx ends, or an error if the launcher ends before the
// model was ever ready. After that, monitoring stays to raise the alarm.
func (m *servedModel) watch(ctx context.Context, log *slog.Logger) error {
	served := m.wasFound()
	if !m.awaitEnd(ctx, func() { served = served || m.isReady(ctx) }) {
		return nil
	}
	if !served {
		return errors.New("the model did not start")
	}
	log.Error("The launcher has ended; monitoring goes on until you stop it")
	<-ctx.Done()
	return nil
}

// stop has the launcher drain the engines, and ends those of a launcher that was killed. m may be nil.
func (m *servedModel) stop(log *slog.Logger) error {
	if m == nil || m.guard == nil {
		return nil
	}
	if m.isAlive() {
		log.Info("Stopping the model")
	}
	err := m.part.stop()
	for _, p := range m.plans {
		err = errors.Join(err, m.supervision.EndLeftovers(context.Background(), p.Engine.URL, log))
	}
	return err
}

// localURL returns the URL at which this host reaches a listen address.
func localURL(address string) string {
	if strings.HasPrefix(address, ":") {
		return "http://127.0.0.1" + address
	}
	return "http://" + address
}
