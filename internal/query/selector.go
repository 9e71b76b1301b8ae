package query

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/promql/parser"
)

// A Selector is a list of label matchers. Queries are built from it as syntax
// trees and printed by Prometheus' own printer, so no value can change their
// meaning. Its methods never change their receiver.
type Selector []*labels.Matcher

// ParseSelector reads matchers such as `namespace="prod"`, with or without braces.
func ParseSelector(text string) (Selector, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	braced := text
	if !strings.HasPrefix(text, "{") {
		braced = "{" + text + "}"
	}
	matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(braced)
	if err == nil && slices.ContainsFunc(matchers, func(m *labels.Matcher) bool { return m.Name == model.MetricNameLabel }) {
		err = errors.New("a selector cannot choose metric names")
	}
	if err != nil {
		return nil, fmt.Errorf(`bad selector %q: %w; write label matchers like namespace="prod",job=~"vllm.*"`, text, err)
	}
	return matchers, nil
}

// OneOf adds a matcher for any of the literal values.
func (s Selector) OneOf(label model.LabelName, values ...string) Selector {
	if len(values) == 1 {
		return s.with(labels.MatchEqual, label, values[0])
	}
	quoted := make([]string, len(values))
	for i, v := range values {
		quoted[i] = regexp.QuoteMeta(v)
	}
	return s.with(labels.MatchRegexp, label, strings.Join(quoted, "|"))
}

// Matching adds a matcher for a regular expression, or a dashboard's variable.
func (s Selector) Matching(label model.LabelName, pattern string) Selector {
	return s.with(labels.MatchRegexp, label, pattern)
}

// Except adds a matcher for none of the literal values.
func (s Selector) Except(label model.LabelName, values ...string) Selector {
	s = s.OneOf(label, values...)
	s[len(s)-1].Type = map[labels.MatchType]labels.MatchType{labels.MatchEqual: labels.MatchNotEqual, labels.MatchRegexp: labels.MatchNotRegexp}[s[len(s)-1].Type]
	return s
}

// Named adds a matcher for any of the metric names.
func (s Selector) Named(names ...string) Selector { return s.OneOf(model.MetricNameLabel, names...) }

// Equal adds a matcher for each label of set.
func (s Selector) Equal(set model.LabelSet) Selector {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		s = s.OneOf(name, string(set[name]))
	}
	return s
}

func (s Selector) with(kind labels.MatchType, label model.LabelName, value string) Selector {
	return append(slices.Clip(s), &labels.Matcher{Type: kind, Name: string(label), Value: value})
}

// Without drops the matchers on labels for which drop is true.
func (s Selector) Without(drop func(model.LabelName) bool) Selector {
	return slices.DeleteFunc(slices.Clone(s), func(m *labels.Matcher) bool { return drop(model.LabelName(m.Name)) })
}

// Matches reports whether a selector from ParseSelector selects the series.
func (s Selector) Matches(series model.LabelSet) bool {
	return !slices.ContainsFunc(s, func(m *labels.Matcher) bool { return !m.Matches(string(series[model.LabelName(m.Name)])) })
}

// Now returns s as an instant vector.
func (s Selector) Now() *parser.VectorSelector {
	vector := &parser.VectorSelector{LabelMatchers: s}
	for _, m := range s {
		if m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual && model.LegacyValidation.IsValidMetricName(m.Value) {
			vector.Name = m.Value
		}
	}
	return vector
}

// Over returns s as a range vector.
func (s Selector) Over(window time.Duration) parser.Expr {
	return &parser.MatrixSelector{VectorSelector: s.Now(), Range: window}
}

func (s Selector) String() string { return s.Now().String() }

// Call applies a PromQL function.
func Call(function string, args ...parser.Expr) parser.Expr {
	return &parser.Call{Func: parser.Functions[function], Args: args}
}
