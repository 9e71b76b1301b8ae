package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promql"
)

// Labels that the rules give to an alert.
const (
	SeverityLabel  model.LabelName = "severity"
	ComponentLabel model.LabelName = "component"
)

// Alerts says what alerts link to and how they are labelled for routing.
type Alerts struct {
	RunbookURL, PageURL, GrafanaURL Link
	// Labels are set on every alert, as far as no override sets them.
	Labels    model.LabelSet
	Overrides []AlertOverride
}

// An AlertOverride sets labels on some alerts. For each label, the first override that matches and names it wins.
type AlertOverride struct {
	// Match chooses alerts by their deployment, name, component and default severity.
	Match  promql.Selector
	Labels model.LabelSet
}

// A Link is an absolute address for a person to open. It has no password, query or fragment, and no slash at its end.
type Link string

// UnmarshalText implements encoding.TextUnmarshaler. Its errors never quote the text, which may hold a password.
func (l *Link) UnmarshalText(text []byte) error {
	u, err := url.Parse(string(text))
	switch {
	case err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https"}, u.Scheme):
		return errors.New("a link is a whole address, like https://example.com/path")
	case u.User != nil:
		return errors.New("a link must not hold a user or a password, since every notification shows it")
	case strings.ContainsAny(string(text), "?#"):
		return errors.New("a link must end before any ? or #, since alerts add their own")
	}
	*l = Link(strings.TrimRight(u.String(), "/"))
	return nil
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *Link) UnmarshalYAML(n *yaml.Node) error {
	if err := l.UnmarshalText([]byte(n.Value)); err != nil {
		return faultAt(n, "%v", err)
	}
	return nil
}

// alertsSection is the "alerts" key.
type alertsSection struct {
	RunbookURL Link      `yaml:"runbook_url"`
	PageURL    Link      `yaml:"page_url"`
	GrafanaURL Link      `yaml:"grafana_url"`
	Labels     yaml.Node `yaml:"labels"`
	Overrides  []struct {
		Match  yaml.Node `yaml:"match"`
		Labels yaml.Node `yaml:"labels"`
	} `yaml:"overrides"`
}

func (section *alertsSection) read(s deployment.Scheme) (a Alerts, err error) {
	a = Alerts{RunbookURL: section.RunbookURL, PageURL: section.PageURL, GrafanaURL: section.GrafanaURL}
	if a.Labels, err = readAlertLabels(&section.Labels, s); err != nil {
		return a, err
	}
	for i, entry := range section.Overrides {
		match, matchErr := readMatch(&entry.Match, s, model.AlertNameLabel, ComponentLabel, SeverityLabel)
		labels, labelsErr := readAlertLabels(&entry.Labels, s)
		if err := cmp.Or(matchErr, labelsErr); err != nil {
			return a, err
		}
		if len(match) == 0 || len(labels) == 0 {
			return a, fmt.Errorf(`entry %d of alerts.overrides needs a "match" and "labels", like {match: {namespace: staging}, labels: {severity: warning}}`, i+1)
		}
		a.Overrides = append(a.Overrides, AlertOverride{match, labels})
	}
	return a, nil
}

func readAlertLabels(n *yaml.Node, s deployment.Scheme) (labels model.LabelSet, err error) {
	all, err := entries(n)
	for _, e := range all {
		name, value := model.LabelName(e.key.Value), model.LabelValue(e.value.Value)
		if e.value.Tag == "!!null" {
			value = ""
		}
		if err := checkAlertLabel(name, value, s); err != nil {
			return nil, faultAt(e.key, "%v", err)
		}
		labels = labels.Merge(model.LabelSet{name: value})
	}
	return labels, err
}

// AddAlertLabels sets labels on every alert, in place of those of alerts.labels with the same names.
func (c *Config) AddAlertLabels(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		name, value := model.LabelName(key), model.LabelValue(labels[key])
		if err := checkAlertLabel(name, value, c.Scheme); err != nil {
			return err
		}
		c.Alerts.Labels = c.Alerts.Labels.Merge(model.LabelSet{name: value})
	}
	return nil
}

// checkAlertLabel refuses the labels that tell one alert from another. With one value for all,
// two alerts would collide, and Prometheus would then send neither.
func checkAlertLabel(name model.LabelName, value model.LabelValue, s deployment.Scheme) error {
	taken := s.ByEngine().With(deployment.RelayLabels...).With(
		model.AlertNameLabel, "alertstate", ComponentLabel, "sla", "target", deployment.PoolLabel, "gpu", "uuid", catalog.XIDLabel)
	switch {
	case !model.LegacyValidation.IsValidLabelName(string(name)) || strings.HasPrefix(string(name), model.ReservedLabelPrefix):
		return fmt.Errorf("%q is not a label name; use letters, digits and underscores", name)
	case slices.Contains(taken, name):
		return fmt.Errorf("alerts have their own %q label; choose another name, or set it in Prometheus' external_labels", name)
	case value == "" || !value.IsValid():
		return fmt.Errorf("the label %q needs a text as its value", name)
	default:
		return nil
	}
}
