package rules

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql"
	"github.com/prometheus/prometheus/template"

	"gpubooster/internal/query"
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
		subject := a.name
		if a.goal != nil {
			subject += fmt.Sprintf(" (%s %s)", a.goal.Name(), a.goal.target())
		}
		add := func(st *story, outcome string, alerts ...expectedAlert) {
			name := fmt.Sprintf("%s %s. %s", subject, outcome, st.title)
			if st.impossible {
				header = append(header, "Left out, since no made-up series fit the selectors: "+name+".")
				return
			}
			test := testCase{Name: name, Interval: model.Duration(time.Minute), Series: st.inputs()}
			if s.hasTwin(a) {
				test.Queries = []queryCheck{a.checkAlone(alerts)}
			} else {
				test.Checks = []alertCheck{{storyEnd, a.name, alerts}}
			}
			file.Tests = append(file.Tests, test)
		}

		for _, c := range []struct {
			outcome string
			play    func(*story) firing
		}{{"fires", a.fires}, {"fires at the tap", a.firesAtTap}} {
			if c.play == nil {
				continue
			}
			loud := newStory(s.writer, a.goal)
			want, err := a.expected(c.play(loud))
			if err != nil {
				return err
			}
			add(loud, c.outcome, want)
		}
		calm := newStory(s.writer, a.goal)
		a.quiet(calm)
		add(calm, "is quiet")
	}
	return writeYAML(w, header, file)
}

// hasTwin reports whether a rule of the same name guards another percentile of
// the same histogram, and so may fire in a's stories too.
func (s *Set) hasTwin(a alert) bool {
	return a.goal != nil && slices.ContainsFunc(s.alerts, func(b alert) bool {
		return b.name == a.name && b.goal.Figure.Signal == a.goal.Figure.Signal && b.goal.Figure != a.goal.Figure
	})
}

// checkAlone looks for a in ALERTS, which unlike an alertCheck can tell apart
// the rules of one name.
func (a alert) checkAlone(alerts []expectedAlert) queryCheck {
	firing := query.Selector{}.Named("ALERTS").Equal(model.LabelSet{
		model.AlertNameLabel: model.LabelValue(a.name), "alertstate": "firing", "sla": model.LabelValue(a.goal.Name()),
	})
	check := queryCheck{At: storyEnd, Expr: fmt.Sprintf("count without (alertname, alertstate) (%s)", firing)}
	for _, want := range alerts {
		check.Samples = append(check.Samples, expectedSample{labels.FromMap(want.Labels).String(), 1})
	}
	return check
}

// expected returns the alert as Prometheus sends it.
func (a alert) expected(f firing) (expectedAlert, error) {
	set := map[string]string{}
	for name, value := range f.labels {
		set[string(name)] = string(value)
	}
	rule, data := a.rule(), template.AlertTemplateData(set, nil, "", promql.Sample{F: f.value})
	for name, text := range rule.Annotations {
		expander := template.NewTemplateExpander(context.Background(), "{{$labels := .Labels}}{{$value := .Value}}"+text, a.name, data, 0, nil, nil, nil)
		expanded, err := expander.Expand()
		if err != nil {
			return expectedAlert{}, err
		}
		rule.Annotations[name] = expanded
	}
	maps.Copy(set, rule.Labels)
	return expectedAlert{set, rule.Annotations}, nil
}
