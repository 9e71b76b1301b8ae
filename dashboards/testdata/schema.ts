// Joins the types of @grafana/schema into that of a dashboard's file. The test appends a call of check for each dashboard.
import type * as schema from "@grafana/schema";
import type * as heatmap from "@grafana/schema/dist/esm/raw/composable/heatmap/panelcfg/x/HeatmapPanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as timeline from "@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as text from "@grafana/schema/dist/esm/raw/composable/text/panelcfg/x/TextPanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";

// JSON has the values of an enum, and not its members.
type AsJSON<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: AsJSON<T[Key]> } : T;

type Panel<Type, Options, Custom = never> = Omit<schema.Panel, "type" | "options" | "fieldConfig"> & {
  type: Type;
  options: Options;
  fieldConfig?: Omit<schema.FieldConfigSource, "defaults"> & { defaults: Omit<schema.FieldConfig, "custom"> & { custom?: Custom } };
};

type AnyPanel =
  | Panel<"heatmap", heatmap.Options, heatmap.FieldConfig>
  | Panel<"stat", stat.Options>
  | Panel<"state-timeline", timeline.Options, timeline.FieldConfig>
  | Panel<"table", table.Options, table.FieldConfig>
  | Panel<"text", text.Options>
  | Panel<"timeseries", timeseries.Options, timeseries.FieldConfig>
  | schema.RowPanel;

declare function check(dashboard: AsJSON<Omit<schema.Dashboard, "panels"> & { panels: AnyPanel[] }>): void;

