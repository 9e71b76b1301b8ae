package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpubooster/internal/config"
	"gpubooster/internal/files"
)

const (
	loopback            = "127.0.0.1"
	defaultDrainTimeout = config.Duration(30 * time.Second)
	maxFileBytes        = 1 << 20
)

// Settings are all that a plan is made from, apart from the installed release.
type Settings struct {
	config *config.Config
	// layers are the profile, the file and the command line; the later one wins.
	layers                     [3]config.Engine
	profile, file, commandLine *config.Engine
	environ                    []string
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// NewSettings lays the command line over the file, and both over the profile that
// they name. environ is the launcher's own environment.
func NewSettings(file *config.Config, commandLine config.Engine, environ []string) (*Settings, error) {
	profile, err := profileNamed(cmp.Or(commandLine.Profile, file.Engine.Profile))
	if err != nil {
		return nil, err
	}
	s := &Settings{config: file, layers: [...]config.Engine{profile, file.Engine, commandLine}, environ: environ}
	s.profile, s.file, s.commandLine = &s.layers[0], &s.layers[1], &s.layers[2]
	switch model := s.model(); {
	case model == "":
		return nil, fmt.Errorf("no model is named; give --model, MODEL_NAME, engine.model in %s, or a profile such as --profile %s", config.DefaultPath, Profiles[0].Name)
	case strings.HasPrefix(model, "-"):
		return nil, errors.New("the model's name starts with a dash, so vLLM would read it as a flag; put ./ before a folder of that name")
	}
	for name := range s.file.Env {
		if !variableName.MatchString(name) {
			name, _, _ = strings.Cut(name, "=")
			return nil, fmt.Errorf("%s: engine.env has a bad entry at %q; write NAME: value", file.Path, name)
		}
	}
	return s, nil
}

func (s *Settings) model() string {
	return strings.TrimSpace(cmp.Or(s.commandLine.Model, s.file.Model, s.profile.Model))
}

func (s *Settings) environment() *environment { return newEnvironment(s.environ, s.file.Env) }

// Program returns the command that is vLLM, and the variables that the user gives it.
func (s *Settings) Program() (program string, env []string) {
	e := s.environment()
	return e.expand(cmp.Or(s.commandLine.VLLM, s.file.VLLM, "vllm")), e.additions()
}

// Build makes the plan for a release. It reads the files that the settings name,
// and starts nothing.
func (s *Settings) Build(release Release) (*Plan, error) {
	env := s.environment()
	args, err := s.flags(release, env)
	if err != nil {
		return nil, err
	}
	p := &Plan{Release: release}
	if p.Shape, err = readShape(args); err != nil {
		return nil, err
	}
	p.Shape.Source = env.expand(s.model())
	p.Shape.Caches = slices.DeleteFunc([]string{args.value("download-dir"), env.hubCache()}, func(dir string) bool { return dir == "" })
	p.Model = cmp.Or(args.value("served-model-name"), p.Shape.Source)
	p.chooseGPUs(env)
	if err := p.addCache(s, &args, env); err != nil {
		return nil, err
	}
	if err := p.addAPIKey(s, &args, env); err != nil {
		return nil, err
	}
	if err := p.addMeasurement(s, &args); err != nil {
		return nil, err
	}

	host := args.value("host")
	if address, _ := netip.ParseAddr(host); p.APIKey == "" && host != "localhost" && !address.IsLoopback() {
		p.warn("anyone who can reach %q can use the model; give --api-key-file or VLLM_API_KEY", host)
	}
	if args.mentions("config") {
		p.warn("the checks do not read vLLM's own --config file, and the flags above win over it; move its lines under engine.args")
	}
	// A switch that has no negation is off when it is left out.
	args = slices.DeleteFunc(args, func(f flag) bool { return !release.Lists(f.option()) && release.Lists(dashed(f.setting())) })
	for _, f := range args {
		p.Options = append(p.Options, f.option())
	}
	program, _ := s.Program()
	p.Engine = Process{
		Argv:       append([]string{program, "serve", p.Shape.Source}, args.words()...),
		Env:        env.additions(),
		URL:        baseURL(args.mentions("ssl-certfile"), host, args.value("port")),
		HealthPath: "/health",
	}
	return p, nil
}

// flags merges the layers. Within one, a flag that is passed through wins over
// the setting of the same name.
func (s *Settings) flags(release Release, env *environment) (flags, error) {
	all := flags{{"host", []string{loopback}}, {"port", []string{"8000"}}}
	for _, layer := range s.layers {
		for _, f := range [][2]string{
			{"host", layer.Host},
			{"port", digits(layer.Port)},
			{"served-model-name", layer.ServedModelName},
			{"tensor-parallel-size", digits(layer.TensorParallelSize)},
			{"download-dir", env.expand(layer.DownloadDir)},
		} {
			if f[1] != "" {
				all.override(flag{f[0], []string{f[1]}})
			}
		}
		if layer.TrustRemoteCode {
			all.override(flag{name: "trust-remote-code"})
		}
		passed, err := parseFlags(layer.Args, release)
		if err != nil {
			return nil, err
		}
		all.override(passed...)
	}
	switch {
	case all.mentions("model"):
		return nil, errors.New("--model is among vLLM's flags; give it to the launcher, or as engine.model")
	case all.mentions("uds"), all.mentions("headless"):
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

// addAPIKey hands the key over in the environment, since every user of a host
// can read a command line. Only several keys must stay there.
func (p *Plan) addAPIKey(s *Settings, args *flags, env *environment) error {
	const variable = "VLLM_API_KEY"
	p.APIKey = env.get(variable)
	if path := cmp.Or(s.commandLine.APIKeyFile, s.file.APIKeyFile); path != "" {
		text, err := readFile(env.expand(path))
		if err != nil {
			return fmt.Errorf("API key file: %w", err)
		}
		if p.APIKey = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); !oneKey.MatchString(p.APIKey) {
			return fmt.Errorf("API key file %s must hold one key as plain text, and nothing else", path)
		}
	}
	keys := args.last("api-key").values
	if len(keys) > 0 {
		p.APIKey = keys[0]
	}
	if len(keys) == 1 {
		*args = slices.DeleteFunc(*args, func(f flag) bool { return f.name == "api-key" })
	}
	if p.APIKey != "" {
		env.set(variable, p.APIKey)
	}
	return nil
}

var oneKey = regexp.MustCompile(`^[[:graph:]]+$`)

// addMeasurement adds the flags that help measurement, if the release has them.
func (p *Plan) addMeasurement(s *Settings, args *flags) error {
	offer := func(name string, values ...string) {
		if p.Release.Lists(dashed(name)) {
			args.offer(name, values...)
		}
	}
	offer("enable-prompt-tokens-details")

	drain := time.Duration(*cmp.Or(s.commandLine.DrainTimeout, s.file.DrainTimeout, new(defaultDrainTimeout)))
	n := numbers{flags: *args}
	seconds := n.real("shutdown-timeout", math.Ceil(drain.Seconds()), 0, 1<<30)
	p.DrainTimeout = time.Duration(seconds * float64(time.Second))
	offer("shutdown-timeout", strconv.Itoa(int(seconds)))

	edges, err := bucketEdges(slices.Concat(s.config.Objectives, s.config.For(p.Model)))
	if edges != "" {
		offer("custom-histogram-buckets", edges)
	}
	if args.isOn("disable-log-stats") {
		p.warn("--disable-log-stats turns off vLLM's metrics, so nothing can be measured")
	}
	return errors.Join(n.err, err)
}

func baseURL(tls bool, host, port string) string {
	switch address, _ := netip.ParseAddr(host); {
	case host == "" || address == netip.IPv4Unspecified():
		host = loopback
	case address == netip.IPv6Unspecified():
		host = netip.IPv6Loopback().String()
	}
	if tls {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

func readFile(path string) ([]byte, error) {
	text, err := files.Head(path, maxFileBytes+1)
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, too large for settings", path)
	}
	return text, err
}
