package report

import (
	"math"
	"strings"
	"testing"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
)

func TestNumbersNeverMislead(t *testing.T) {
	for _, c := range [][2]string{
		{Bounded(figure.Between(0, 0.297, 0.3), catalog.Seconds), "at most 300 ms"},
		{Bounded(figure.Between(60, 60, math.Inf(1)), catalog.Seconds), "above 60 s"},
		{Bounded(figure.Between(0.1, 0.24, 0.25), catalog.Seconds), "100 to 250 ms"},
		{Bounded(figure.Between(0.75, 0.8, 1), catalog.Seconds), "750 ms to 1 s"},
		{Against(figure.Exactly(0.49996), 0.5, catalog.Ratio), "49.996%"},
		{Quantity(0.9998, catalog.Ratio), "99.98%"},
		{Quantity(22327.4, catalog.TokensPerSecond), "22,327 tok/s"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const name = "<script>a|b\"c\n# *x* _y_ a_b \x1b[2J"
	d := Document{Sections: []Section{{Blocks: []Block{Table{Columns: []Column{{Title: "Model"}}, Rows: [][]Text{Cells(name)}}}}}}
	var markdown, text strings.Builder
	if err := WriteMarkdown(&markdown, d); err != nil {
		t.Fatal(err)
	}
	if want := `| &lt;script\>a\|b"c \# \*x\* \_y\_ a_b  \[2J |`; !strings.Contains(markdown.String(), want) {
		t.Errorf("got\n%s\nwant %s", &markdown, want)
	}
	if err := WriteText(&text, d); err != nil {
		t.Fatal(err)
	}
	if want := `<script>a|b"c # *x* _y_ a_b  [2J`; !strings.Contains(text.String(), want) {
		t.Errorf("got %q, want %q", &text, want)
	}
}
