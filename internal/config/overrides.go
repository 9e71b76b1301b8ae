package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/slo"
)

// An Override changes the objectives of some deployments.
type Override struct {
	// Match chooses them by model_name and the identity labels.
	Match promql.Selector
	Edits Edits
	// ScalesToZero says that they are meant to have no pods at times.
	ScalesToZero bool
}

// deploymentsSection is the "deployments" key.
type deploymentsSection struct {
	Labels       *[]model.LabelName `yaml:"labels"`
	PodLabel     model.LabelName    `yaml:"pod_label"`
	RoleLabel    model.LabelName    `yaml:"role_label"`
	ScalesToZero bool               `yaml:"scales_to_zero"`
}

// overrideSection is an entry of "models" or of "overrides".
type overrideSection struct {
	Match        yaml.Node `yaml:"match"`
	Objectives   yaml.Node `yaml:"objectives"`
	ScalesToZero bool      `yaml:"scales_to_zero"`
}

func (f *file) scheme() (deployment.Scheme, error) {
	s := deployment.DefaultScheme()
	if f.Deployments.Labels != nil {
		s.Identity = promql.Labels{}.With(*f.Deployments.Labels...)
	}
	s.Pod, s.Role = cmp.Or(f.Deployments.PodLabel, s.Pod), f.Deployments.RoleLabel
	s.EngineLabel, s.GPULabel = cmp.Or(f.GPUs.EngineLabel, f.GPUs.GPULabel), cmp.Or(f.GPUs.GPULabel, f.GPUs.EngineLabel)
	for _, name := range s.Identity.With(s.Pod, s.Role, s.EngineLabel, s.GPULabel) {
		if name != "" && !model.LegacyValidation.IsValidLabelName(string(name)) {
			return s, fmt.Errorf("%q is not a label name; use letters, digits and underscores, as Prometheus shows the label", name)
		}
	}
	if slices.ContainsFunc(s.Identity, catalog.IsOwnLabel) || slices.Contains(s.Identity, "") {
		return s, fmt.Errorf("deployments.labels has %s; list only labels that the scrape adds, such as namespace", s.Identity)
	}
	return s, nil
}

// overrides returns those of "models", with whole names before patterns, and then those of "overrides".
func (f *file) overrides(s deployment.Scheme) (all []Override, err error) {
	names := slices.Sorted(maps.Keys(f.Models))
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(strings.Count(a, "*"), strings.Count(b, "*")) })
	add := func(match promql.Selector, section overrideSection) error {
		edits, err := readEdits(&section.Objectives)
		all = append(all, Override{match, edits, section.ScalesToZero})
		return err
	}
	for _, name := range names {
		section := f.Models[name]
		if !section.Match.IsZero() {
			return nil, faultAt(&section.Match, `"match" belongs in an entry of "overrides"`)
		}
		if err := add(matchPattern(nil, catalog.ModelLabel, name), section); err != nil {
			return nil, err
		}
	}
	for i, section := range f.Overrides {
		match, err := readMatch(&section.Match, s)
		if err == nil && len(match) == 0 {
			err = fmt.Errorf(`entry %d of "overrides" needs a "match", like {namespace: staging}`, i+1)
		}
		if err = cmp.Or(err, add(match, section)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// readMatch takes the labels of a deployment, and any further ones.
func readMatch(n *yaml.Node, s deployment.Scheme, further ...model.LabelName) (match promql.Selector, err error) {
	all, err := entries(n)
	for _, e := range all {
		name := model.LabelName(e.key.Value)
		if name == "model" {
			name = catalog.ModelLabel
		}
		if !slices.Contains(s.ByDeployment().With(further...), name) {
			return nil, faultAt(e.key, "%q does not tell deployments apart; match on model or one of %s, or add it to deployments.labels", name, s.Identity.With(further...))
		}
		if e.value.Kind != yaml.ScalarNode {
			return nil, faultAt(e.value, "expected a value, or a pattern like llama-*")
		}
		match = matchPattern(match, name, e.value.Value)
	}
	return match, err
}

// matchPattern adds a matcher for a value in which * stands for any text.
func matchPattern(s promql.Selector, label model.LabelName, pattern string) promql.Selector {
	if !strings.Contains(pattern, "*") {
		return s.OneOf(label, pattern)
	}
	return s.Matching(label, strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*"))
}

// For returns the objectives of a deployment. For each figure, the first override that matches and names it wins.
func (c *Config) For(id deployment.ID) []slo.Objective {
	objectives := c.Objectives
	for _, o := range slices.Backward(c.Overrides) {
		if o.Match.Matches(id.Series()) {
			objectives = o.Edits.apply(objectives)
		}
	}
	return objectives
}

// ForLoadTest returns the objectives of a model that is in no cluster or namespace. Availability is
// left out: it is a share of a server's time, and a load test sees an outage as failed requests.
func (c *Config) ForLoadTest(name string) []slo.Objective {
	isAvailability := func(o slo.Objective) bool { return o.Figure == figure.Availability }
	return slices.DeleteFunc(slices.Clone(c.For(deployment.ID{Model: name})), isAvailability)
}

// OfModel returns every objective that a model may have, wherever it runs.
func (c *Config) OfModel(name string) []slo.Objective {
	all := slices.Clone(c.Objectives)
	for _, o := range c.Overrides {
		onModel := o.Match.Without(func(label model.LabelName) bool { return label != catalog.ModelLabel })
		if onModel.Matches(deployment.ID{Model: name}.Series()) {
			all = append(all, o.Edits.apply(nil)...)
		}
	}
	return all
}

// A Goal is an objective with the deployments that have it.
type Goal struct {
	slo.Objective
	For deployment.Choice
}

// Goals lists every objective of every deployment. No deployment has two goals on one figure.
func (c *Config) Goals() (goals []Goal) {
	var figures []figure.Figure
	for _, o := range c.All() {
		if !slices.Contains(figures, o.Figure) {
			figures = append(figures, o.Figure)
		}
	}
	for _, f := range figures {
		var taken []promql.Selector
		for _, o := range c.Overrides {
			if edit, names := o.Edits.find(f); names {
				if !edit.Off {
					goals = append(goals, Goal{edit.Objective, deployment.Choice{Only: o.Match, Except: taken}})
				}
				taken = append(slices.Clip(taken), o.Match)
			}
		}
		for _, o := range c.Objectives {
			if o.Figure == f {
				goals = append(goals, Goal{o, deployment.Choice{Except: taken}})
			}
		}
	}
	return goals
}

// All returns the general objectives and those of every override.
func (c *Config) All() []slo.Objective {
	all := slices.Clone(c.Objectives)
	for _, o := range c.Overrides {
		all = append(all, o.Edits.apply(nil)...)
	}
	return all
}

// ScalingToZero returns the deployments that are meant to have no pods at times.
func (c *Config) ScalingToZero() (choices []deployment.Choice) {
	for _, o := range c.Overrides {
		if o.ScalesToZero {
			choices = append(choices, deployment.Choice{Only: o.Match})
		}
	}
	return choices
}

// UseProfile adds the objectives that a launch profile implies, unless the file names them.
func (c *Config) UseProfile(name string) {
	if strings.HasPrefix(name, "deepseek-r1-") {
		c.usePreset()
	}
}

func (c *Config) usePreset() {
	c.Objectives = c.edits.apply(slices.Concat(slo.Defaults(), slo.Saturated()))
}
