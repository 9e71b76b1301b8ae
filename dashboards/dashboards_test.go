package dashboards_test

import (
	"encoding/json"
	"errors"
	"flag"
	"image"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/prometheus/prometheus/promql/parser"

	"gpubooster/dashboards"
	"gpubooster/dashboards/grafanatest"
	"gpubooster/internal/config"
	"gpubooster/internal/figure"
)

var update = flag.Bool("update", false, "write the generated files")

//go:generate go test -run TestDefaultsAreCurrent . -update

func TestDefaultsAreCurrent(t *testing.T) {
	const dir = "json"
	cfg := config.Default()
	w := dashboards.Recorded(defaultWriter(t, cfg))
	if *update {
		if _, err := dashboards.Save(dir, cfg, w); err != nil {
			t.Fatal(err)
		}
	}
	all, err := dashboards.Generate(cfg, w)
	if files, _ := os.ReadDir(dir); err != nil || len(all) != 4 || len(files) != 4 {
		t.Fatalf("%d dashboards and %d files, want 4 of each (%v)", len(all), len(files), err)
	}
	for _, d := range all {
		path := filepath.Join(dir, d.UID+".json")
		if got, err := os.ReadFile(path); err != nil || string(got) != string(d.JSON) {
			t.Errorf("%s is out of date; run make generate (%v)", path, err)
		}
	}
}

func everyFigure() string {
	lines := []string{"objectives:"}
	for _, f := range figure.All() {
		lines = append(lines, f.Name+": {max: 1}")
	}
	return strings.Join(lines, "\n  ")
}

func TestStructure(t *testing.T) {
	for name, yaml := range map[string]string{
		"defaults":     "",
		"every figure": everyFigure(),
		"overrides":    overrides,
		"selectors":    `{prometheus: {selector: 'team="$model",tier=~"[[instance]]|a$"'}, gpus: {engine_label: pod, gpu_label: exported_pod}}`,
	} {
		t.Run(name, func(t *testing.T) {
			checkStructure(t, generate(t, yaml, nil))
			checkStructure(t, generateRecorded(t, yaml))
		})
	}
}

func checkStructure(t *testing.T, boards []grafanatest.Board) {
	t.Helper()
	plugins.RegisterDefaultPlugins()
	var urls []string
	for _, b := range boards {
		if len(b.UID) < 8 || len(b.UID) > 40 || slices.Contains(urls, "/d/"+b.UID) {
			t.Errorf("the uid %q must be unique and 8 to 40 characters long", b.UID)
		}
		urls = append(urls, "/d/"+b.UID)
	}
	for _, b := range boards {
		checkSchema(t, b)
		checkLayout(t, b)
		linked := []string{"/d/" + b.UID}
		for _, l := range b.Links {
			linked = append(linked, l.URL)
		}
		if !slices.Equal(slices.Sorted(slices.Values(linked)), slices.Sorted(slices.Values(urls))) {
			t.Errorf("%s links to %v", b.UID, linked[1:])
		}
		if v := b.Templating.List[0]; v.Name != "datasource" || v.Type != "datasource" || v.Query != "prometheus" {
			t.Errorf("%s starts with the variable %+v", b.UID, v)
		}
		for _, p := range b.Panels {
			checkPanel(t, b, p)
		}
	}
}

//nolint:staticcheck // The dashboards are in the classic model.
func checkSchema(t *testing.T, b grafanatest.Board) {
	t.Helper()
	// The strict decoder returns an empty list on success, and decodes no panel.
	err := new(dashboard.Dashboard).UnmarshalJSONStrict(b.Text)
	if list, ok := errors.AsType[cog.BuildErrors](err); err != nil && (!ok || len(list) > 0) {
		t.Errorf("%s: %v", b.UID, err)
	}
	var d dashboard.Dashboard
	if err := json.Unmarshal(b.Text, &d); err != nil {
		t.Fatal(err)
	}
	if err := d.Validate(); err != nil {
		t.Errorf("%s: %v", b.UID, err)
	}
	if d.Id != nil || strings.Contains(string(b.Text), "__inputs") {
		t.Errorf("%s has an id or inputs, which provisioning cannot take", b.UID)
	}
}

func checkLayout(t *testing.T, b grafanatest.Board) {
	t.Helper()
	var placed []image.Rectangle
	var ids []int
	var area, bottom int
	for _, p := range b.Panels {
		g := p.GridPos
		r := image.Rect(g.X, g.Y, g.X+g.W, g.Y+g.H)
		if r.Empty() || g.X < 0 || r.Max.X > 24 || slices.ContainsFunc(placed, r.Overlaps) {
			t.Errorf("%s: %q at %v is off the grid or covers another", b.UID, p.Title, r)
		}
		if p.ID == 0 || slices.Contains(ids, p.ID) {
			t.Errorf("%s: %q has the id %d", b.UID, p.Title, p.ID)
		}
		placed, ids, area, bottom = append(placed, r), append(ids, p.ID), area+g.W*g.H, max(bottom, r.Max.Y)
	}
	if area != 24*bottom {
		t.Errorf("%s has holes", b.UID)
	}
}

func checkPanel(t *testing.T, b grafanatest.Board, p grafanatest.Panel) {
	t.Helper()
	if p.Type == "row" || p.Type == "text" {
		return
	}
	types := []string{"timeseries", "stat", "state-timeline", "heatmap", "table"}
	units := []string{"short", "cps", "si:tok/s", "s", "percentunit", "bytes", "watt", "celsius", "joule", "hertz"}
	if !slices.Contains(types, p.Type) || !slices.Contains(units, p.FieldConfig.Defaults.Unit) ||
		p.Title == "" || p.Description == "" || len(p.Targets) == 0 || p.Datasource.UID != "${datasource}" {
		t.Errorf("%s: incomplete panel %+v", b.UID, p)
	}
	var refs []string
	for _, q := range p.Targets {
		if q.Datasource.UID != "${datasource}" || q.RefID == "" || slices.Contains(refs, q.RefID) {
			t.Errorf("%s: bad query %+v", p.Title, q)
		}
		refs = append(refs, q.RefID)
		g := grafanatest.Grafana{From: start, To: end}.Choosing("model", oddModel)
		if _, err := parser.NewParser(parser.Options{}).ParseExpr(g.Interpolate(t, b, q.Expr)); err != nil {
			t.Errorf("%s: %v\n%s", p.Title, err, q.Expr)
		}
	}
}

func TestThresholdsFollowTheObjectives(t *testing.T) {
	boards := generate(t, "{objectives: {ttft_p95: 750ms, cache_hit_ratio: 30%}, models: {small: {objectives: {throughput: 10}}}}", nil)
	for _, tc := range []struct {
		row, title string
		want       []float64
	}{
		{"TTFT", "TTFT p95", []float64{0.75}},
		{"Hits", "Cache hit ratio", []float64{0.3}},
		{"Traffic", "Throughput", nil}, // It would be wrong for one model.
		{"Objectives, over time", `Throughput ≥ 10 tok/s for {model_name="small"} over time`, []float64{10}},
	} {
		p, ok := grafanatest.Find(boards, tc.row, tc.title)
		var got []float64
		for i, step := range p.FieldConfig.Defaults.Thresholds.Steps {
			if i > 0 {
				got = append(got, step.Value)
			}
		}
		if !ok || !slices.Equal(got, tc.want) {
			t.Errorf("%s (found: %t) has thresholds %v, want %v", tc.title, ok, got, tc.want)
		}
	}
}
