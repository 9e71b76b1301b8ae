// Package config reads booster.yaml, the one file behind every command.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"

	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/files"
	"gpubooster/internal/slo"
	"gpubooster/internal/yamlfile"
)

// DefaultPath is read, if it exists, when no file is named.
const DefaultPath = "booster.yaml"

// DefaultPrometheusURL is where "booster up" listens.
const DefaultPrometheusURL = "http://127.0.0.1:9090"

const maxFileBytes = 1 << 20

// Config is a whole file with its defaults filled in.
type Config struct {
	// Path is empty if no file was read.
	Path       string
	Prometheus Prometheus
	GPUs       GPUs
	Engine     Engine
	Alerts     Alerts
	Scheme     deployment.Scheme
	// Objectives hold for each deployment, as far as no override changes them.
	Objectives []slo.Objective
	Overrides  []Override
	// edits are what the file says of Objectives.
	edits Edits
}

// Prometheus says where history is and which of it counts.
type Prometheus struct {
	URL      string                      `yaml:"url"`
	Tenant   string                      `yaml:"tenant"`
	Selector Located                     `yaml:"selector"`
	HTTP     promconfig.HTTPClientConfig `yaml:"-"`
}

// GPUs says which GPUs belong to the engines.
type GPUs struct {
	Selector Located `yaml:"selector"`
	// EngineLabel and GPULabel name the labels whose values are equal on a
	// replica and on its GPUs. Config.Scheme has them with their defaults.
	EngineLabel model.LabelName `yaml:"engine_label"`
	GPULabel    model.LabelName `yaml:"gpu_label"`
	// ReservedMemory is the share of a GPU's memory that engines take at start,
	// or 0 if the data is to say.
	ReservedMemory Share `yaml:"reserved_memory"`
	// HourlyPrice is what one GPU costs, in any currency, or 0 if it is not known.
	HourlyPrice Price `yaml:"hourly_price"`
}

// A Price is an amount of money above 0.
type Price float64

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Price) UnmarshalText(text []byte) error {
	v, err := strconv.ParseFloat(string(text), 64)
	if err != nil || !(v > 0 && v < 1e12) {
		return errors.New("a price is a number above 0 with no currency sign, like 2.50")
	}
	*p = Price(v)
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (p *Price) UnmarshalYAML(n *yaml.Node) error {
	if err := p.UnmarshalText([]byte(n.Value)); err != nil {
		return faultAt(n, "%v", err)
	}
	return nil
}

// A Share is a ratio above 0, written like 0.5 or 50%.
type Share float64

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Share) UnmarshalYAML(n *yaml.Node) error {
	v, err := parseTarget(strings.TrimSpace(n.Value), catalog.Ratio)
	if err != nil {
		return faultAt(n, "%v", err)
	}
	if v == 0 {
		return faultAt(n, "a share must be above 0; remove the line for the default")
	}
	*s = Share(v)
	return nil
}

// Located is text that another package checks, with its line for the message.
type Located struct {
	Text string
	Line int
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *Located) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind != yaml.ScalarNode {
		return faultAt(n, "expected text; put it in single quotes")
	}
	*l = Located{n.Value, n.Line}
	return nil
}

// Default returns the configuration of an empty file.
func Default() *Config {
	return &Config{
		Prometheus: Prometheus{URL: DefaultPrometheusURL, HTTP: promconfig.DefaultHTTPClientConfig},
		Scheme:     deployment.DefaultScheme(), Objectives: slo.Defaults(),
	}
}

// Load reads the file at path. An empty path stands for DefaultPath, which need
// not exist.
func Load(path string) (*Config, error) {
	named := path != ""
	if !named {
		path = DefaultPath
	}
	text, err := files.Head(path, maxFileBytes+1)
	if errors.Is(err, fs.ErrNotExist) && !named {
		return Default(), nil
	}
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, too large for a configuration file", path)
	}
	c, err := Parse(text)
	if err != nil {
		return nil, locate(path, err)
	}
	c.Path = path
	c.Prometheus.HTTP.SetDirectory(filepath.Dir(path))
	c.Engine.setDirectory(filepath.Dir(path))
	return c, nil
}

type file struct {
	Prometheus  yaml.Node                  `yaml:"prometheus"`
	GPUs        GPUs                       `yaml:"gpus"`
	Engine      Engine                     `yaml:"engine"`
	Alerts      alertsSection              `yaml:"alerts"`
	Deployments deploymentsSection         `yaml:"deployments"`
	Preset      Located                    `yaml:"preset"`
	Objectives  yaml.Node                  `yaml:"objectives"`
	Models      map[string]overrideSection `yaml:"models"`
	Overrides   []overrideSection          `yaml:"overrides"`
}

// Parse reads the text of a file. Unlike Load, it leaves relative paths as they are.
func Parse(text []byte) (*Config, error) {
	root, err := yamlfile.Plain(text, yamlfile.Settings)
	if err != nil {
		return nil, err
	}
	var f file
	if err := decode(root, &f); err != nil {
		return nil, err
	}
	c := Default()
	if err := decodePrometheus(&f.Prometheus, &c.Prometheus); err != nil {
		return nil, err
	}
	c.GPUs, c.Engine = f.GPUs, f.Engine
	if c.Scheme, err = f.scheme(); err != nil {
		return nil, err
	}
	if c.Alerts, err = f.Alerts.read(c.Scheme); err != nil {
		return nil, err
	}
	if c.edits, err = readEdits(&f.Objectives); err != nil {
		return nil, err
	}
	c.Objectives = c.edits.apply(c.Objectives)
	c.UseProfile(f.Engine.Profile)
	if f.Preset.Text == slo.SaturatedPreset {
		c.usePreset()
	} else if f.Preset.Text != "" {
		return nil, faultAt(&yaml.Node{Line: f.Preset.Line}, "unknown preset %q; the only one is %s", f.Preset.Text, slo.SaturatedPreset)
	}
	if c.Overrides, err = f.overrides(c.Scheme); f.Deployments.ScalesToZero {
		c.Overrides = append(c.Overrides, Override{ScalesToZero: true})
	}
	return c, err
}

// decodePrometheus reads our keys and Prometheus' own from one mapping.
func decodePrometheus(n *yaml.Node, p *Prometheus) error {
	if yamlfile.IsNull(n) {
		return nil
	}
	type allKeys struct {
		Ours   Prometheus                  `yaml:",inline"`
		Theirs promconfig.HTTPClientConfig `yaml:",inline"`
	}
	if err := checkKeys(n, reflect.TypeFor[allKeys]()); err != nil {
		return err
	}
	if err := checkProxy(n); err != nil {
		return err
	}
	if err := n.Decode(p); err != nil {
		return err
	}
	if err := n.Decode(&p.HTTP); err != nil {
		if _, typed := errors.AsType[*yaml.TypeError](err); !typed {
			return faultAt(n, "%v", err)
		}
		return err
	}
	if a := p.HTTP.Authorization; a != nil && strings.HasPrefix(string(a.Credentials), "${") {
		return faultAt(n, "variables are not expanded; put the token in a file and name it with credentials_file")
	}
	return nil
}

// checkProxy refuses a malformed proxy_url, here or under oauth2, before Prometheus'
// decoder can quote it with its password.
func checkProxy(n *yaml.Node) error {
	all, _ := entries(n) // The decoder names what is no mapping.
	for _, e := range all {
		if e.key.Value == "proxy_url" {
			if _, err := url.Parse(e.value.Value); err != nil {
				return faultAt(e.value, "proxy_url is not a URL like http://proxy:3128 (percent-encode any punctuation in a password)")
			}
		} else if err := checkProxy(e.value); err != nil {
			return err
		}
	}
	return nil
}

// Blame puts the file and line before an error about a setting, unless the
// setting came from a flag.
func (c *Config) Blame(setting Located, err error) error {
	if setting.Line == 0 {
		return err
	}
	return fmt.Errorf("%s:%d: %w", c.Path, setting.Line, err)
}
