package promapi

import (
	"slices"
	"testing"

	"gpubooster/internal/promql"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
	"pgregory.net/rapid"
)

func TestValuesStayValues(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("a.*|\"'\\}{)(\n #é")))
	rapid.Check(t, func(t *rapid.T) {
		values, other := rapid.SliceOfN(text, 1, 3).Draw(t, "values"), text.Draw(t, "other")
		parsed, err := parser.NewParser(parser.Options{}).ParseMetricSelector(promql.Selector{}.Named("vllm:x").OneOf("l", values...).String())
		if err != nil || len(parsed) != 2 {
			t.Fatalf("got %v, %v", parsed, err)
		}
		for _, v := range append(values, other) {
			if got := promql.Selector(parsed).Matches(model.LabelSet{"__name__": "vllm:x", "l": model.LabelValue(v)}); got != slices.Contains(values, v) {
				t.Fatalf("%v matches %q: %t", parsed, v, got)
			}
		}
	})
}

func TestSelectorIsOnlyMatchers(t *testing.T) {
	for _, text := range []string{`a="b"} or up{c="d"`, `up`, `__name__="up"`, `a=b`, `{a="b"}[5m]`} {
		if s, err := ParseSelector(text); err == nil {
			t.Errorf("%s was read as %s", text, s)
		}
	}
}
