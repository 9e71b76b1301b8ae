package changes

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

// Describe writes settings like "cache_dtype auto → fp8, replicas 2 → 4".
func Describe(settings []Setting) string {
	parts := make([]string, len(settings))
	for i, s := range settings {
		parts[i] = fmt.Sprintf("%s %s → %s", s.Name, cmp.Or(s.Before, "unset"), cmp.Or(s.After, "unset"))
	}
	return strings.Join(parts, ", ")
}

// Difference writes the difference of the means with its interval, like "+7 ms (+6.5 ms to +7.5 ms)".
func (m *Matched) Difference(unit catalog.Unit) string {
	signed := func(v float64) string {
		// The replicas' steps keep seven digits, so anything finer is rounding.
		if math.Abs(v) <= 1e-6*max(m.Before, m.After) {
			return "0"
		}
		if v < 0 {
			return "-" + report.Quantity(-v, unit)
		}
		return "+" + report.Quantity(v, unit)
	}
	return fmt.Sprintf("%s (%s to %s)", signed(m.After-m.Before), signed(m.Low), signed(m.High))
}
