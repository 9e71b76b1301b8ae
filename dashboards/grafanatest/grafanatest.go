// Package grafanatest reads dashboards and sends their queries as Grafana would, for tests.
package grafanatest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"gpubooster/dashboards"
)

// A Board is what the tests read of a dashboard, without the SDK's help.
type Board struct {
	UID, Title string
	Links      []struct{ URL string }
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []Panel
	// Text is the whole file.
	Text []byte `json:"-"`
}

// A Panel is one of a board, or the heading of a row.
type Panel struct {
	ID                       int
	Type, Title, Description string
	Datasource               struct{ UID string }
	GridPos                  struct{ X, Y, W, H int }
	Options                  struct{ Content string }
	FieldConfig              struct {
		Defaults struct {
			Unit       string
			Thresholds struct{ Steps []struct{ Value float64 } }
		}
		Overrides []struct {
			Properties []struct{ Value json.RawMessage }
		}
	}
	Targets []Target
}

// A Target is a query of a panel.
type Target struct {
	RefID, Expr, LegendFormat string
	Instant                   bool
	Datasource                struct{ UID string }
}

// Parse reads dashboards.
func Parse(t *testing.T, all []dashboards.Dashboard) []Board {
	t.Helper()
	boards := make([]Board, len(all))
	for i, d := range all {
		boards[i].Text = d.JSON
		if err := json.Unmarshal(d.JSON, &boards[i]); err != nil {
			t.Fatal(err)
		}
	}
	return boards
}

// Find returns the first panel with a title, in the row with another if that is not empty.
func Find(boards []Board, row, title string) (Panel, bool) {
	for _, b := range boards {
		var current string
		for _, p := range b.Panels {
			if p.Type == "row" {
				current = p.Title
			} else if p.Title == title && (row == "" || row == current) {
				return p, true
			}
		}
	}
	return Panel{}, false
}

// A Grafana sends a dashboard's queries as Grafana's Prometheus data source would.
type Grafana struct {
	URL      string
	From, To time.Time
	// chosen holds the values of the variables that are not set to All.
	chosen map[string][]string
}

// Choosing returns g with some values of a variable chosen.
func (g Grafana) Choosing(variable string, values ...string) Grafana {
	chosen := map[string][]string{variable: values}
	maps.Insert(chosen, maps.All(g.chosen))
	g.chosen = chosen
	return g
}

var (
	// reference matches each of Grafana's three spellings of a variable.
	reference   = regexp.MustCompile(`\$(\w+)|\[\[(\w+)(?::\w+)?\]\]|\$\{(\w+)(?::([^}]+))?\}`)
	regexSyntax = regexp.MustCompile(`[\\^$*+?.()|\[\]{}/]`)
	labelValues = regexp.MustCompile(`^label_values\((.+),\s*(\w+)\)$`)
)

// Interpolate replaces the variables in a query.
func (g Grafana) Interpolate(t *testing.T, b Board, text string) string {
	t.Helper()
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		m := reference.FindStringSubmatch(ref)
		name := m[1] + m[2] + m[3]
		switch name {
		case "1": // A group of label_replace. Grafana leaves unknown names alone.
			return ref
		case "__range":
			return fmt.Sprintf("%.0fs", g.To.Sub(g.From).Seconds())
		case "__range_s":
			return fmt.Sprintf("%.0f", g.To.Sub(g.From).Seconds())
		case "__rate_interval":
			return "2m"
		}
		for _, v := range b.Templating.List {
			if v.Name != name {
				continue
			}
			if g.chosen[name] == nil {
				return v.AllValue
			}
			var escaped []string
			for _, value := range g.chosen[name] {
				escaped = append(escaped, regexSyntax.ReplaceAllString(value, `\$0`))
			}
			pattern := "(" + strings.Join(escaped, "|") + ")"
			if m[4] == "regex" {
				return pattern
			}
			quoted := strconv.Quote(pattern) // The data source's own format is made for a string in double quotes.
			return quoted[1 : len(quoted)-1]
		}
		t.Errorf("%s: %s is undefined", b.UID, ref)
		return ref
	})
}

func (g Grafana) api(t *testing.T) v1.API {
	t.Helper()
	client, err := api.NewClient(api.Config{Address: g.URL})
	if err != nil {
		t.Fatal(err)
	}
	return v1.NewAPI(client)
}

// Options returns the values that a variable offers.
func (g Grafana) Options(t *testing.T, b Board, name string) (values []string) {
	t.Helper()
	for _, v := range b.Templating.List {
		if v.Name != name {
			continue
		}
		m := labelValues.FindStringSubmatch(g.Interpolate(t, b, v.Query))
		if m == nil {
			t.Fatalf("Grafana cannot read %s", v.Query)
		}
		found, _, _, err := g.api(t).LabelValues(t.Context(), m[2], []string{m[1]}, g.From, g.To)
		if err != nil {
			t.Fatalf("%s: %v", v.Query, err)
		}
		for _, value := range found {
			values = append(values, string(value))
		}
	}
	return values
}

var legendLabel = regexp.MustCompile(`\{\{(\w+)\}\}`)

// Run returns the values of a query by legend. All must be finite, and no two
// lines may have one legend.
func (g Grafana) Run(t *testing.T, b Board, p Panel, q Target) map[string][]float64 {
	t.Helper()
	var result model.Value
	var warnings v1.Warnings
	var err error
	if expr := g.Interpolate(t, b, q.Expr); q.Instant {
		result, warnings, _, err = g.api(t).Query(t.Context(), expr, g.To)
	} else {
		result, warnings, _, err = g.api(t).QueryRange(t.Context(), expr, v1.Range{Start: g.From, End: g.To, Step: g.To.Sub(g.From) / 30})
	}
	if err != nil || len(warnings) > 0 {
		t.Fatalf("%s: %v %v\n%s", p.Title, err, warnings, q.Expr)
	}
	matrix, _ := result.(model.Matrix)
	if vector, ok := result.(model.Vector); ok {
		for _, s := range vector {
			matrix = append(matrix, &model.SampleStream{Metric: s.Metric, Values: []model.SamplePair{{Value: s.Value}}})
		}
	}
	lines := map[string][]float64{}
	for _, s := range matrix {
		legend := s.Metric.String()
		if q.LegendFormat != "" {
			legend = strings.Join(strings.Fields(legendLabel.ReplaceAllStringFunc(q.LegendFormat, func(l string) string {
				return string(s.Metric[model.LabelName(strings.Trim(l, "{}"))])
			})), " ")
		}
		if legend == "" || lines[legend] != nil {
			t.Errorf("%s: the legend %q does not tell %s apart", p.Title, legend, s.Metric)
		}
		for _, point := range s.Values {
			if v := float64(point.Value); math.IsNaN(v) || math.IsInf(v, 0) || v < 0 {
				t.Errorf("%s: %s is %g", p.Title, legend, v)
			}
			lines[legend] = append(lines[legend], float64(point.Value))
		}
	}
	return lines
}

// A Reading is the last value of each of a panel's lines, by legend, and its
// verdict as the panel's own mappings spell it.
type Reading struct {
	Values map[string]float64
	// Verdict is that of the deployment called Worst.
	Verdict, Worst string
}

// Read runs the queries of a panel, which Find finds.
func (g Grafana) Read(t *testing.T, boards []Board, row, title string) Reading {
	t.Helper()
	i := slices.IndexFunc(boards, func(b Board) bool { _, ok := Find([]Board{b}, row, title); return ok })
	if i < 0 {
		t.Fatalf("no panel is called %q", title)
	}
	p, _ := Find(boards, row, title)
	r := Reading{Values: map[string]float64{}}
	for _, q := range p.Targets {
		for legend, values := range g.Run(t, boards[i], p, q) {
			r.Values[legend] = values[len(values)-1]
			// A tile has the worst deployment's verdict under that deployment's name.
			if strings.HasPrefix(q.Expr, "bottomk") {
				r.Worst = legend
			}
		}
	}
	if code, isTile := r.Values[r.Worst]; isTile {
		delete(r.Values, r.Worst)
		var mappings []struct {
			Options map[string]struct{ Text string }
		}
		if err := json.Unmarshal(p.FieldConfig.Overrides[0].Properties[0].Value, &mappings); err != nil {
			t.Fatal(err)
		}
		r.Verdict = mappings[0].Options[fmt.Sprint(code)].Text
	}
	return r
}

// Want requires a value, within a relative tolerance.
func (r Reading) Want(t *testing.T, legend string, want, tolerance float64) {
	t.Helper()
	if got, ok := r.Values[legend]; !ok || math.Abs(got-want) > tolerance*want {
		t.Errorf("%s is not within %g%% of %g: %v", legend, 100*tolerance, want, r.Values)
	}
}

// WantVerdict requires a verdict, or none if want is empty.
func (r Reading) WantVerdict(t *testing.T, want string) {
	t.Helper()
	if r.Verdict != want {
		t.Errorf("the verdict is %q, want %q: %v", r.Verdict, want, r.Values)
	}
}
