package report_test

import (
	"bytes"
	"encoding/base64"
	"encoding/xml"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"
	"pgregory.net/rapid"

	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// parse returns a page's elements in order, and its texts and attribute values.
func parse(t *testing.T, page string) (elements, texts []string) {
	t.Helper()
	root, err := html.Parse(strings.NewReader(page))
	if err != nil {
		t.Fatal(err)
	}
	for n := range root.Descendants() {
		if n.Type == html.TextNode {
			texts = append(texts, n.Data)
			continue
		}
		elements = append(elements, n.Data)
		for _, a := range n.Attr {
			elements, texts = append(elements, "@"+a.Key), append(texts, a.Val)
		}
	}
	return elements, texts
}

func count(texts []string, text string) int {
	return len(slices.DeleteFunc(slices.Clone(texts), func(s string) bool { return s != text }))
}

func TestNamesStayTextInHTML(t *testing.T) {
	wantElements, wantTexts := parse(t, write(t, report.FormatHTML, everything("harmless")))
	for _, name := range append([]string{"%s&amp;'"}, awkwardNames...) {
		elements, texts := parse(t, write(t, report.FormatHTML, everything(name)))
		if got, want := count(texts, name), count(wantTexts, "harmless"); got != want || !slices.Equal(elements, wantElements) {
			t.Errorf("%s is shown %d times, want %d; elements: %v", name, got, want, elements)
		}
	}
}

type subject struct {
	Schema int `json:"schema"`
	Name   string
}

func (s subject) Document() report.Document {
	d := everything(s.Name)
	d.Title = "A report"
	return d
}

func TestSavedMarkdownHasItsChartsAndNoOthers(t *testing.T) {
	dir := t.TempDir()
	for _, name := range awkwardNames {
		if _, err := report.Save(dir, "my report", subject{1, name}); err != nil {
			t.Fatal(err)
		}
		markdown, _ := os.ReadFile(filepath.Join(dir, "my report.md"))
		links := regexp.MustCompile(`\]\(my%20report_charts/([a-z0-9.-]+)\)`).FindAllStringSubmatch(string(markdown), -1)
		if images, _ := os.ReadDir(filepath.Join(dir, "my report_charts")); len(links) != 4 || len(images) != 4 || bytes.Contains(markdown, []byte(name)) {
			t.Fatalf("%d images for\n%s", len(images), markdown)
		}
		for _, link := range links {
			image, _ := os.ReadFile(filepath.Join(dir, "my report_charts", link[1]))
			var svg struct {
				Texts []string `xml:"text"`
			}
			if err := xml.Unmarshal(image, &svg); err != nil || !slices.Contains(svg.Texts, name) {
				t.Errorf("%s has %q: %v", link[1], svg.Texts, err)
			}
		}
	}
}

// paths returns the corners of each path of a class.
func paths(page, class string) (all [][][2]int) {
	for _, path := range regexp.MustCompile(`<path d="([^"]*)" class="`+class+`"`).FindAllStringSubmatch(page, -1) {
		var corners [][2]int
		for step := range strings.Lines(path[1]) {
			fields := strings.Fields(step)
			x, _ := strconv.Atoi(fields[1])
			y, _ := strconv.Atoi(fields[2])
			corners = append(corners, [2]int{x, y})
		}
		all = append(all, corners)
	}
	return all
}

func TestPlotsShowGapsAndBounds(t *testing.T) {
	one, bounded := new(figure.Exactly(1)), new(figure.Between(10, 99, 100))
	page := write(t, report.FormatHTML, only(report.Plot{
		Y: report.Axis{Log: true}, Targets: []report.Mark{{Value: 1}, {Value: 10}, {Value: 100}},
		Series: []report.Series{{Points: []report.Point{{X: 0, Y: one}, {X: 1, Y: one}, {X: 2}, {X: 3, Y: bounded}, {X: 4, Y: bounded}}}},
	}))
	targets, lines, bands := paths(page, "target"), paths(page, "line s0"), paths(page, "band s0")
	if len(lines) != 1 || len(bands) != 1 {
		t.Fatalf("lines %v, bands %v", lines, bands)
	}
	y1, y10, y100 := targets[0][0][1], targets[1][0][1], targets[2][0][1]
	if lines[0][1][0] >= bands[0][0][0] || lines[0][0][1] != y1 || bands[0][0][1] != y10 || bands[0][2][1] != y100 || math.Abs(float64(y1-2*y10+y100)) > 1 {
		t.Errorf("lines %v and bands %v against targets %v", lines, bands, targets)
	}
}

func TestStackedSeriesAddUp(t *testing.T) {
	flat := func(v float64) report.Series {
		return report.Series{Style: report.Stacked, Points: []report.Point{{X: 0, Y: new(figure.Exactly(v))}, {X: 1, Y: new(figure.Exactly(v))}}}
	}
	page := write(t, report.FormatHTML, only(report.Plot{Series: []report.Series{flat(2), flat(3)}, Targets: []report.Mark{{Value: 2}, {Value: 5}}}))
	if targets, top := paths(page, "target"), paths(page, "area s1")[0]; top[0][1] != targets[0][0][1] || top[2][1] != targets[1][0][1] {
		t.Errorf("the upper area is %v; 2 and 5 are at %v", top, targets)
	}
}

func TestHeatMapLeavesBlankWhatWasNotMeasured(t *testing.T) {
	at := func(minutes int64) time.Time { return time.Unix(60*minutes, 0) }
	page := write(t, report.FormatHTML, only(report.HeatMap{
		Edges: []time.Time{at(0), at(80), at(100)}, Rows: []report.HeatRow{{Values: []*float64{new(0.0), nil}}, {Values: []*float64{new(1.0), new(0.0)}}},
	}))
	cells, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(regexp.MustCompile(`base64,([^"]*)`).FindStringSubmatch(page)[1])))
	if err != nil {
		t.Fatal(err)
	}
	first, second := cells.Bounds().Dx()*79/100, cells.Bounds().Dx()*81/100
	_, _, _, idle := cells.At(first, 0).RGBA()
	if _, _, _, unknown := cells.At(second, 0).RGBA(); idle == 0 || unknown != 0 || cells.At(first, 0) != cells.At(second, 1) || cells.At(first, 0) == cells.At(first, 1) {
		t.Error("the cells are not those of the values")
	}
}

func TestAnyValuesStayInsideTheirPlot(t *testing.T) {
	values := rapid.OneOf(rapid.SampledFrom([]float64{0, 1, 1e-9, 1e15, math.Inf(1)}), rapid.Float64Range(1e-6, 1e6))
	rapid.Check(t, func(t *rapid.T) {
		s := report.Series{Style: report.Style(rapid.IntRange(0, 3).Draw(t, "style"))}
		for range rapid.IntRange(0, 4).Draw(t, "points") {
			a, b := values.Draw(t, "a"), values.Draw(t, "b")
			s.Points = append(s.Points, report.Point{X: values.Draw(t, "x"), Y: new(figure.Between(min(a, b), a, max(a, b)))})
		}
		axis := func() report.Axis { return report.Axis{Log: rapid.Bool().Draw(t, "log")} }
		page := write(t, report.FormatHTML, only(report.Plot{X: axis(), Y: axis(), Series: []report.Series{s}}))
		for _, corner := range slices.Concat(paths(page, `[a-z 0]+`)...) {
			if corner[0] < 0 || corner[0] > 1000 || corner[1] < 0 || corner[1] > 412 {
				t.Fatalf("a path reaches %v", corner)
			}
		}
	})
}
