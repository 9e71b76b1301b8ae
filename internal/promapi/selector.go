package promapi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/internal/promql"
)

// ParseSelector reads matchers such as `namespace="prod"`, with or without braces.
func ParseSelector(text string) (promql.Selector, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return nil, nil
	}
	braced := text
	if !strings.HasPrefix(text, "{") {
		braced = "{" + text + "}"
	}
	matchers, err := parser.NewParser(parser.Options{}).ParseMetricSelector(braced)
	if err == nil && promql.Selector(matchers).Mentions(model.MetricNameLabel) {
		err = errors.New("a selector cannot choose metric names")
	}
	if err != nil {
		return nil, fmt.Errorf(`bad selector %q: %w; write label matchers like namespace="prod",job=~"vllm.*"`, text, err)
	}
	return matchers, nil
}
