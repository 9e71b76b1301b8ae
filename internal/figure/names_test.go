package figure

import (
	"testing"

	"gpubooster/internal/catalog"
)

func TestEveryFigureIsFoundByEitherName(t *testing.T) {
	for _, f := range append(All(), Percentile(catalog.TTFT, 99.9)) {
		for _, name := range []string{f.Name, f.ShortName()} {
			if got, ok := Named(name); !ok || got != f {
				t.Errorf("%q names %v, want %v", name, got, f)
			}
		}
	}
	for _, name := range []string{"ttft_p0", "ttft_p100", "requests_p95", "ttft_p95_bytes"} {
		if f, ok := Named(name); ok {
			t.Errorf("%q names %v", name, f)
		}
	}
}
