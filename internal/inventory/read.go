package inventory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
	"gpubooster/internal/timespan"
)

// A reader gathers an inventory.
type reader struct {
	*query.Inventory
	query.Scope
	client *promapi.Client
	span   timespan.Span

	byName      map[string]catalog.Metric
	deployments map[deployment.Key]deployment.ID
	// edges holds those of each classic histogram, and classic the names of such histograms.
	edges   map[histogram][]float64
	classic map[string]bool
	// scrapes holds the token counters of each engine, which may be scraped more than once.
	scrapes map[string][]model.LabelSet
}

type histogram struct {
	signal     *catalog.Signal
	deployment deployment.Key
	series     model.Fingerprint
}

// Read lists what the server holds in a span within scope. It fails if there is no engine.
func Read(ctx context.Context, client *promapi.Client, scope query.Scope, span timespan.Span) (*query.Inventory, error) {
	r := &reader{
		Inventory: &query.Inventory{
			Fitted: true, Metrics: map[string]bool{}, Native: map[string]bool{}, Labels: map[model.LabelName]bool{}, Layouts: map[*catalog.Signal][]query.Layout{},
		},
		Scope: scope, client: client, span: span, byName: map[string]catalog.Metric{}, deployments: map[deployment.Key]deployment.ID{},
		edges: map[histogram][]float64{}, classic: map[string]bool{}, scrapes: map[string][]model.LabelSet{},
	}
	for _, selector := range r.selectors() {
		found, err := client.LabelSets(ctx, selector, span)
		if err != nil {
			return nil, err
		}
		for _, series := range found {
			r.add(series)
		}
	}
	if len(r.deployments) == 0 {
		return nil, fmt.Errorf("%s has no vLLM, SGLang, TensorRT-LLM or llama.cpp series in this range; check --range, --end and any selector", client)
	}
	for _, key := range slices.Sorted(maps.Keys(r.deployments)) {
		r.Deployments = append(r.Deployments, r.deployments[key])
	}
	r.findCopies()
	r.findLayouts()
	if err := r.findRecent(ctx); err != nil {
		return nil, err
	}
	return r.Inventory, r.findUnlabelledPools(ctx)
}

func (r *reader) selectors() []promql.Selector {
	engineNames, gpuNames := []string{}, []string{catalog.GPUEngine}
	for _, m := range catalog.Metrics(inventoried()...) {
		if r.byName[m.Name] = m; m.Signal.IsGPU() {
			gpuNames = append(gpuNames, m.Name)
		} else {
			engineNames = append(engineNames, m.Name)
		}
	}
	all := []promql.Selector{r.Targets().Named(engineNames...), r.Launchers().Named(catalog.LauncherState)}
	for _, gpus := range r.GPUsNearEngines() {
		all = append(all, gpus.Named(gpuNames...))
	}
	for _, c := range deployment.Controllers {
		all = append(all, promql.Metric(c.Metric))
	}
	return all
}

func (r *reader) add(series model.LabelSet) {
	name := string(series[model.MetricNameLabel])
	m, isSignal := r.byName[name]
	if !isSignal {
		r.Metrics[name] = true
		return
	}
	if m.Signal.IsGPU() {
		r.Metrics[name] = r.Metrics[name] || m.Term.Dialect != catalog.AMD || m.Term.Selects(series)
		r.Labels[catalog.PartitionLabel] = r.Labels[catalog.PartitionLabel] || series[catalog.PartitionLabel] != ""
		return
	}
	id := r.Of(series)
	if namesModel := m.Signal != catalog.CacheConfig && m.Signal != catalog.HTTPRequests; m.Term.Dialect.IsEngine() && namesModel {
		if !r.Engines.Matches(series) || m.Term.Unprefixed && series[catalog.ModelLabel] == "" {
			return
		}
		r.deployments[id.Key()] = id
		if label := r.PrefillLabel(series); label != "" {
			r.Roles.Labels = r.Roles.Labels.With(label)
		}
	}
	r.Metrics[m.Term.Metric] = true
	if m.Term.Dialect != catalog.HTTP {
		for label := range series {
			r.Labels[label] = true
		}
	}
	if m.Signal == catalog.OutputTokens {
		engine := name + deployment.Pick(series, r.ByEngine().With(deployment.RelayLabels...)).String()
		r.scrapes[engine] = append(r.scrapes[engine], series)
	}
	if m.Signal.Kind == catalog.Histogram {
		r.addHistogram(m, id, series)
	}
}

func (r *reader) addHistogram(m catalog.Metric, id deployment.ID, series model.LabelSet) {
	edge, err := strconv.ParseFloat(string(series[model.BucketLabel]), 64)
	r.classic[m.Term.Metric] = r.classic[m.Term.Metric] || m.Name != m.Term.Metric
	r.Native[m.Term.Metric] = !r.classic[m.Term.Metric]
	if err == nil && !math.IsInf(edge, 0) {
		delete(series, model.BucketLabel)
		h := histogram{m.Signal, id.Key(), series.Fingerprint()}
		r.edges[h] = append(r.edges[h], edge)
	}
}

// findCopies notes the labels in which two jobs' series of one engine differ. An instance
// without a port may be a host, on which each job is another engine.
func (r *reader) findCopies() {
	for _, scrapes := range r.scrapes {
		first := scrapes[0]
		isOneProcess := first[r.Pod] != "" || strings.Contains(string(first[model.InstanceLabel]), ":")
		for _, other := range scrapes[1:] {
			differing := slices.DeleteFunc(slices.Collect(maps.Keys(first.Merge(other))), func(name model.LabelName) bool {
				return first[name] == other[name] || catalog.IsOwnLabel(name)
			})
			if isOneProcess && slices.ContainsFunc(differing, catalog.IsScraperLabel) {
				r.CopyLabels = r.CopyLabels.With(differing...)
			}
		}
	}
	slices.Sort(r.CopyLabels)
}

func (r *reader) findLayouts() {
	for h, edges := range r.edges {
		slices.Sort(edges)
		layout := query.Layout{Deployment: h.deployment, Edges: slices.Compact(edges)}
		isSame := func(l query.Layout) bool {
			return l.Deployment == layout.Deployment && slices.Equal(l.Edges, layout.Edges)
		}
		if !slices.ContainsFunc(r.Layouts[h.signal], isSame) {
			r.Layouts[h.signal] = append(r.Layouts[h.signal], layout)
		}
	}
	// A native histogram does not list its edges. Prometheus makes those of vLLM from classic ones.
	for signal, layouts := range Expected().Layouts {
		if r.Has(signal) && r.Layouts[signal] == nil {
			r.Layouts[signal] = layouts
		}
	}
}

func (r *reader) writer() query.Writer { return query.Writer{Inventory: r.Inventory, Scope: r.Scope} }

// findRecent takes the scrape interval from the engine with the most samples in each job.
func (r *reader) findRecent(ctx context.Context) error {
	const window = 30 * time.Minute
	r.Recent = Expected().Recent
	w := r.writer()
	w.Inventory = new(*r.Inventory)
	w.CopyLabels = nil
	perJob := promql.Max(promql.Labels{model.JobLabel}, w.Series(catalog.OutputTokens, promql.Over("count_over_time", promql.Duration(window))))
	if perJob == "" {
		return nil
	}
	// A job that began within the window has few samples too, so only a job that is older counts.
	older := w.Series(catalog.OutputTokens, func(selector string) string { return selector + " offset " + promql.Duration(window) })
	found, err := r.client.Instant(ctx, promql.Aggregate("min", nil, promql.And(perJob, promql.Labels{model.JobLabel}, older)), r.span.To)
	if len(found) > 0 {
		interval := window / time.Duration(found[0].Points[0].V)
		r.Recent = min(max(time.Minute, (2*interval+time.Minute/2).Truncate(time.Minute)), 10*time.Minute)
	}
	return err
}

// findUnlabelledPools looks at the last day's work of each replica, unless labels give the roles.
func (r *reader) findUnlabelledPools(ctx context.Context) error {
	if r.Roles.Exist() || !r.Has(catalog.ExternalCachedTokens) || len(r.scrapes) < 2 {
		return nil
	}
	w, growth := r.writer(), promql.Over("increase", promql.Duration(min(r.span.Duration(), deployment.Memory)))
	replicas, work := map[string]model.LabelSet{}, map[string]*tally.Tally{}
	for _, signal := range deployment.BehaviourSignals {
		if !r.Has(signal) {
			continue
		}
		found, err := r.client.Instant(ctx, w.PerReplica(w.Series(signal, growth)), r.span.To)
		if err != nil {
			return err
		}
		for _, s := range found {
			key := s.Labels.String()
			replicas[key], work[key] = s.Labels, cmp.Or(work[key], &tally.Tally{})
			work[key].Count(signal, s.Points[0].V)
		}
	}
	hasDecode := map[deployment.Key]bool{}
	for key, t := range work {
		if deployment.RoleByBehaviour(t) == deployment.Decode {
			hasDecode[r.Of(replicas[key]).Key()] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(work)) {
		if deployment.RoleByBehaviour(work[key]) == deployment.Prefill && hasDecode[r.Of(replicas[key]).Key()] {
			r.Roles.AddUnlabelled(r.Scheme, replicas[key])
		}
	}
	return nil
}
