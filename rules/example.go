package rules

import (
	"regexp/syntax"
	"slices"

	"gpubooster/internal/promql"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
)

// fit returns the wanted labels, changed and added to so that they pass a selector.
func (s *story) fit(selector promql.Selector, wanted model.LabelSet) model.LabelSet {
	fitted := wanted.Clone()
	for _, m := range selector {
		name := model.LabelName(m.Name)
		if fitted[name] = s.pick(selector, name, 0, wanted[name]); fitted[name] == "" {
			delete(fitted, name)
		}
	}
	return fitted
}

// pick returns the nth value of a label that passes a selector, trying the
// wanted ones first.
func (s *story) pick(selector promql.Selector, name model.LabelName, n int, wanted ...model.LabelValue) model.LabelValue {
	candidates := slices.Clone(wanted)
	for _, m := range selector {
		if m.Name != string(name) {
			continue
		}
		if m.Type == labels.MatchEqual {
			candidates = append(candidates, model.LabelValue(m.Value))
		} else if re, err := syntax.Parse(m.Value, syntax.Perl); err == nil && m.Type == labels.MatchRegexp {
			candidates = append(candidates, examples(re.Simplify())...)
		}
	}
	var passing []model.LabelValue
	for _, c := range append(candidates, "other") {
		if accepts(selector, name, c) && !slices.Contains(passing, c) {
			passing = append(passing, c)
		}
	}
	if n >= len(passing) {
		s.impossible = true
		return ""
	}
	return passing[n]
}

// accepts reports whether a value passes a selector's matchers on one label.
func accepts(selector promql.Selector, name model.LabelName, value model.LabelValue) bool {
	return !slices.ContainsFunc(selector, func(m *labels.Matcher) bool {
		return m.Name == string(name) && !promql.Accepts(m, value)
	})
}

// examples returns a few strings that a simplified regular expression matches.
func examples(re *syntax.Regexp) (found []model.LabelValue) {
	const few = 8
	switch re.Op {
	case syntax.OpLiteral:
		return []model.LabelValue{model.LabelValue(re.Rune)}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return []model.LabelValue{"0", "1", "2"}
	case syntax.OpCharClass:
		for r := '!'; r <= '~'; r++ {
			for bounds := range slices.Chunk(re.Rune, 2) {
				if bounds[0] <= r && r <= bounds[1] {
					found = append(found, model.LabelValue(r))
				}
			}
		}
	case syntax.OpStar, syntax.OpQuest:
		found = append(examples(re.Sub[0]), "")
	case syntax.OpAlternate, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			found = append(found, examples(sub)...)
		}
	default: // A sequence, or an anchor, which is an empty one.
		found = []model.LabelValue{""}
		for _, sub := range re.Sub {
			var longer []model.LabelValue
			for _, tail := range examples(sub) {
				for _, head := range found {
					longer = append(longer, head+tail)
				}
			}
			found = longer[:min(few, len(longer))]
		}
	}
	return found[:min(few, len(found))]
}
