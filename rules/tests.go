package rules

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/promql"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	promengine "github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/template"
)

// The format of "promtool test rules".
type (
	testFile struct {
		RuleFiles []string       `yaml:"rule_files"`
		Interval  model.Duration `yaml:"evaluation_interval"`
		Order     []string       `yaml:"group_eval_order"`
		Tests     []testCase     `yaml:"tests"`
	}
	testCase struct {
		Name     string         `yaml:"name"`
		Interval model.Duration `yaml:"interval"`
		Series   []inputSeries  `yaml:"input_series"`
		Checks   []alertCheck   `yaml:"alert_rule_test,omitempty"`
		Queries  []queryCheck   `yaml:"promql_expr_test,omitempty"`
	}
	inputSeries struct {
		Series string `yaml:"series"`
		Values string `yaml:"values"`
	}
	alertCheck struct {
		At     model.Duration  `yaml:"eval_time"`
		Name   string          `yaml:"alertname"`
		Alerts []expectedAlert `yaml:"exp_alerts"`
	}
	queryCheck struct {
		At      model.Duration   `yaml:"eval_time"`
		Expr    string           `yaml:"expr"`
		Samples []expectedSample `yaml:"exp_samples"`
	}
	expectedSample struct {
		Labels string  `yaml:"labels"`
		Value  float64 `yaml:"value"`
	}
	expectedAlert struct {
		Labels      map[string]string `yaml:"exp_labels"`
		Annotations map[string]string `yaml:"exp_annotations"`
	}
)

// WriteTests writes a file for "promtool test rules" with a firing and a quiet
// case for every alert, and a third where the tap can replace the engine.
// ruleFileName is the path from it to the file of Write.
func (s *Set) WriteTests(w io.Writer, ruleFileName string) error {
	header := []string{generatedBy, `Run it with "promtool test rules".`}
	file := testFile{RuleFiles: []string{ruleFileName}, Interval: storyStep}
	for _, g := range s.groups {
		file.Order = append(file.Order, g.Name.Value)
	}
	for _, a := range s.alerts {
		goals := a.goals
		if goals == nil {
			goals = []goal{{}}
		}
		for _, o := range goals {
			tests, impossible, err := s.testsOf(a, o)
			if err != nil {
				return err
			}
			for _, name := range impossible {
				header = append(header, "Left out, since no made-up series fit: "+name+".")
			}
			file.Tests = append(file.Tests, tests...)
		}
	}
	return writeYAML(w, header, file)
}

// testsOf plays an alert's stories for one of its goals, or for the zero goal.
func (s *Set) testsOf(a alert, o goal) (tests []testCase, impossible []string, err error) {
	subject := a.name
	if a.goals != nil {
		subject += fmt.Sprintf(" (%s)", strings.TrimSpace(o.Name()+" "+string(o.labels()["target"])))
	}
	add := func(st *story, outcome string, alerts ...expectedAlert) {
		test := testCase{Name: fmt.Sprintf("%s %s. %s", subject, outcome, st.title), Interval: model.Duration(time.Minute), Series: st.inputs()}
		if st.impossible {
			impossible = append(impossible, test.Name)
			return
		}
		if s.hasTwin(a, o) {
			test.Queries = []queryCheck{s.checkAlone(a, o, alerts)}
		} else {
			test.Checks = []alertCheck{{storyEnd, a.name, alerts}}
		}
		tests = append(tests, test)
	}
	for _, c := range []struct {
		outcome string
		play    func(*story) firing
	}{{"fires", a.fires}, {"fires at the tap", a.firesAtTap}} {
		if c.play == nil {
			continue
		}
		loud := &story{w: s.writer, goal: o}
		f := c.play(loud)
		if a.goals != nil {
			f.labels = f.labels.Merge(o.labels())
		}
		want, err := s.expected(a, f)
		if err != nil {
			return nil, nil, err
		}
		// Another percentile of the same histogram may have paged first.
		loud.impossible = loud.impossible || a.isSymptom && s.hasTwin(alert{}, o)
		loud.impossible = loud.impossible || s.isSpared(a, o, f.labels)
		add(loud, c.outcome, want)
	}
	calm := &story{w: s.writer, goal: o}
	a.quiet(calm)
	add(calm, "is quiet")
	return tests, impossible, nil
}

// hasTwin reports whether a rule with a's name, or any rule if a has none, guards another
// percentile of o's histogram, and so may fire in o's stories too.
func (s *Set) hasTwin(a alert, o goal) bool {
	isTwin := func(other goal) bool {
		return other.Figure.IsLatency() && other.Figure.Signal == o.Figure.Signal && other.Figure != o.Figure
	}
	return slices.ContainsFunc(s.alerts, func(b alert) bool { return (a.name == "" || b.name == a.name) && slices.ContainsFunc(b.goals, isTwin) })
}

// checkAlone looks for a in ALERTS, which unlike an alertCheck can tell apart its goals.
func (s *Set) checkAlone(a alert, o goal, alerts []expectedAlert) queryCheck {
	firing := promql.Metric("ALERTS").Equal(model.LabelSet{
		model.AlertNameLabel: model.LabelValue(a.name), "alertstate": "firing", slaLabel: model.LabelValue(o.Name()),
	})
	// An alert loses a label whose template comes to nothing, but ALERTS keeps the template itself.
	ignored := []string{model.AlertNameLabel, "alertstate"}
	for _, name := range slices.Sorted(maps.Keys(s.generator.rule(a).Labels)) {
		if slices.ContainsFunc(alerts, func(want expectedAlert) bool { return want.Labels[name] == "" }) {
			ignored = append(ignored, name)
		}
	}
	check := queryCheck{At: storyEnd, Expr: fmt.Sprintf("count without (%s) (%s)", strings.Join(ignored, ", "), firing)}
	for _, want := range alerts {
		check.Samples = append(check.Samples, expectedSample{labels.NewBuilder(labels.FromMap(want.Labels)).Del(ignored...).Labels().String(), 1})
	}
	return check
}

// expected returns the alert as Prometheus sends it.
func (s *Set) expected(a alert, f firing) (expectedAlert, error) {
	set := plain(f.labels)
	rule, data := s.generator.rule(a), template.AlertTemplateData(set, nil, "", promengine.Sample{F: f.value})
	for _, templates := range []map[string]string{rule.Labels, rule.Annotations} {
		for name, text := range templates {
			expander := template.NewTemplateExpander(context.Background(), "{{$labels := .Labels}}{{$value := .Value}}"+text, a.name, data, 0, nil, nil, nil)
			expanded, err := expander.Expand()
			if err != nil {
				return expectedAlert{}, err
			}
			templates[name] = expanded
		}
	}
	maps.Copy(set, rule.Labels)
	maps.DeleteFunc(set, func(_, value string) bool { return value == "" })
	return expectedAlert{set, rule.Annotations}, nil
}
