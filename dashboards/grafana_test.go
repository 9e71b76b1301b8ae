package dashboards_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"gpubooster/dashboards"
	"gpubooster/internal/config"
	"gpubooster/internal/query"
	"gpubooster/internal/timespan"
)

// A board is what the tests read of a dashboard, without the SDK's help.
type board struct {
	UID, Title string
	Links      []struct{ URL string }
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []panel
	text   []byte
}

type panel struct {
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
	Targets []target
}

type target struct {
	RefID, Expr, LegendFormat string
	Instant                   bool
	Datasource                struct{ UID string }
}

func loadConfig(t *testing.T, yaml string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "booster.yaml")
	if err := os.WriteFile(path, []byte(yaml), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// generate returns the dashboards of a configuration, fitted to a server if one is given.
func generate(t *testing.T, yaml string, fitTo *grafana) []board {
	t.Helper()
	cfg := loadConfig(t, yaml)
	if fitTo != nil {
		cfg.Prometheus.URL = fitTo.url
	}
	client, scope, err := query.Connect(cfg)
	w := query.Writer{Inventory: query.Expected(), Scope: scope}
	if err == nil && fitTo != nil {
		w.Inventory, err = client.Inventory(t.Context(), scope, timespan.Span{From: model.Time(fitTo.from.UnixMilli()), To: model.Time(fitTo.to.UnixMilli())})
	}
	if err != nil {
		t.Fatal(err)
	}
	all, err := dashboards.Generate(cfg, w)
	if err != nil {
		t.Fatal(err)
	}
	boards := make([]board, len(all))
	for i, d := range all {
		boards[i].text = d.JSON
		if err := json.Unmarshal(d.JSON, &boards[i]); err != nil {
			t.Fatal(err)
		}
	}
	return boards
}

// find returns the first panel with a title, in the row with another if that is not empty.
func find(boards []board, row, title string) (panel, bool) {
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
	return panel{}, false
}

// A grafana sends a dashboard's queries as Grafana's Prometheus data source would.
type grafana struct {
	url      string
	from, to time.Time
	// chosen holds the values of the variables that are not set to All.
	chosen map[string][]string
}

func (g grafana) choosing(variable string, values ...string) grafana {
	g.chosen = map[string][]string{variable: values}
	return g
}

var (
	// reference matches each of Grafana's three spellings of a variable.
	reference   = regexp.MustCompile(`\$(\w+)|\[\[(\w+)(?::\w+)?\]\]|\$\{(\w+)(?::([^}]+))?\}`)
	regexSyntax = regexp.MustCompile(`[\\^$*+?.()|\[\]{}/]`)
	labelValues = regexp.MustCompile(`^label_values\((.+),\s*(\w+)\)$`)
)

func (g grafana) interpolate(t *testing.T, b board, text string) string {
	t.Helper()
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		m := reference.FindStringSubmatch(ref)
		name := m[1] + m[2] + m[3]
		switch name {
		case "1": // A group of label_replace. Grafana leaves unknown names alone.
			return ref
		case "__range":
			return fmt.Sprintf("%.0fs", g.to.Sub(g.from).Seconds())
		case "__range_s":
			return fmt.Sprintf("%.0f", g.to.Sub(g.from).Seconds())
		case "__rate_interval":
			return "2m"
		}
		for _, v := range b.Templating.List {
			if v.Name != name || m[4] != "regex" {
				continue
			}
			if g.chosen[name] == nil {
				return v.AllValue
			}
			var escaped []string
			for _, value := range g.chosen[name] {
				escaped = append(escaped, regexSyntax.ReplaceAllString(value, `\$0`))
			}
			return "(" + strings.Join(escaped, "|") + ")"
		}
		t.Errorf("%s: %s is undefined or lacks the regex format", b.UID, ref)
		return ref
	})
}

func (g grafana) api(t *testing.T) v1.API {
	t.Helper()
	client, err := api.NewClient(api.Config{Address: g.url})
	if err != nil {
		t.Fatal(err)
	}
	return v1.NewAPI(client)
}

// options returns the values that a variable offers.
func (g grafana) options(t *testing.T, b board, name string) (values []string) {
	t.Helper()
	for _, v := range b.Templating.List {
		if v.Name != name {
			continue
		}
		m := labelValues.FindStringSubmatch(g.interpolate(t, b, v.Query))
		if m == nil {
			t.Fatalf("Grafana cannot read %s", v.Query)
		}
		found, _, _, err := g.api(t).LabelValues(t.Context(), m[2], []string{m[1]}, g.from, g.to)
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

// run returns the values of a query by legend. All must be finite, and no two
// lines may have one legend.
func (g grafana) run(t *testing.T, b board, p panel, q target) map[string][]float64 {
	t.Helper()
	var result model.Value
	var warnings v1.Warnings
	var err error
	if expr := g.interpolate(t, b, q.Expr); q.Instant {
		result, warnings, _, err = g.api(t).Query(t.Context(), expr, g.to)
	} else {
		result, warnings, _, err = g.api(t).QueryRange(t.Context(), expr, v1.Range{Start: g.from, End: g.to, Step: time.Minute})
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
			legend = strings.TrimSpace(legendLabel.ReplaceAllStringFunc(q.LegendFormat, func(l string) string {
				return string(s.Metric[model.LabelName(strings.Trim(l, "{}"))])
			}))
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

// A reading is the last value of each of a panel's lines, by legend, and its
// verdict as the panel's own mappings spell it.
type reading struct {
	values  map[string]float64
	verdict string
}

func (g grafana) read(t *testing.T, boards []board, row, title string) reading {
	t.Helper()
	i := slices.IndexFunc(boards, func(b board) bool { _, ok := find([]board{b}, row, title); return ok })
	if i < 0 {
		t.Fatalf("no panel is called %q", title)
	}
	p, _ := find(boards, row, title)
	r := reading{values: map[string]float64{}}
	for _, q := range p.Targets {
		for legend, values := range g.run(t, boards[i], p, q) {
			r.values[legend] = values[len(values)-1]
		}
	}
	if code, ok := r.values["verdict"]; ok {
		var mappings []struct {
			Options map[string]struct{ Text string }
		}
		if err := json.Unmarshal(p.FieldConfig.Overrides[0].Properties[0].Value, &mappings); err != nil {
			t.Fatal(err)
		}
		r.verdict = mappings[0].Options[fmt.Sprint(code)].Text
	}
	return r
}

func (r reading) want(t *testing.T, legend string, want, tolerance float64) {
	t.Helper()
	if got, ok := r.values[legend]; !ok || math.Abs(got-want) > tolerance*want {
		t.Errorf("%s is not within %g%% of %g: %v", legend, 100*tolerance, want, r.values)
	}
}

func (r reading) wantVerdict(t *testing.T, want string) {
	t.Helper()
	if r.verdict != want {
		t.Errorf("the verdict is %q, want %q: %v", r.verdict, want, r.values)
	}
}
