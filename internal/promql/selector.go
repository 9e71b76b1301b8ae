package promql

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// A Selector is a list of label matchers. Prometheus' own printer quotes them, so no
// value can change the meaning of a query. Its methods never change their receiver.
type Selector []*labels.Matcher

// Metric returns a selector of any of the metric names.
func Metric(names ...string) Selector { return Selector{}.Named(names...) }

// Named adds a matcher for any of the metric names.
func (s Selector) Named(names ...string) Selector { return s.OneOf(model.MetricNameLabel, names...) }

// OneOf adds a matcher for any of the literal values.
func (s Selector) OneOf(label model.LabelName, values ...string) Selector {
	if len(values) == 1 {
		return s.With(labels.MatchEqual, label, values[0])
	}
	return s.With(labels.MatchRegexp, label, AnyOf(values...))
}

// AnyOf returns a regular expression for any of the literal values.
func AnyOf(values ...string) string {
	quoted := make([]string, len(values))
	for i, v := range values {
		quoted[i] = regexp.QuoteMeta(v)
	}
	return strings.Join(quoted, "|")
}

// Matching adds a matcher for a regular expression, or for a dashboard's variable.
func (s Selector) Matching(label model.LabelName, pattern string) Selector {
	return s.With(labels.MatchRegexp, label, pattern)
}

// Equal adds a matcher for each label of set.
func (s Selector) Equal(set model.LabelSet) Selector {
	for _, name := range slices.Sorted(maps.Keys(set)) {
		s = s.OneOf(name, string(set[name]))
	}
	return s
}

// With adds a matcher. Its regular expression is compiled only if Matches needs it.
func (s Selector) With(kind labels.MatchType, label model.LabelName, value string) Selector {
	return append(slices.Clip(s), &labels.Matcher{Type: kind, Name: string(label), Value: value})
}

// And adds the matchers of another selector.
func (s Selector) And(o Selector) Selector { return slices.Concat(s, o) }

// Without drops the matchers on labels for which drop is true.
func (s Selector) Without(drop func(model.LabelName) bool) Selector {
	return slices.DeleteFunc(slices.Clone(s), func(m *labels.Matcher) bool { return drop(model.LabelName(m.Name)) })
}

// Mentions reports whether s has a matcher on any of the labels.
func (s Selector) Mentions(names ...model.LabelName) bool {
	return slices.ContainsFunc(s, func(m *labels.Matcher) bool { return slices.Contains(names, model.LabelName(m.Name)) })
}

// Matches reports whether s selects a series.
func (s Selector) Matches(series model.LabelSet) bool {
	return !slices.ContainsFunc(s, func(m *labels.Matcher) bool { return !Accepts(m, series[model.LabelName(m.Name)]) })
}

// Accepts reports whether a value passes a matcher. None passes a malformed one.
func Accepts(m *labels.Matcher, value model.LabelValue) bool {
	if isRegexp := m.Type == labels.MatchRegexp || m.Type == labels.MatchNotRegexp; isRegexp && m.GetRegexString() == "" {
		var err error
		if m, err = labels.NewMatcher(m.Type, m.Name, m.Value); err != nil {
			return false
		}
	}
	return m.Matches(string(value))
}

// Over returns s as a range vector.
func (s Selector) Over(window time.Duration) string { return s.String() + "[" + Duration(window) + "]" }

// String returns s as an instant vector.
func (s Selector) String() string {
	var name string
	var matchers []string
	for _, m := range s {
		if m.Name == model.MetricNameLabel && m.Type == labels.MatchEqual && model.LegacyValidation.IsValidMetricName(m.Value) {
			name = m.Value
		} else {
			matchers = append(matchers, m.String())
		}
	}
	if name != "" && len(matchers) == 0 {
		return name
	}
	slices.Sort(matchers)
	return name + "{" + strings.Join(slices.Compact(matchers), ",") + "}"
}
