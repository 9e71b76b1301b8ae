package gate

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/figure"
	"gpubooster/loadtest/compare"
)

// defaultLimit is the share by which a figure may be worse than its baseline.
const defaultLimit = 0.05

// A Limit sets how far some figures may regress.
type Limit struct {
	figures []figure.Figure // None stands for all.
	named   bool            // The one figure was named in full, and so must be there.
	share   float64
	off     bool
}

// UnmarshalText reads [FIGURE=]PERCENT or FIGURE=off. FIGURE may be a pattern such as *_p99.
func (l *Limit) UnmarshalText(text []byte) error {
	*l = Limit{}
	name, value, hasName := strings.Cut(strings.ToLower(strings.ReplaceAll(string(text), " ", "")), "=")
	if !hasName {
		value = name
	} else if l.figures, l.named = figuresNamed(name); len(l.figures) == 0 {
		return fmt.Errorf("%q is no figure to compare; use throughput, total_throughput, request_rate, or ttft, tpot, itl or e2e with a statistic, as in ttft_mean, ttft_p95 or 'ttft_*'", name)
	}
	if l.off = hasName && value == "off"; l.off {
		return nil
	}
	number, isPercent := strings.CutSuffix(value, "%") // A bare 0.1 could be 10% or a tenth of 1%.
	var err error
	if l.share, err = strconv.ParseFloat(number+"e-2", 64); err != nil || !isPercent || l.share < 0 {
		return fmt.Errorf("expected a percentage with its sign, as in 10%% or ttft_p99=12.5%%, or FIGURE=off; got %q", text)
	}
	return nil
}

func figuresNamed(name string) (figures []figure.Figure, exact bool) {
	if f, ok := figure.Named(name); ok && compare.IsComparable(f) {
		return []figure.Figure{f}, true
	}
	return slices.DeleteFunc(compare.Figures(), func(f figure.Figure) bool {
		matches, _ := path.Match(name, f.ShortName()) // A bad pattern matches nothing.
		return !matches
	}), false
}

// A rule is the limit that holds for one figure.
type rule struct {
	figure   figure.Figure
	share    float64
	required bool
}

// resolve gives each figure the most specific limit, and of equals the last.
func resolve(limits []Limit) (rules []rule, off []string) {
	figures := compare.Figures()
	var general, patterns, named []Limit
	for _, l := range limits {
		switch {
		case l.named:
			if named = append(named, l); !slices.Contains(figures, l.figures[0]) {
				figures = append(figures, l.figures[0])
			}
		case l.figures != nil:
			patterns = append(patterns, l)
		default:
			general = append(general, l)
		}
	}
	for _, f := range figures {
		holds := Limit{share: defaultLimit}
		for _, l := range slices.Concat(general, patterns, named) {
			if l.figures == nil || slices.Contains(l.figures, f) {
				holds = l
			}
		}
		if holds.off {
			off = append(off, f.ShortName())
		} else {
			rules = append(rules, rule{f, holds.share, holds.named})
		}
	}
	return rules, off
}
