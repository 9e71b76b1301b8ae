package catalog

import "testing"

func TestEveryFigureIsFoundByEitherName(t *testing.T) {
	for _, f := range append(Figures(), TTFT.Percentile(99.9)) {
		for _, name := range []string{f.Name, f.ShortName()} {
			if got, ok := FigureNamed(name); !ok || got != f {
				t.Errorf("%q names %v, want %v", name, got, f)
			}
		}
	}
	for _, name := range []string{"ttft_p0", "ttft_p100", "requests_p95", "ttft_p95_bytes"} {
		if f, ok := FigureNamed(name); ok {
			t.Errorf("%q names %v", name, f)
		}
	}
}
