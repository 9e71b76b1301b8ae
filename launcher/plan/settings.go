package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
)

// maxReplicas is more than any host has GPUs.
const maxReplicas = 64

// Settings are all that a plan is made from, apart from the installed release.
type Settings struct {
	// StartupTimeout is how long the engine may take to start.
	StartupTimeout time.Duration

	config *config.Config
	// The command line wins over the file, and the file over the profile.
	profile, file, commandLine config.Engine
	environ                    []string
	checkpoint                 Checkpoint

	replica      int
	noSecondTier bool
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// NewSettings lays the command line over the file, and both over the profile that
// they name. environ is the launcher's own environment.
func NewSettings(file *config.Config, commandLine config.Engine, environ []string) (*Settings, error) {
	profile, err := profileNamed(cmp.Or(commandLine.Profile, file.Engine.Profile))
	if err != nil {
		return nil, err
	}
	s := &Settings{StartupTimeout: time.Hour, config: file, profile: profile, file: file.Engine, commandLine: commandLine, environ: environ}
	model := strings.TrimSpace(cmp.Or(commandLine.Model, s.file.Model, profile.Model))
	switch {
	case model == "":
		return nil, fmt.Errorf("no model is named; give --model, MODEL_NAME, engine.model in %s, or a profile such as --profile %s", config.DefaultPath, Profiles[0].Name)
	case strings.HasPrefix(model, "-"):
		return nil, errors.New("the model's name starts with a dash, so vLLM would read it as a flag; put ./ before a folder of that name")
	case s.Replicas() > maxReplicas:
		return nil, fmt.Errorf("%d replicas are over the limit of %d on one host", s.Replicas(), maxReplicas)
	}
	for name := range s.file.Env {
		if !variableName.MatchString(name) {
			name, _, _ = strings.Cut(name, "=")
			return nil, fmt.Errorf("%s: engine.env has a bad entry at %q; write NAME: value", file.Path, name)
		}
	}
	s.checkpoint = Checkpoint{Source: s.environment().expand(model), Err: errNotRead}
	return s, nil
}

// Replicas returns how many engines are asked for.
func (s *Settings) Replicas() int { return int(cmp.Or(s.commandLine.Replicas, s.file.Replicas, 1)) }

// ForReplica returns the settings of one of them, counted from 0.
func (s *Settings) ForReplica(i int) *Settings {
	changed := *s
	changed.replica = i
	return &changed
}

// WithoutSecondTier returns the same settings with no cache behind that of the GPUs.
func (s *Settings) WithoutSecondTier() *Settings {
	changed := *s
	changed.noSecondTier = true
	return &changed
}

func (s *Settings) environment() *environment { return newEnvironment(s.environ, s.file.Env) }

// Program returns the command that is vLLM, and the variables that the user gives it.
func (s *Settings) Program() (program string, env []string) {
	e := s.environment()
	return e.expand(cmp.Or(s.commandLine.VLLM, s.file.VLLM, "vllm")), e.additions()
}

// flags merges the layers. Within one, a flag that is passed through wins over
// the setting of the same name.
func (s *Settings) flags(release Release, env *environment) (engine.Flags, error) {
	all := engine.Flags{engine.NewFlag("host", loopback), engine.NewFlag("port", "8000")}
	for _, layer := range []config.Engine{s.profile, s.file, s.commandLine} {
		for _, f := range []engine.Flag{
			engine.NewFlag("host", layer.Host),
			engine.NewFlag("port", digits(layer.Port)),
			engine.NewFlag("served-model-name", layer.ServedModelName),
			engine.NewFlag("tensor-parallel-size", digits(layer.TensorParallelSize)),
			engine.NewFlag("download-dir", env.expand(layer.DownloadDir)),
		} {
			if f.Values[0] != "" {
				all.Override(f)
			}
		}
		if layer.TrustRemoteCode {
			all.Override(engine.NewFlag("trust-remote-code"))
		}
		passed, err := engine.ParseFlags(layer.Args, release.Options)
		if err != nil {
			return nil, err
		}
		all.Override(passed...)
	}
	switch {
	case all.Mentions("model"):
		return nil, errors.New("--model is among vLLM's flags; give it to the launcher, or as engine.model")
	case all.Mentions("uds"), all.Mentions("headless"):
		return nil, errors.New("the launcher watches vLLM through its TCP port; remove --uds and --headless")
	}
	return all, nil
}

// digits returns "" for a count that is not set.
func digits(n config.Count) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(int(n))
}
