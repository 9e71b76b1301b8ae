package rules

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"gpubooster/internal/files"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"
)

const generatedBy = `Written by "booster-analyze rules". Change booster.yaml and run it again.`

type ruleFile struct {
	Groups []group `yaml:"groups"`
}

type group struct {
	Name     yaml.Node      `yaml:"name"`
	Interval model.Duration `yaml:"interval"`
	Rules    []rule         `yaml:"rules"`
}

func commented(value, comment string) yaml.Node {
	return yaml.Node{Kind: yaml.ScalarNode, Value: value, LineComment: comment}
}

type rule struct {
	rulefmt.Rule
	comment string
}

// MarshalYAML puts the comment above the rule and lays out its expression.
func (r rule) MarshalYAML() (any, error) {
	expr, err := parser.NewParser(parser.Options{}).ParseExpr(r.Expr)
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", r.Alert, r.Record, err)
	}
	var node yaml.Node
	if err := node.Encode(r.Rule); err != nil {
		return nil, err
	}
	key := slices.IndexFunc(node.Content, func(n *yaml.Node) bool { return n.Value == "expr" })
	if node.Content[key+1] = (&yaml.Node{Kind: yaml.ScalarNode, Value: layOut(expr)}); strings.Contains(node.Content[key+1].Value, "\n") {
		node.Content[key+1].Style = yaml.LiteralStyle
	}
	if labels := slices.IndexFunc(node.Content, func(n *yaml.Node) bool { return n.Value == "labels" }); labels >= 0 {
		node.Content[labels+1].Style = yaml.FlowStyle
	}
	node.HeadComment = r.comment
	return &node, nil
}

// file puts the objectives first, for the reader. Prometheus runs each group on
// its own, wherever it stands.
func (s *Set) file() ruleFile {
	groups := slices.Clone(s.groups)
	if i := slices.IndexFunc(groups, func(g group) bool { return g.Name.Value == objectivesGroup }); i > 0 {
		groups = slices.Insert(slices.Delete(groups, i, i+1), 0, s.groups[i])
	}
	return ruleFile{groups}
}

// Write writes the rules as a file for Prometheus' rule_files.
func (s *Set) Write(w io.Writer) error { return writeYAML(w, s.header(), s.file()) }

// Metadata is that of a Kubernetes object.
type Metadata struct {
	Name      string            `yaml:"name"`
	Namespace string            `yaml:"namespace,omitempty"`
	Labels    map[string]string `yaml:"labels,omitempty"`
}

// WriteKubernetes writes the rules as a PrometheusRule of the Prometheus operator.
func (s *Set) WriteKubernetes(w io.Writer, meta Metadata) error {
	return writeYAML(w, s.header(), struct {
		APIVersion string   `yaml:"apiVersion"`
		Kind       string   `yaml:"kind"`
		Metadata   Metadata `yaml:"metadata"`
		Spec       ruleFile `yaml:"spec"`
	}{"monitoring.coreos.com/v1", "PrometheusRule", meta, s.file()})
}

// File returns the output at path that one of a set's Write methods fills.
func File(path string, write func(io.Writer) error) files.Output {
	return files.Output{Path: path, Recognize: files.Prefix("# " + generatedBy), Write: write}
}

// ReportingPath returns where the rules of [Set.Reporting] go, beside the alerts at path.
// It is empty if path is not that of a YAML file.
func ReportingPath(path string) string {
	extension := filepath.Ext(path)
	if extension != ".yml" && extension != ".yaml" {
		return ""
	}
	return strings.TrimSuffix(path, extension) + ".reporting" + extension
}

func (s *Set) header() []string {
	lines := []string{generatedBy, "The names and bucket edges are those of current vLLM, with booster-exporter or dcgm-exporter. A tap is optional."}
	if s.writer.Fitted {
		lines[1] = "The names and bucket edges are those that the server had."
	}
	if len(s.alerts) == 0 {
		lines = append(lines, "Reports and dashboards read these records. No alert does.")
	} else if s.generator.cfg.Alerts.RunbookURL == "" {
		lines = append(lines, "The manual's runbook.md has an entry for each alert. Give --runbook-url to link to it.")
	}
	for _, u := range s.unfit {
		lines = append(lines, u.String())
	}
	for _, silent := range s.Silent {
		lines = append(lines, fmt.Sprintf("Left out: %s, since %s.", silent.Alert, silent.Reason))
	}
	return lines
}

func writeYAML[T any](w io.Writer, header []string, document T) error {
	if _, err := fmt.Fprintf(w, "# %s\n", strings.Join(header, "\n# ")); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(document), encoder.Close())
}

// validate reads the file back as Prometheus would, and runs every template.
func (s *Set) validate() error {
	var text bytes.Buffer
	if err := s.Write(&text); err != nil {
		return err
	}
	_, errs := rulefmt.Parse(text.Bytes(), false, model.LegacyValidation, parser.NewParser(parser.Options{}), slog.New(slog.DiscardHandler))
	for _, a := range s.alerts {
		_, err := s.expected(a, firing{})
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("the generated rules are not valid: %w", err)
	}
	return nil
}
