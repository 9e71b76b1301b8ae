package dashboards

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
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
	// checksum is that of the recording rules, if the panels read those.
	checksum string
	// hasNoVariables says that every view is of the whole fleet, as a recording rule is.
	hasNoVariables bool
}

func newFleet(cfg *config.Config, w query.Writer) fleet {
	f := fleet{cfg: cfg, all: w}
	if f.isRecorded() {
		f.checksum = checksum(cfg, w)
	}
	return f
}

func (f fleet) isRecorded() bool { return f.all.Recorder != nil }

// choice selects the values of a label that are chosen in a variable.
func (f fleet) choice(label model.LabelName, variable string) promql.Selector {
	if f.hasNoVariables {
		return nil
	}
	return promql.Selector{}.Matching(label, chosen(variable))
}

// A view is the part of a fleet that a panel shows.
type view struct {
	fleet
	query.Writer
	// choosesReplicas says that the instance variable applies.
	choosesReplicas bool
}

// identityLabels returns those that get a variable.
func (f fleet) identityLabels() promql.Labels {
	return slices.DeleteFunc(slices.Clone(f.all.Identity), func(name model.LabelName) bool { return f.all.Fitted && !f.all.Labels[name] })
}

// chosenDeployments selects what the variables of deploymentVariables have chosen.
func (f fleet) chosenDeployments() (s promql.Selector) {
	for _, name := range f.identityLabels() {
		s = s.And(f.choice(name, string(name)))
	}
	return s.And(f.choice(catalog.ModelLabel, modelVariable))
}

// ofDeployments returns a view of all replicas of the chosen deployments.
func (f fleet) ofDeployments() view { return f.view(nil, nil) }

// view returns some replicas and GPUs of the chosen deployments.
func (f fleet) view(replicas, gpus promql.Selector) view {
	w, deployments := f.all, f.chosenDeployments()
	w.Engines, w.NearGPUs = w.Engines.And(deployments).And(replicas), nil
	for _, near := range f.all.GPUsNearEngines() {
		w.NearGPUs = append(w.NearGPUs, near.And(gpus)) // Deployments choose GPUs by their owners, and not by their labels.
	}
	if _, readsRecords := w.Recorder.(recordedSeries); readsRecords {
		w.Recorder = recordedSeries{deployments, replicas, gpus}
	}
	return view{f, w, replicas != nil}
}

// chosen returns the view that the deployment and instance variables describe.
func (f fleet) chosen() view { return f.view(f.choice(model.InstanceLabel, instanceVariable), nil) }

func (f fleet) deploymentLegend() string {
	var legend strings.Builder
	legend.WriteString("{{model_name}}")
	for _, name := range slices.Backward(f.identityLabels()) {
		legend.WriteString(" {{" + string(name) + "}}")
	}
	return legend.String()
}

// replicaLegend names the pod. Without a server to ask, it is not known whether there are pods.
func (f fleet) replicaLegend() string {
	switch pod := "{{" + string(f.all.Pod) + "}}"; {
	case !f.all.Fitted:
		return pod + " {{instance}}"
	case f.all.Labels[f.all.Pod]:
		return pod
	default:
		return "{{instance}}"
	}
}

// exporter selects a metric that is no signal, if the inventory has one of the
// signals that our exporter serves beside it.
func (f fleet) exporter(metric string, scope promql.Selector, beside ...*catalog.Signal) string {
	for _, m := range catalog.Metrics(beside...) {
		if m.Term.Dialect == catalog.Exporter && f.all.Metrics[m.Name] {
			return scope.Named(metric).String()
		}
	}
	return ""
}

// selector finds the targets that have any of the signals. For each dialect the
// first signal that exists stands for the rest.
func (f fleet) selector(scope promql.Selector, signals ...*catalog.Signal) string {
	var names []string
	for i, signal := range signals {
		for _, source := range f.all.Sources(signal) {
			if !slices.ContainsFunc(signals[:i], func(s *catalog.Signal) bool { return f.all.HasFrom(source[0].Dialect, s) }) {
				names = append(names, source[0].Names(signal.Kind)[0])
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return scope.Named(names...).String()
}

// deploymentVariables returns a variable for each identity label, and one for the model.
func (f fleet) deploymentVariables() (all []variable) {
	scope := f.all.Engines
	for _, name := range f.identityLabels() {
		title := strings.ToUpper(string(name[:1])) + string(name[1:])
		all = append(all, variable{string(name), title, "The " + string(name) + " label of the engines.", f.selector(scope, catalog.OutputTokens), string(name)})
		scope = scope.Matching(name, chosen(string(name)))
	}
	return append(all, variable{modelVariable, "Model", "The served model name.", f.selector(scope, catalog.OutputTokens), string(f.modelLabel())})
}

// modelLabel is "model" where only llama.cpp runs, which names none itself.
func (f fleet) modelLabel() model.LabelName {
	if f.all.HasFrom(catalog.LlamaCpp, catalog.OutputTokens) && len(f.all.Sources(catalog.OutputTokens)) == 1 {
		return "model"
	}
	return catalog.ModelLabel
}

// engineVariables adds one for the replica.
func (f fleet) engineVariables() []variable {
	scope := f.ofDeployments().Targets().Matching(f.modelLabel(), chosen(modelVariable))
	return append(f.deploymentVariables(), variable{instanceVariable, "Instance", "The engine's scrape address.", f.selector(scope, catalog.OutputTokens), model.InstanceLabel})
}

// goals leaves out those that no deployment on the server has.
func (f fleet) goals() []config.Goal {
	return slices.DeleteFunc(f.cfg.Goals(), func(o config.Goal) bool { return f.all.Fitted && !slices.ContainsFunc(f.all.Deployments, o.For.Has) })
}

// target returns the objective on a figure if every deployment has the same, since a
// panel's threshold cannot follow the variables.
func (f fleet) target(on figure.Figure) *slo.Objective {
	goals := slices.DeleteFunc(f.goals(), func(o config.Goal) bool { return o.Figure != on })
	if len(goals) != 1 {
		return nil
	}
	isLeftOut := func(id deployment.ID) bool { return !goals[0].For.Has(id) }
	if hasOthers := goals[0].For.Only != nil || goals[0].For.Except != nil; !f.all.Fitted && hasOthers || slices.ContainsFunc(f.all.Deployments, isLeftOut) {
		return nil
	}
	return &goals[0].Objective
}

// ownGPUs keeps the series of the GPUs of the view's deployments. A GPU that nothing ties
// to a deployment counts only if the view leaves out none.
func (v view) ownGPUs(each string) string {
	others, owned := promql.Unless(v.all.KnownDeployments(), nil, v.KnownDeployments()), v.GPUOwners()
	if !v.isRecorded() {
		by, chosen := v.ByDeployment(), v.Series(catalog.OutputTokens, inRange)
		others, owned = promql.Unless(v.all.Series(catalog.OutputTokens, inRange), by, chosen), promql.And(owned, by, chosen)
	}
	return promql.Or(promql.Unless(each, promql.Labels{}, others), promql.And(each, query.OnGPU, owned))
}

// status returns the line at the top of every dashboard.
func (v view) status() []panel {
	up := v.ReplicaUp()
	replicas := v.Series(catalog.OutputTokens, inRange)
	return []panel{
		stat("Replicas up", catalog.Count, "Replicas that answered their last scrape, at the end of the range.",
			line("up", sum(up))).as(badgeKind),
		stat("Replicas down", catalog.Count, "Replicas that answered in the last day, are still targets, and no longer answer.",
			line("down", promql.Format("sum(1 - %s)", up))).as(badgeKind),
		stat("Coverage", catalog.Ratio, "Share of the range in which a replica was scraped, whether up or down. The rest was not measured.",
			line("coverage", promql.OverTime("avg", wholeRange.Length, promql.Format("group(%s) or vector(0)", up)))).as(badgeKind),
		stat("Data", catalog.Count, "Whether any of these replicas is GPU Booster's simulator.",
			states("data", promql.Format("group(%s and on (instance) %s) or 0 * group(%[2]s)", inRange(catalog.Simulated), replicas),
				state{"measured", neutral}, state{"simulated", unsure})).as(badgeKind),
		v.rulesBadge(),
	}
}
