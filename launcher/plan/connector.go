package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/config"
	"gpubooster/internal/engine"
	"gpubooster/internal/modelspec"
)

// transferConfig is the value of --kv-transfer-config.
type transferConfig struct {
	Connector     string        `json:"kv_connector"`
	Role          string        `json:"kv_role"`
	FailurePolicy string        `json:"kv_load_failure_policy,omitempty"`
	Server        serverAddress `json:"kv_connector_extra_config,omitzero"`
}

type serverAddress struct {
	Port int `json:"lmcache.mp.port"`
}

// cacheMode returns where LMCache runs. It is off unless a layer names a mode or
// gives one of its settings, and then it is a server unless another mode is named.
func (s *Settings) cacheMode() config.CacheMode {
	mode := cmp.Or(s.commandLine.LMCache.Mode, s.file.LMCache.Mode, s.profile.LMCache.Mode)
	if s.commandLine.LMCache.HasSettings() || s.file.LMCache.HasSettings() {
		return cmp.Or(mode, config.CacheServer)
	}
	return cmp.Or(mode, config.CacheOff)
}

func (p *Plan) addCache(s *Settings, args *engine.Flags, env *environment) error {
	if s.noSecondTier {
		p.LMCache.Mode = config.CacheOff
		return removeSecondTier(args)
	}
	p.chooseCacheMode(s.cacheMode(), *args, env)
	if p.LMCache.Mode == config.CacheOff {
		return nil
	}
	if env.offer("PYTHONHASHSEED", "0") == "random" {
		p.warn("with PYTHONHASHSEED=random each process hashes a prompt differently, and LMCache never hits; unset it")
	}
	if strings.Contains(env.get("PYTORCH_CUDA_ALLOC_CONF"), "expandable_segments:True") {
		p.warn("newer releases of vLLM refuse expandable_segments:True together with LMCache; remove it from PYTORCH_CUDA_ALLOC_CONF")
	}
	settings, err := p.cacheSettings(s, env)
	if err != nil {
		return err
	}

	transfer := transferConfig{Connector: "LMCacheConnectorV1", Role: "kv_both"}
	// Help does not list this key, and older releases refuse it. Those that have
	// --shutdown-timeout know it, and without it they fail a request whose cache
	// entry cannot be loaded.
	if p.Release.Lists("--shutdown-timeout") {
		transfer.FailurePolicy = "recompute"
	}
	if p.LMCache.Mode == config.CacheServer {
		transfer.Connector = "LMCacheMPConnector"
		if transfer.Server.Port, err = p.addCacheServer(s, settings, env); err != nil {
			return fmt.Errorf("engine.lmcache.server_args: %w", err)
		}
		p.adaptToCacheServer(args)
	} else {
		p.MetricsDirVariable = "PROMETHEUS_MULTIPROC_DIR"
		delete(env.added, p.MetricsDirVariable)
		p.exportCacheSettings(settings, env)
	}
	text, err := json.Marshal(transfer)
	args.Offer(engine.TransferFlag, string(text))
	return err
}

// chooseCacheMode lets a connector among vLLM's own flags win over the mode that is asked for.
func (p *Plan) chooseCacheMode(asked config.CacheMode, args engine.Flags, env *environment) {
	p.LMCache.Mode = config.CacheOff
	switch theirs := p.Settings.SecondTier; {
	case asked == config.CacheOff && theirs == engine.NoSecondTier:
		if name := firstCacheVariable(env); name != "" {
			p.warn("%s has no effect, since LMCache is off; --lmcache server turns it on", name)
		}
	case asked == config.CacheOff:
	case theirs == engine.LMCacheInProcess:
		p.LMCache.Mode = config.CacheInProcess
	case theirs == engine.LMCacheServer:
		p.LMCache.Mode = config.CacheServer
	case args.IsOn(engine.OffloadingSizeFlag):
		p.warn("LMCache is off, because --kv-offloading-size puts vLLM's own CPU tier in its place")
	case args.Mentions(engine.TransferFlag):
		p.warn("LMCache is off, because your --kv-transfer-config replaces ours and does not name it")
	default:
		p.LMCache.Mode = asked
	}
}

func removeSecondTier(args *engine.Flags) error {
	if strings.Contains(args.Connectors(), "MultiConnector") {
		return errors.New("it is one of several connectors; remove it from --kv-transfer-config")
	}
	for _, name := range []string{engine.TransferFlag, engine.OffloadingSizeFlag, engine.OffloadingBackendFlag} {
		args.Remove(name)
	}
	return nil
}

// cacheServerPort follows our own ports. LMCache's default, 8080, is where taps and many other servers listen.
const cacheServerPort = "9414"

// addCacheServer plans "lmcache server" and returns the port that vLLM sends to.
func (p *Plan) addCacheServer(s *Settings, c *cacheSettings, env *environment) (int, error) {
	for _, key := range slices.Sorted(maps.Keys(c.byKey)) {
		if key != chunkSizeKey && key != cpuSizeKey {
			p.warn("LMCache's own server does not read %s from %s; give it flags under engine.lmcache.server_args", key, c.byKey[key].Source)
		}
	}
	ranks := int64(p.Settings.GPUCount())
	args := engine.Flags{
		engine.NewFlag("port", "5555"), engine.NewFlag("http-host", loopback), engine.NewFlag("http-port", cacheServerPort),
		engine.NewFlag("chunk-size", c.byKey[chunkSizeKey].Value),
		engine.NewFlag("l1-size-gb", inGiB(ranks*p.LMCache.RankBytes)),
		engine.NewFlag("eviction-policy", "LRU"),
	}
	// Recurrent states must be stored apart from keys and values.
	if p.Checkpoint.Spec.Has(modelspec.Recurrent) && !p.Release.HasLMCacheBefore("0.5.1") {
		args.Offer("separate-object-groups")
	}
	passed, err := engine.ParseFlags(s.file.LMCache.ServerArgs, nil)
	if err != nil {
		return 0, err
	}
	args.Override(passed...)
	if err := p.shiftPorts(&args, "port", "http-port"); err != nil {
		return 0, err
	}

	n := engine.Numbers{Flags: args}
	port := n.Count("port", 0, math.MaxUint16)
	p.LMCache.ChunkTokens = n.Count("chunk-size", 0, math.MaxInt32)
	p.LMCache.RankBytes = int64(n.Real("l1-size-gb", 0, 0.001, 1<<32)*gib) / ranks
	p.LMCache.RequestURL = baseURL(false, args.Value("host"), args.Value("port"))

	// The one beside vLLM is in the same Python environment, on the PATH or not.
	program := "lmcache"
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(p.Release.Path), program)); err == nil && p.Release.Path != "" {
		program = beside
	}
	p.Cache = &Process{
		Argv:       append([]string{program, "server"}, args.Words()...),
		Env:        env.additions(),
		URL:        baseURL(false, args.Value("http-host"), args.Value("http-port")),
		HealthPath: "/healthcheck",
	}
	p.Secrets = append(p.Secrets, CommandSecrets(p.Cache.Argv, nil)...)
	return port, n.Err
}

// adaptToCacheServer adds the flags that vLLM needs beside LMCache's server.
func (p *Plan) adaptToCacheServer(args *engine.Flags) {
	// An extensible KV cache would take all of a GPU's memory, and the server needs some there.
	if p.Release.Lists("--enable-extensible-kv-cache") && p.Settings.KVCacheBytes == 0 {
		args.Offer("gpu-memory-utilization", strconv.FormatFloat(engine.DefaultMemoryShare, 'f', -1, 64))
	}
	if !p.Checkpoint.Spec.Has(modelspec.Recurrent) {
		return
	}
	args.Offer("enable-prefix-caching")
	if p.Release.Lists("--mamba-cache-mode") {
		args.Offer("mamba-cache-mode", "align")
	}
	if p.Release.HasLMCacheBefore("0.5.7") {
		p.warn("before LMCache 0.5.7, --lmcache-chunk-size must be a multiple of the attention block size that vLLM logs for this model")
	}
}
