package plan

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpubooster/internal/config"
	"gpubooster/internal/yamlfile"
)

// LMCache is the use of LMCache that a plan comes to.
type LMCache struct {
	Mode config.CacheMode
	// RankBytes is the host memory that it takes for each GPU.
	RankBytes   int64
	ChunkTokens int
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
	var err error
	if p.LMCache.ChunkTokens, err = strconv.Atoi(chunk.Value); err != nil || p.LMCache.ChunkTokens < 1 {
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
	root, err := yamlfile.Plain(text, yamlfile.Settings)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if root.Kind != yaml.MappingNode && !yamlfile.IsNull(root) {
		return fmt.Errorf(`%s: expected "key: value" lines, each key once`, path)
	}
	c.inFile = map[string]string{}
	for pair := range slices.Chunk(root.Content, 2) {
		if c.inFile[pair[0].Value] = pair[1].Value; pair[1].Kind != yaml.ScalarNode {
			c.inFile[pair[0].Value] = "..."
		}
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
		p.LMCache.Settings = append(p.LMCache.Settings, Setting{key, maskVariable(variablePrefix+strings.ToUpper(key), s.Value), s.Source})
		p.Secrets = append(p.Secrets, secretsIn(key, s.Value)...)
	}
	if c.byKey["local_disk"].Value != "" && c.byKey["max_local_disk_size"].Value == "" {
		p.warn("LMCache's local_disk has no effect without max_local_disk_size")
	}
}
