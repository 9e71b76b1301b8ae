package dashboards

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/heatmap"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	statpanel "github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/statetimeline"
	"github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/text"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
	"github.com/grafana/grafana-foundation-sdk/go/units"

	"gpubooster/internal/catalog"
	"gpubooster/internal/slo"
)

// Provisioning ignores "__inputs", so the data source is a variable.
var datasource = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

var grafanaUnits = map[catalog.Unit]string{
	catalog.Count: units.Short, catalog.Tokens: units.Short, catalog.PerSecond: units.CountsPerSecond,
	catalog.TokensPerSecond: "si:tok/s", catalog.Seconds: units.Seconds, catalog.Ratio: units.PercentUnit,
	catalog.Bytes: units.BytesIEC, catalog.Watts: units.Watt, catalog.Celsius: units.Celsius,
	catalog.Joules: units.Joule, catalog.Hertz: units.Hertz,
}

// chosen returns a pattern for what is chosen in a variable. It holds a NUL so
// that protect can tell it from anything a user wrote.
func chosen(variable string) string { return "\x00" + variable }

var (
	quotedChoice = regexp.MustCompile(`"\\x00(\w+)"`)
	quotedString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	defuse       = strings.NewReplacer(`"$1"`, `"$1"`, "$", `\x24`, "[[", `\x5b\x5b`)
)

// protect prepares PromQL for Grafana's interpolation. The data source's default
// escaping leaves double quotes alone, so a variable goes into a raw string, where
// only the regular expression needs escaping. Other strings must not look like
// variables.
func protect(expr string) string {
	return quotedChoice.ReplaceAllString(quotedString.ReplaceAllStringFunc(expr, defuse.Replace), "`$${$1:regex}`")
}

// protectVariableQuery is protect for the query of a variable. With the data source's option to use the
// series endpoint, Grafana parses that and quotes it again, which a raw string does not survive.
func protectVariableQuery(expr string) string {
	return quotedChoice.ReplaceAllString(quotedString.ReplaceAllStringFunc(expr, defuse.Replace), `"$${$1}"`)
}

//nolint:staticcheck // The classic model is deprecated, but it is the one that older releases read.
func (p page) build(all []page) (dashboard.Dashboard, error) {
	b := dashboard.NewDashboardBuilder("GPU Booster: "+p.title).Uid(p.uid()).Description(p.about).
		Tags([]string{"gpu-booster"}).Time("now-6h", "now").Tooltip(dashboard.DashboardCursorSyncCrosshair).
		WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	for _, v := range p.variables {
		if v.selector != "" {
			b.WithVariable(v.builder())
		}
	}
	for _, other := range all {
		if other.name != p.name {
			b.Link(dashboard.NewDashboardLinkBuilder(other.title).Type(dashboard.DashboardLinkTypeLink).Icon("dashboard").
				Url("/d/" + other.uid()).Tooltip(other.about).IncludeVars(true).KeepTime(true))
		}
	}

	var id, y uint32
	place := func(panels []panel) {
		for _, line := range lines(panels) {
			height := uint32(line[0].kind.shape().height)
			for i, panel := range line {
				left, right := uint32(gridWidth*i/len(line)), uint32(gridWidth*(i+1)/len(line))
				id++
				b.WithPanel(panel.builder(id, dashboard.GridPos{X: left, Y: y, W: right - left, H: height}))
			}
			y += height
		}
	}
	place(possible(p.status))
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(r row) bool { return len(possible(r.panels)) == 0 })
	if len(rows) == 0 {
		place([]panel{note("Nothing to show", p.ifEmpty)})
	}
	for _, r := range rows {
		id++
		b.WithRow(dashboard.NewRowBuilder(r.title).Id(id).GridPos(dashboard.GridPos{Y: y, W: gridWidth, H: 1}))
		y++
		place(possible(r.panels))
	}
	built, err := b.Build()
	dropUnknownDefaults(&built)
	return built, err
}

// dropUnknownDefaults removes what the SDK fills in and Grafana's schema has no place for.
//
//nolint:staticcheck // It is the classic model.
func dropUnknownDefaults(d *dashboard.Dashboard) {
	for i := range d.Templating.List {
		v := &d.Templating.List[i]
		v.Auto, v.AutoMin, v.AutoCount = nil, nil, nil
	}
	for _, p := range d.Panels {
		if p.Panel == nil {
			continue
		}
		if options, isTable := p.Panel.Options.(*table.Options); isTable {
			options.Footer = nil
		}
	}
}

func (v variable) builder() *dashboard.QueryVariableBuilder {
	return dashboard.NewQueryVariableBuilder(v.name).Label(v.title).Description(v.about).Datasource(datasource).
		Query(dashboard.StringOrMap{String: new("label_values(" + protectVariableQuery(v.selector) + ", " + v.label + ")")}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).AllValue(".*").
		Current(dashboard.VariableOption{
			Text:  dashboard.StringOrArrayOfString{String: new("All")},
			Value: dashboard.StringOrArrayOfString{String: new("$__all")},
		})
}

func (p panel) builder(id uint32, at dashboard.GridPos) cog.Builder[dashboard.Panel] {
	switch p.kind {
	case statKind, badgeKind:
		return fill(p.statBuilder(), p, id, at)
	case timelineKind:
		// With a colour from thresholds, Grafana would merge the states into their ranges.
		return fill(statetimeline.NewPanelBuilder(), p, id, at).Mappings(mappings(p.series[0].states)).ColorScheme(plainColor()).
			FillOpacity(80).Legend(legend()).Tooltip(tooltip(common.TooltipDisplayModeSingle))
	case bucketsKind, stripesKind:
		return fill(p.heatmapBuilder(), p, id, at)
	case tableKind:
		hidden := []dashboard.DynamicConfigValue{{Id: "custom.hidden", Value: true}}
		return fill(table.NewPanelBuilder(), p, id, at).ShowHeader(true).
			CellOptions(common.TableCellOptions{TableAutoCellOptions: common.NewTableAutoCellOptions()}).
			OverrideByName("Time", hidden).OverrideByName("Value", hidden)
	case noteKind:
		return text.NewPanelBuilder().Id(id).GridPos(at).Title(p.title).Mode(text.TextModeMarkdown).Content(p.about)
	default:
		return fill(p.graphBuilder(), p, id, at)
	}
}

// A panelBuilder has what the SDK's builders for all types of panel share.
type panelBuilder[B cog.Builder[dashboard.Panel]] interface {
	cog.Builder[dashboard.Panel]
	Id(uint32) B
	GridPos(dashboard.GridPos) B
	Title(string) B
	Description(string) B
	Unit(string) B
	Datasource(common.DataSourceRef) B
	WithTarget(cog.Builder[variants.Dataquery]) B
}

func fill[B panelBuilder[B]](b B, p panel, id uint32, at dashboard.GridPos) B {
	b.Id(id).GridPos(at).Title(p.title).Description(p.about).Unit(grafanaUnits[p.unit]).Datasource(datasource)
	for i, s := range p.series {
		q := prometheus.NewDataqueryBuilder().RefId(refID(i)).Datasource(datasource).
			EditorMode(prometheus.QueryEditorModeCode).Expr(protect(s.expr)).LegendFormat(s.legend)
		switch p.kind {
		case statKind, badgeKind:
			q.Instant()
		case tableKind:
			q.Instant().Format(prometheus.PromQueryFormatTable)
		case bucketsKind:
			q.Range().Format(prometheus.PromQueryFormatHeatmap)
		default:
			q.Range()
		}
		b.WithTarget(q)
	}
	return b
}

func refID(i int) string { return string(rune('A' + i)) }

func (p panel) statBuilder() *statpanel.PanelBuilder {
	b := statpanel.NewPanelBuilder().NoValue("no data").ColorScheme(plainColor()).GraphMode(common.BigValueGraphModeNone).
		Orientation(common.VizOrientationVertical).ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"}))
	if p.kind == statKind {
		b.TextMode(common.BigValueTextModeValueAndName)
	}
	for i, s := range p.series {
		if s.states != nil {
			b.OverrideByQuery(refID(i), []dashboard.DynamicConfigValue{{Id: "mappings", Value: mappings(s.states)}})
		}
	}
	return b
}

func (p panel) graphBuilder() *timeseries.PanelBuilder {
	b := timeseries.NewPanelBuilder().LineWidth(1).ShowPoints(common.VisibilityModeAuto).AxisSoftMin(0).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
		Legend(legend()).Tooltip(tooltip(common.TooltipDisplayModeMulti))
	if p.target == nil {
		return b
	}
	below, above := good, bad
	if p.target.Comparison == slo.AtLeast {
		below, above = bad, good
	}
	return b.AxisSoftMax(p.target.Target).
		ThresholdsStyle(common.NewGraphThresholdsStyleConfigBuilder().Mode(common.GraphThresholdsStyleModeDashed)).
		Thresholds(dashboard.NewThresholdsConfigBuilder().Mode(dashboard.ThresholdsModeAbsolute).
			Steps([]dashboard.Threshold{{Color: below}, {Value: &p.target.Target, Color: above}}))
}

func (p panel) heatmapBuilder() *heatmap.PanelBuilder {
	color := heatmap.NewHeatmapColorOptionsBuilder().Mode(heatmap.HeatmapColorModeScheme).Scheme("Oranges").Fill("dark-orange").Exponent(0.5).Steps(64)
	axis, cells := heatmap.NewYAxisConfigBuilder().AxisPlacement(common.AxisPlacementLeft), heatmap.NewCellValuesBuilder()
	layout := common.HeatmapCellLayoutUnknown
	if p.kind == bucketsKind {
		layout = common.HeatmapCellLayoutLe
		axis.Unit(grafanaUnits[p.unit])
		cells.Unit(units.CountsPerSecond)
	} else {
		cells.Unit(grafanaUnits[p.unit])
	}
	if p.unit == catalog.Ratio {
		color.Min(0).Max(1)
	}
	return heatmap.NewPanelBuilder().Calculate(false).Color(color).YAxis(axis).CellValues(cells).
		RowsFrame(heatmap.NewRowsHeatmapOptionsBuilder().Layout(layout)).
		Tooltip(heatmap.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle))
}

func plainColor() *dashboard.FieldColorBuilder {
	return dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdFixed).FixedColor("text")
}

func legend() *common.VizLegendOptionsBuilder {
	return common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).
		Placement(common.LegendPlacementBottom).Calcs([]string{})
}

func tooltip(mode common.TooltipDisplayMode) *common.VizTooltipOptionsBuilder {
	return common.NewVizTooltipOptionsBuilder().Mode(mode).Sort(common.SortOrderDescending)
}

func mappings(states []state) []dashboard.ValueMapping {
	results := map[string]dashboard.ValueMappingResult{}
	for i, s := range states {
		results[strconv.Itoa(i)] = dashboard.ValueMappingResult{Text: &s.text, Color: &s.color}
	}
	return []dashboard.ValueMapping{{ValueMap: &dashboard.ValueMap{Type: dashboard.MappingTypeValueToText, Options: results}}}
}
