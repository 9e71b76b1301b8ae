package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/units"
	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"
)

// Engine says how to start vLLM. A zero field is not set, so that a profile, the
// file and the command line can be laid over one another.
type Engine struct {
	Profile            string            `yaml:"profile"`
	Model              string            `yaml:"model"`
	ServedModelName    string            `yaml:"served_model_name"`
	Host               string            `yaml:"host"`
	Port               Count             `yaml:"port"`
	TensorParallelSize Count             `yaml:"tensor_parallel_size"`
	Replicas           Count             `yaml:"replicas"`
	DownloadDir        string            `yaml:"download_dir"`
	TrustRemoteCode    bool              `yaml:"trust_remote_code"`
	APIKeyFile         string            `yaml:"api_key_file"`
	DrainTimeout       *Duration         `yaml:"drain_timeout"`
	VLLM               string            `yaml:"vllm"`
	Args               Arguments         `yaml:"args"`
	Env                map[string]string `yaml:"env"`
	LMCache            LMCache           `yaml:"lmcache"`
}

// LMCache says how the engine uses LMCache.
type LMCache struct {
	Mode      CacheMode `yaml:"mode"`
	ChunkSize Count     `yaml:"chunk_size"`
	// CPUSize is the host memory for each GPU.
	CPUSize    Size   `yaml:"cpu_size"`
	ConfigFile string `yaml:"config_file"`
	// ServerArgs are further flags of "lmcache server".
	ServerArgs Arguments `yaml:"server_args"`
}

// HasSettings reports whether anything but the mode is set.
func (l LMCache) HasSettings() bool {
	return l.ChunkSize != 0 || l.CPUSize != 0 || l.ConfigFile != "" || len(l.ServerArgs) > 0
}

// setDirectory makes relative paths start at dir. A model is a path only if it
// starts with a dot, since a name on the Hugging Face Hub has a slash too.
func (e *Engine) setDirectory(dir string) {
	paths := []*string{&e.DownloadDir, &e.APIKeyFile, &e.LMCache.ConfigFile}
	if strings.HasPrefix(e.Model, ".") {
		paths = append(paths, &e.Model)
	}
	if strings.Contains(e.VLLM, "/") {
		paths = append(paths, &e.VLLM)
	}
	for _, path := range paths {
		if dir != "." && *path != "" && !filepath.IsAbs(*path) && !strings.HasPrefix(*path, "~") {
			*path = filepath.Join(dir, *path)
		}
	}
}

// A CacheMode says where LMCache runs.
type CacheMode string

// The places where LMCache can run.
const (
	CacheInProcess CacheMode = "in-process"
	CacheServer    CacheMode = "server"
	CacheOff       CacheMode = "off"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *CacheMode) UnmarshalText(text []byte) error {
	*m = CacheMode(strings.ReplaceAll(strings.ToLower(string(text)), "_", "-"))
	if *m == "false" {
		*m = CacheOff
	}
	if !slices.Contains([]CacheMode{CacheInProcess, CacheServer, CacheOff}, *m) {
		return fmt.Errorf("%q is not a mode; write %s, %s or %s", text, CacheInProcess, CacheServer, CacheOff)
	}
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (m *CacheMode) UnmarshalYAML(n *yaml.Node) error { return scalar(n, m.UnmarshalText) }

// A Count is a whole number above 0, or 0 if it is not set.
type Count int

// UnmarshalText reads empty text, as in an empty variable, as not set.
func (c *Count) UnmarshalText(text []byte) error {
	digits := strings.TrimSpace(string(text))
	n, err := strconv.ParseUint(digits, 10, 31)
	if digits != "" && (err != nil || n == 0) {
		return fmt.Errorf("%q is not a whole number above 0", text)
	}
	*c = Count(n)
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Count) UnmarshalYAML(n *yaml.Node) error { return scalar(n, c.UnmarshalText) }

// A Size is an amount of memory in bytes. GB means GiB, as it does to LMCache
// and on a memory module.
type Size int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	word := strings.ToUpper(strings.ReplaceAll(string(text), " ", ""))
	n, err := units.ParseBase2Bytes(strings.TrimSuffix(strings.TrimSuffix(word, "B"), "I") + "iB")
	if err != nil || n <= 0 {
		return fmt.Errorf("%q is not a size; write it like 40GiB", text)
	}
	*s = Size(n)
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Size) UnmarshalYAML(n *yaml.Node) error { return scalar(n, s.UnmarshalText) }

// A Duration is a time that is not negative.
type Duration model.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	if (*model.Duration)(d).UnmarshalText(text) != nil {
		return fmt.Errorf("%q is not a duration; write it like 30s or 2m", text)
	}
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (d *Duration) UnmarshalYAML(n *yaml.Node) error { return scalar(n, d.UnmarshalText) }

// scalar gives the error of read a line.
func scalar(n *yaml.Node, read func([]byte) error) error {
	err := errors.New("expected a single value")
	if n.Kind == yaml.ScalarNode {
		err = read([]byte(n.Value))
	}
	if err != nil {
		return faultAt(n, "%v", err)
	}
	return nil
}
