package backtest

import (
	"fmt"
	"path"
	"slices"
	"time"

	"gpubooster/internal/files"
	"gpubooster/internal/yamlfile"

	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 8 << 20

var promQL = parser.NewParser(parser.Options{})

// Rules are valid rule files.
type Rules struct {
	Files []File
	// Interval is that of the groups that state none. Zero means a minute, as
	// in Prometheus.
	Interval time.Duration
}

// A File is a rule file, or one of the resources or documents in it.
type File struct {
	Name   string
	Groups []rulefmt.RuleGroup
}

// ReadFiles loads the files at the paths.
func ReadFiles(paths ...string) (*Rules, error) {
	all := &Rules{}
	for i, name := range paths {
		if slices.Contains(paths[:i], name) {
			return nil, fmt.Errorf("the rule file %s is given twice", name)
		}
		text, err := files.Head(name, maxFileBytes+1)
		if err != nil {
			return nil, fmt.Errorf("cannot read a rule file: %w", err)
		}
		rules, err := Load(name, text)
		if err != nil {
			return nil, err
		}
		all.Files = append(all.Files, rules.Files...)
	}
	return all, nil
}

// Load validates a Prometheus rule file, or Kubernetes manifests of which it
// takes the PrometheusRules. Errors start with name.
func Load(name string, text []byte) (*Rules, error) {
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, too large for a rule file", name, maxFileBytes>>20)
	}
	documents, err := yamlfile.Documents(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	rules := &Rules{}
	for _, document := range documents {
		var m manifest
		if document.Kind != yaml.MappingNode || document.Decode(&m) != nil {
			return nil, fmt.Errorf("%s:%d: %s", name, document.Line, expectedForm)
		}
		switch {
		case m.Kind != "":
			err = rules.addManifest(name, m)
		case len(documents) == 1:
			err = rules.add(name, text) // As written, so that errors have the file's line numbers.
		default:
			err = rules.addNode(fmt.Sprintf("%s (document at line %d)", name, document.Line), document)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(rules.Files) == 0 {
		return nil, fmt.Errorf("%s has no rules; %s", name, expectedForm)
	}
	return rules, nil
}

const expectedForm = `expected YAML with a list "groups", or a Kubernetes PrometheusRule`

// A manifest is a Kubernetes resource, or a list of them.
type manifest struct {
	Kind     string
	Metadata struct{ Namespace, Name string }
	Spec     yaml.Node
	Items    []manifest
}

func (r *Rules) addManifest(name string, m manifest) error {
	for _, item := range m.Items {
		if err := r.addManifest(name, item); err != nil {
			return err
		}
	}
	if m.Kind != "PrometheusRule" || m.Spec.IsZero() {
		return nil
	}
	dropThanosField(&m.Spec)
	return r.addNode(fmt.Sprintf("%s (spec of %s)", name, path.Join(m.Metadata.Namespace, m.Metadata.Name)), &m.Spec)
}

// dropThanosField removes the one field of a PrometheusRule's groups that
// Prometheus does not know, as the operator does.
func dropThanosField(spec *yaml.Node) {
	for _, groups := range spec.Content {
		for _, group := range groups.Content {
			for i := 0; i+1 < len(group.Content); i += 2 {
				if group.Content[i].Value == "partial_response_strategy" {
					group.Content = slices.Delete(group.Content, i, i+2)
				}
			}
		}
	}
}

func (r *Rules) addNode(name string, node *yaml.Node) error {
	text, err := yaml.Marshal(node)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return r.add(name, text)
}

func (r *Rules) add(name string, text []byte) error {
	parsed, errs := rulefmt.Parse(text, false, model.UTF8Validation, promQL, promslog.NewNopLogger())
	if len(errs) > 0 {
		return fmt.Errorf("%s: %w", name, errs[0])
	}
	if slices.ContainsFunc(r.Files, func(f File) bool { return f.Name == name }) {
		return fmt.Errorf("%s is there twice", name)
	}
	if len(parsed.Groups) > 0 {
		r.Files = append(r.Files, File{name, parsed.Groups})
	}
	return nil
}
