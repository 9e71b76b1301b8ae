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

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
)

// LMCache is the use of LMCache that a plan comes to.
type LMCache struct {
	Mode config.CacheMode
	// RankBytes is the host memory that it takes for each GPU.
	RankBytes int64
	// RequestURL is where its own server hears from vLLM.
	RequestURL string
	// Settings are those in effect, with secrets masked.
	Settings []Setting
}

// A Setting is one of LMCache's keys, its value, and who chose that.
type Setting struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

const (
	variablePrefix = "LMCACHE_"
	fileVariable   = variablePrefix + "CONFIG_FILE"
	chunkSizeKey   = "chunk_size"
	cpuSizeKey     = "max_local_cpu_size"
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

func (p *Plan) addCache(s *Settings, args *flags, env *environment) error {
	p.LMCache.Mode = cmp.Or(s.commandLine.LMCache.Mode, s.file.LMCache.Mode, config.CacheInProcess)
	theirs := args.value("kv-transfer-config") + args.value("kv-transfer-config.kv_connector")
	if p.LMCache.Mode != config.CacheOff && args.mentions("kv-transfer-config") && !strings.Contains(theirs, "LMCache") {
		p.LMCache.Mode = config.CacheOff
		p.warn("LMCache is off, because your --kv-transfer-config replaces ours and does not name it")
	}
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
	} else {
		p.MetricsDirVariable = "PROMETHEUS_MULTIPROC_DIR"
		delete(env.added, p.MetricsDirVariable)
		p.exportCacheSettings(settings, env)
	}
	text, err := json.Marshal(transfer)
	args.offer("kv-transfer-config", string(text))
	return err
}

// cacheSettings holds LMCache's settings by key.
type cacheSettings struct {
	byKey map[string]Setting
	// path and inFile are about LMCache's own file.
	path   string
	inFile map[string]string
}

func (c *cacheSettings) set(key, value, source string) { c.byKey[key] = Setting{key, value, source} }

func (c *cacheSettings) setFrom(layer config.LMCache, source string) {
	if layer.ChunkSize != 0 {
		c.set(chunkSizeKey, digits(layer.ChunkSize), source)
	}
	if layer.CPUSize != 0 {
		c.set(cpuSizeKey, inGiB(int64(layer.CPUSize)), source)
	}
}

func inGiB(bytes int64) string { return strconv.FormatFloat(float64(bytes)/gib, 'f', -1, 64) }

// cacheSettings merges defaults, the profile, LMCache's file, our file, LMCache's
// variables and our command line, in that order.
func (p *Plan) cacheSettings(s *Settings, env *environment) (*cacheSettings, error) {
	c := &cacheSettings{byKey: map[string]Setting{}}
	c.setFrom(config.LMCache{ChunkSize: 256, CPUSize: 5 * gib}, "the defaults")
	c.setFrom(s.profile.LMCache, "the profile")
	if path := cmp.Or(s.commandLine.LMCache.ConfigFile, env.get(fileVariable), s.file.LMCache.ConfigFile); path != "" {
		if err := c.read(env.expand(path)); err != nil {
			return nil, fmt.Errorf("LMCache's configuration file: %w", err)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.inFile)) {
		if isCacheKey(key) {
			c.set(key, c.inFile[key], c.path)
		} else {
			p.warn("%s has the unknown key %q; %s", c.path, key, config.Suggest(key, cacheKeys, "LMCache ignores it, unless it is newer than this launcher"))
		}
	}
	c.setFrom(s.file.LMCache, s.config.Path)
	for _, name := range env.names() {
		key, hasPrefix := strings.CutPrefix(name, variablePrefix)
		if hasPrefix && key == strings.ToUpper(key) && isCacheKey(strings.ToLower(key)) {
			c.set(strings.ToLower(key), env.get(name), name)
		} else if meant := misspeltVariable(name); meant != "" {
			p.warn("LMCache does not read %s; did you mean %s?", name, meant)
		}
	}
	c.setFrom(s.commandLine.LMCache, "the command line")

	chunk, size := c.byKey[chunkSizeKey], c.byKey[cpuSizeKey]
	if n, err := strconv.Atoi(chunk.Value); err != nil || n < 1 {
		return nil, fmt.Errorf("%s: %s is %q; give a whole number of tokens", chunk.Source, chunk.Key, chunk.Value)
	}
	n, err := strconv.ParseFloat(size.Value, 64)
	if err != nil || !(n >= 0 && n <= 1<<16) {
		return nil, fmt.Errorf("%s: %s is %q; give a number of GiB without a unit", size.Source, size.Key, size.Value)
	}
	p.LMCache.RankBytes = int64(n * gib)
	return c, nil
}

// read takes LMCache's file by its full path, which holds in any working folder.
func (c *cacheSettings) read(path string) (err error) {
	if c.path, err = filepath.Abs(path); err != nil {
		return err
	}
	text, err := readFile(c.path)
	if err != nil {
		return err
	}
	var nodes map[string]yaml.Node
	if err := yaml.Unmarshal(text, &nodes); err != nil {
		if _, quotesValues := errors.AsType[*yaml.TypeError](err); quotesValues {
			return fmt.Errorf(`%s: expected "key: value" lines, each key once`, path)
		}
		return fmt.Errorf("%s: %w", path, err)
	}
	c.inFile = map[string]string{}
	for key, n := range nodes {
		if n.Alias != nil {
			n = *n.Alias
		}
		if n.Kind != yaml.ScalarNode {
			n.Value = "..."
		}
		c.inFile[key] = n.Value
	}
	return nil
}

// exportCacheSettings gives in-process LMCache a variable for each setting that
// is not in its own file.
func (p *Plan) exportCacheSettings(c *cacheSettings, env *environment) {
	// This server has administrative routes, and binds every interface by default.
	if _, on := c.byKey["internal_api_server_enabled"]; on && c.byKey["internal_api_server_host"].Value == "" {
		c.set("internal_api_server_host", loopback, "the defaults")
	}
	if c.path != "" {
		env.set(fileVariable, c.path)
	}
	for _, key := range slices.Sorted(maps.Keys(c.byKey)) {
		s := c.byKey[key]
		if s.Source != c.path {
			env.set(variablePrefix+strings.ToUpper(key), s.Value)
		}
		if theirs, ok := c.inFile[key]; ok && theirs != s.Value {
			p.warn("%s is set by both %s and %s, and older releases of LMCache read only the file; remove one", key, c.path, s.Source)
		}
		p.LMCache.Settings = append(p.LMCache.Settings, Setting{key, mask(key, s.Value), s.Source})
	}
	if c.byKey["local_disk"].Value != "" && c.byKey["max_local_disk_size"].Value == "" {
		p.warn("LMCache's local_disk has no effect without max_local_disk_size")
	}
}

// addCacheServer plans "lmcache server" and returns the port that vLLM sends to.
func (p *Plan) addCacheServer(s *Settings, c *cacheSettings, env *environment) (int, error) {
	for _, key := range slices.Sorted(maps.Keys(c.byKey)) {
		if key != chunkSizeKey && key != cpuSizeKey {
			p.warn("LMCache's own server does not read %s from %s; give it flags under engine.lmcache.server_args", key, c.byKey[key].Source)
		}
	}
	ranks := int64(p.Shape.GPUCount())
	args := flags{
		{"port", []string{"5555"}}, {"http-host", []string{loopback}}, {"http-port", []string{"8080"}},
		{"chunk-size", []string{c.byKey[chunkSizeKey].Value}},
		{"l1-size-gb", []string{inGiB(ranks * p.LMCache.RankBytes)}},
		{"eviction-policy", []string{"LRU"}},
	}
	passed, err := parseFlags(s.file.LMCache.ServerArgs, Release{})
	if err != nil {
		return 0, err
	}
	args.override(passed...)
	n := numbers{flags: args}
	port := n.count("port", 0, math.MaxUint16)
	n.count("http-port", 0, math.MaxUint16)
	p.LMCache.RankBytes = int64(n.real("l1-size-gb", 0, 0.001, 1<<32)*gib) / ranks
	p.LMCache.RequestURL = baseURL(false, args.value("host"), args.value("port"))

	// The one beside vLLM is in the same Python environment, on the PATH or not.
	program := "lmcache"
	if beside, err := exec.LookPath(filepath.Join(filepath.Dir(p.Release.Path), program)); err == nil && p.Release.Path != "" {
		program = beside
	}
	p.Cache = &Process{
		Argv:       append([]string{program, "server"}, args.words()...),
		Env:        env.additions(),
		URL:        baseURL(false, args.value("http-host"), args.value("http-port")),
		HealthPath: "/healthcheck",
	}
	return port, n.err
}
