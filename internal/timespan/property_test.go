package timespan

import (
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

func TestSpansAgreeWithSetsOfInstants(t *testing.T) {
	spans := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Span {
		from := model.Time(rapid.IntRange(0, 40).Draw(t, "from"))
		return Span{from, from + model.Time(rapid.IntRange(0, 9).Draw(t, "length"))}
	}), 0, 6)
	has := func(s []Span, at model.Time) bool {
		return slices.ContainsFunc(s, func(s Span) bool { return s.From < at && at <= s.To })
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := spans.Draw(t, "a"), spans.Draw(t, "b")
		sum, rest := Join(a, 0).Plus(Join(b, 0)), Join(a, 0).Minus(Join(b, 0))
		for at := range model.Time(50) {
			if has(sum, at) != (has(a, at) || has(b, at)) || has(rest, at) != (has(a, at) && !has(b, at)) {
				t.Fatalf("at %d: sum %v, rest %v", at, sum, rest)
			}
		}
	})
}

func TestGridCoversItsRangeOnAlignedEdges(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := model.Time(rapid.Int64Range(1e9, 2e9).Draw(t, "from"))
		span := Span{from, from + model.Time(rapid.Int64Range(30_000, 1e7).Draw(t, "length"))}
		g := NewGrid(span, time.Minute)
		if g.Whole() != span {
			t.Fatalf("grid covers %v", g.Whole())
		}
		for i := range g.Len() {
			tile := g.At(i)
			if d := tile.Duration(); d < 30*time.Second || d > 90*time.Second && g.Len() > 1 || d >= 2*time.Minute || i > 0 && tile.From%60_000 != 0 || g.Index(tile.To) != i {
				t.Fatalf("tile %d is %v", i, tile)
			}
		}
	})
}
