package dashboards

import (
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/query"
	"gpubooster/internal/slo"
)

// The variables. An engine, a GPU exporter and LMCache are scraped at different
// addresses, so each has its own variable for the instance label.
const (
	modelVariable    = "model"
	instanceVariable = "instance"
	exporterVariable = "exporter"
	lmcacheVariable  = "lmcache"
)

// A fleet is everything that the configuration's selectors admit.
type fleet struct {
	cfg *config.Config
	all query.Writer
}

// A view is the part of a fleet that a panel shows.
type view struct {
	fleet
	query.Writer
	// models writes for every replica of the view's models.
	models query.Writer
}

// ofModels returns a view of all replicas that a selector of models admits.
func (f fleet) ofModels(models query.Selector) view {
	w := f.all
	w.Engines = slices.Concat(w.Engines, models)
	return view{f, w, w}
}

func chosenModels() query.Selector {
	return query.Selector{}.Matching(catalog.ModelLabel, chosen(modelVariable))
}

// at narrows v to the instances that are chosen in a variable.
func (v view) at(variable string) view {
	scope := &v.Engines
	if variable == exporterVariable {
		scope = &v.GPUs
	}
	*scope = scope.Matching(model.InstanceLabel, chosen(variable))
	return v
}

// chosen returns the view that the model and instance variables describe.
func (f fleet) chosen() view { return f.ofModels(chosenModels()).at(instanceVariable) }

// from reports whether the inventory has a signal in a dialect.
func (f fleet) from(dialect catalog.Dialect, signal *catalog.Signal) bool {
	return slices.ContainsFunc(f.all.Sources(signal), func(s catalog.Source) bool { return s[0].Dialect == dialect })
}

// exporter selects a metric that is no signal, if the inventory has one of the
// signals that our exporter serves beside it.
func (f fleet) exporter(metric string, scope query.Selector, beside ...*catalog.Signal) string {
	for _, m := range catalog.Metrics(beside...) {
		if m.Term.Dialect == catalog.Exporter && f.all.HasMetric(m.Name) {
			return scope.Named(metric).String()
		}
	}
	return ""
}

// selector finds the targets that have any of the signals. For each dialect the
// first signal that exists stands for the rest.
func (f fleet) selector(scope query.Selector, signals ...*catalog.Signal) string {
	var names []string
	for i, signal := range signals {
		for _, source := range f.all.Sources(signal) {
			if !slices.ContainsFunc(signals[:i], func(s *catalog.Signal) bool { return f.from(source[0].Dialect, s) }) {
				names = append(names, source[0].Names(signal.Kind)[0])
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return scope.Named(names...).String()
}

// engineVariables returns the variables for the model and the replica.
func (f fleet) engineVariables() []variable {
	label := catalog.ModelLabel
	if f.from(catalog.LlamaCpp, catalog.OutputTokens) && len(f.all.Sources(catalog.OutputTokens)) == 1 {
		label = "model"
	}
	return []variable{
		{modelVariable, "Model", "The served model name.", f.selector(f.all.Engines, catalog.OutputTokens), string(label)},
		{instanceVariable, "Instance", "The engine's scrape address. It does not choose GPUs.",
			f.selector(f.all.Engines.Matching(label, chosen(modelVariable)), catalog.OutputTokens), model.InstanceLabel},
	}
}

// target returns the objective for a figure if every model has the same, since a
// panel's threshold cannot follow the model variable.
func (f fleet) target(figure catalog.Figure) *slo.Objective {
	find := func(objectives []slo.Objective) slo.Objective {
		i := slices.IndexFunc(objectives, func(o slo.Objective) bool { return o.Figure == figure })
		if i < 0 {
			return slo.Objective{}
		}
		return slo.Objective{Figure: figure, Comparison: objectives[i].Comparison, Target: objectives[i].Target}
	}
	general := find(f.cfg.Objectives)
	if general.Comparison == "" || slices.ContainsFunc(f.overridden(), func(m string) bool { return find(f.cfg.For(m)) != general }) {
		return nil
	}
	return &general
}

// overridden returns the models that have objectives of their own and may exist.
func (f fleet) overridden() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.cfg.Models)), func(m string) bool {
		return f.all.Fitted && !slices.Contains(f.all.Models, m)
	})
}

// targets selects a metric that describes the view's targets and names no model.
func (v view) targets(metric string) string {
	return v.Engines.Without(catalog.IsOwnLabel).Named(metric).String()
}

// lastMinute reads a counter's growth in a minute, from 0 if it was reset. Unlike
// increase(), it counts the first value of a series that a running target has just
// created, which for failures can be a whole outage.
func (v view) lastMinute(selector string) string {
	before := "last_over_time(" + selector + "[10m] offset 1m)"
	return expr("(%s - (%s <= %[1]s or 0 * %[2]s) or %[1]s * 1 and on (job, instance) %[3]s offset 1m == 1)", selector, before, v.targets(catalog.Up))
}

// up returns 1 or 0 for each replica that answered at any time in the range. The
// up series names no model, and a replica that is down has no other.
func (v view) up(read query.Reading) string {
	metric, on := catalog.Up, "job, instance"
	if !v.ScrapesEngines() {
		metric, on = catalog.EngineUp, "job, instance, engine"
	}
	return expr("(%s and on (%s) %s)", read(v.targets(metric)), on, v.Series(catalog.OutputTokens, inRange))
}

// own narrows a signal's series to the view's models. LMCache names models in its own
// way, so that no selector can.
func (v view) own(signal *catalog.Signal, series string) string {
	if !v.from(catalog.LMCache, signal) {
		return series
	}
	return expr("(%s and on (model_name) %s)", series, v.Series(catalog.OutputTokens, inRange))
}

// gpu returns a series for each GPU of the view's models. A GPU that nothing ties
// to a model counts only if the view leaves out no model.
func (v view) gpu(signal *catalog.Signal, read query.Reading, keep ...model.LabelName) string {
	each := v.PerGPU(signal, read, keep...)
	replicas := v.models.Series(catalog.OutputTokens, inRange)
	if engineLabel, gpuLabel := string(v.cfg.GPUs.EngineLabel), v.cfg.GPUs.GPULabel; gpuLabel != "" {
		labelled := v.all
		labelled.GPUs = labelled.GPUs.Matching(gpuLabel, ".+")
		owners := labelled.PerGPU(catalog.GPUMemoryUsed, lately, gpuLabel)
		return expr(`(%s and on (uuid) (label_replace(%s, %q, "$1", %q, "(.+)") and on (%[3]s) %[5]s))`, each, owners, engineLabel, string(gpuLabel), replicas)
	}
	var owned string
	if v.HasMetric(catalog.GPUEngine) {
		owned = expr("(%s and on (uuid) (%s and on (model_name) %s))", each, lately(catalog.GPUEngine), replicas)
	}
	others := expr("(%s unless on (model_name) %s)", v.all.Series(catalog.OutputTokens, inRange), replicas)
	return either(expr("(%s unless on () %s)", each, others), owned)
}

// status returns the line at the top of every dashboard.
func (v view) status() []panel {
	up := v.up(query.Current)
	replicas := query.Aggregate("group", "job, instance", v.Series(catalog.OutputTokens, inRange))
	return []panel{
		stat("Replicas up", catalog.Count, "Replicas that answered their last scrape, at the end of the range.",
			line("up", sum(up))).as(badgeKind),
		stat("Replicas down", catalog.Count, "Replicas that answered earlier in the range, are still targets, and failed their last scrape.",
			line("down", expr("sum(1 - %s)", up))).as(badgeKind),
		stat("Coverage", catalog.Ratio, "Share of the range in which a replica was scraped, whether up or down. The rest was not measured.",
			line("coverage", overTime("avg", wholeRange, expr("group(%s) or vector(0)", up)))).as(badgeKind),
		stat("Data", catalog.Count, "Whether any of these replicas is GPU Booster's simulator.",
			states("data", expr("group(%s and on (job, instance) %s) or 0 * group(%[2]s)", inRange(catalog.Simulated), replicas),
				state{"measured", neutral}, state{"simulated", unsure})).as(badgeKind),
	}
}
