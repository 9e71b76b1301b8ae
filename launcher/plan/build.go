package plan

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"gpubooster/internal/engine"
	"gpubooster/internal/files"
)

const (
	loopback     = "127.0.0.1"
	maxFileBytes = 1 << 20
	gib          = 1 << 30
)

// Build makes the plan for a release. It reads the files that the settings name,
// and starts nothing.
func (s *Settings) Build(release Release) (*Plan, error) {
	env := s.environment()
	args, err := s.flags(release, env)
	if err != nil {
		return nil, err
	}
	p := &Plan{Release: release, Checkpoint: s.checkpoint, Replica: s.replica, Replicas: s.Replicas()}
	p.Model = cmp.Or(args.Value("served-model-name"), p.Checkpoint.Source)
	if p.Settings, err = engine.ReadSettings(args); err != nil {
		return nil, err
	}
	if err := p.addReplica(&args); err != nil {
		return nil, err
	}
	p.chooseGPUs(&args, env)
	if err := errors.Join(p.addCache(s, &args, env), p.addKeys(s, &args, env), p.addMeasurement(s, &args)); err != nil {
		return nil, err
	}
	// The cache may have added flags.
	if p.Settings, err = engine.ReadSettings(args); err != nil {
		return nil, err
	}
	p.noteWhatChecksNeed(args, env)
	// With several API servers, vLLM would give up on its own engines after ten minutes.
	env.offer("VLLM_ENGINE_READY_TIMEOUT_S", strconv.Itoa(int(math.Ceil(s.StartupTimeout.Seconds()))))

	host := args.Value("host")
	address, _ := netip.ParseAddr(host)
	if isLocal := host == "localhost" || address.IsLoopback(); !isLocal && p.APIKey == "" {
		p.warn("anyone who can reach %q can use the model; give --api-key-file or VLLM_API_KEY", host)
	}
	// A switch that has no negation is off when it is left out.
	args = slices.DeleteFunc(args, func(f engine.Flag) bool { return !release.Lists(f.Option()) && release.Lists("--"+f.Setting()) })
	for _, f := range args {
		p.Options = append(p.Options, f.Option())
	}
	program, _ := s.Program()
	p.Engine = Process{
		Argv:       append([]string{program, "serve", p.Checkpoint.Source}, args.Words()...),
		Env:        env.additions(),
		URL:        baseURL(args.Mentions("ssl-certfile"), host, args.Value("port")),
		HealthPath: "/health",
	}
	p.Secrets = slices.Concat(p.Secrets, CommandSecrets(p.Engine.Argv, slices.Concat(s.environ, p.Engine.Env)), []string{env.hubToken()})
	return p, nil
}

// BuildAll makes the plan of each replica.
func (s *Settings) BuildAll(release Release) ([]*Plan, error) {
	plans := make([]*Plan, s.Replicas())
	for i := range plans {
		var err error
		if plans[i], err = s.ForReplica(i).Build(release); err != nil {
			return nil, err
		}
	}
	return plans, nil
}

// addReplica gives each replica the port after that of the one before.
func (p *Plan) addReplica(args *engine.Flags) error {
	if p.Replicas > 1 && p.Settings.MayLeaveHost {
		return errors.New("--replicas starts engines on this host alone, and these flags spread one over several; run a launcher for each")
	}
	return p.shiftPorts(args, "port")
}

func (p *Plan) shiftPorts(args *engine.Flags, names ...string) error {
	n := engine.Numbers{Flags: *args}
	for _, name := range names {
		first := n.Count(name, 0, math.MaxUint16+1-p.Replicas)
		for i, f := range *args {
			if f.Name == name {
				(*args)[i] = engine.NewFlag(name, strconv.Itoa(first+p.Replica))
			}
		}
	}
	return n.Err
}

func (p *Plan) noteWhatChecksNeed(args engine.Flags, env *environment) {
	const extensible = "enable-extensible-kv-cache"
	p.ExtensibleKV = p.Release.Lists("--"+extensible) && !args.IsOff(extensible) && p.Settings.KVCacheBytes == 0
	p.AllowsLongContext = env.isTrue("VLLM_ALLOW_LONG_MAX_MODEL_LEN")
	for _, name := range []string{"hf-overrides", "rope-scaling", "hf-config-path", "config"} {
		if args.Mentions(name) {
			p.ConfigChangedBy = "--" + name
		}
	}
	if args.Mentions("config") {
		p.warn("the checks do not read vLLM's own --config file, and the flags above win over it; move its lines under engine.args")
	}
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
