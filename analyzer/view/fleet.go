package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/analyzer/diagnose"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

// fleetFindings is how many of the worst faults the fleet's page has. Each deployment's has the rest.
const fleetFindings = 3

// Fleet lays out the page that lists the deployments, worst first.
func (r Report) Fleet() report.Document {
	d, t := r.start("Fleet", r.fleetHeadline()), r.timeline(r.charted(), r.Incidents)
	var incidents, changed []report.Block
	if len(r.Incidents) > 0 {
		incidents = append(incidents, r.incidentTable(r.worstIncidents(pageIncidents)))
	}
	if len(r.Changes) > 0 {
		changed = append(changed, r.changeTable(r.chiefChanges(pageChanges)))
	}
	d.Sections = slices.Concat(r.comparisonSections(), []report.Section{
		{Title: "Deployments", Blocks: []report.Block{r.fleetTable()}},
		{Title: worstOf("Incidents", pageIncidents, len(r.Incidents)), Blocks: incidents},
		r.worstFaults(),
		{Title: worstOf("What changed", pageChanges, len(r.Changes)), Blocks: changed},
		{Title: "All deployments together", Blocks: slices.Concat([]report.Block{r.stats()}, t.traffic(), t.gpus(r.GPUs))},
	}, r.lookUpSections())
	d.Contents = true
	return d
}

// worstOf counts, in a section's title, what it leaves out.
func worstOf(title string, shown, all int) string {
	if all <= shown {
		return title
	}
	return fmt.Sprintf("%s (%d of %d)", title, shown, all)
}

func (r Report) worstFaults() report.Section {
	faults := slices.DeleteFunc(slices.Clone(r.Findings), func(f diagnose.Finding) bool { return f.Kind != diagnose.Fault })
	return report.Section{Title: worstOf("Findings", fleetFindings, len(faults)), Blocks: r.findings(faults[:min(len(faults), fleetFindings)])}
}

func (r Report) findings(all []diagnose.Finding) (blocks []report.Block) {
	for _, f := range all {
		blocks = append(blocks, r.finding(f))
	}
	return blocks
}

func (r Report) fleetHeadline() report.Text {
	var troubled, missed, unjudged int
	for _, m := range r.Models {
		if r.wrongNow(m).Tone == report.Bad {
			troubled++
		}
		if analyzer.Count(m.Objectives, slo.Missed) > 0 {
			missed++
		} else if m.Score != nil && *m.Score < 100 {
			unjudged++
		}
	}
	all := report.Plural(len(r.Models), "deployment")
	switch {
	case troubled > 0:
		return report.Text{Text: fmt.Sprintf("%s: trouble in %d of %s.", r.now(), troubled, all), Tone: report.Bad}
	case missed > 0:
		return report.Text{Text: fmt.Sprintf("%s: no incident. %d of %s missed an objective in this period.", r.now(), missed, all), Tone: report.Bad}
	case unjudged > 0:
		return report.Text{Text: fmt.Sprintf("%s: no incident. %d of %s could not be judged on every objective.", r.now(), unjudged, all), Tone: report.Unsure}
	default:
		return report.Text{Text: fmt.Sprintf("%s: no incident, and none of %s missed an objective.", r.now(), all), Tone: report.Good}
	}
}

// wrongNow says what was wrong with a deployment at the end of the range, and why, and leads to its incident.
func (r Report) wrongNow(m analyzer.Model) report.Text {
	trouble, in := strings.TrimPrefix(r.troubleOf(m), "is "), r.ongoing(m)
	if in != nil {
		if causes := r.causes(*in); len(causes) > 0 {
			trouble += ": " + causes[0]
		}
		if len(in.Replicas) > 0 {
			trouble += " (" + report.List(in.Replicas, 2) + ")"
		}
		return report.Text{Text: trouble, Tone: report.Bad, Link: r.site().Incident(*in)}
	}
	if trouble != "" {
		return report.Text{Text: trouble, Tone: report.Bad}
	}
	var down []string
	for _, replica := range m.Replicas {
		if replica.IsDown {
			down = append(down, replica.Name)
		}
	}
	switch {
	case len(down) > 0:
		return report.Text{Text: "no answer from " + report.List(down, 2), Tone: report.Unsure, Link: r.site().Replica(m.ID(), down[0])}
	case m.State == analyzer.Absent:
		return report.Text{Text: "no longer scraped", Tone: report.Unsure}
	case m.State == analyzer.Serving:
		return report.Text{Text: "nothing", Tone: report.Muted}
	default:
		return report.Text{Text: "nothing; " + string(m.State), Tone: report.Muted}
	}
}

// worstNowFirst puts what is wrong at the end of the range before what was wrong earlier.
func (r Report) worstNowFirst() []analyzer.Model {
	urgency := func(m analyzer.Model) int {
		return slices.Index([]report.Tone{report.Bad, report.Unsure, report.Muted}, r.wrongNow(m).Tone)
	}
	return slices.SortedStableFunc(slices.Values(r.Models), func(a, b analyzer.Model) int {
		return cmp.Or(cmp.Compare(urgency(a), urgency(b)), analyzer.WorstFirst(a, b))
	})
}

func (r Report) fleetTable() report.Table {
	table := report.Table{Sortable: true, Columns: []report.Column{
		{Title: "Deployment"}, {Title: "Wrong " + strings.ToLower(r.now())}, {Title: "Score", Numeric: true}, {Title: "Missed"}, {Title: "Not judged"},
		{Title: "Incidents", Numeric: true}, {Title: "Replicas", Numeric: true}, {Title: "Requests", Numeric: true},
	}}
	for _, m := range r.worstNowFirst() {
		s := scope{&m.Scope}
		incidents := slices.DeleteFunc(slices.Clone(r.Incidents), func(in analyzer.Incident) bool { return !in.Is(m.ID()) })
		table.Rows = append(table.Rows, slices.Concat(
			[]report.Text{{Text: title(m), Link: r.site().Deployment(m.ID())}, r.wrongNow(m), {Text: s.score()}}, s.unmetCells(),
			report.Cells(strconv.Itoa(len(incidents)), strconv.Itoa(currentReplicas(m)), s.say(phrase{"%s", figure.Rate(catalog.Requests)}))))
	}
	return table
}

func currentReplicas(m analyzer.Model) (n int) {
	for _, replica := range m.Replicas {
		if replica.Current {
			n++
		}
	}
	return n
}

// Deployment lays out the page of one of r's deployments.
func (r Report) Deployment(m *analyzer.Model) report.Document {
	r = r.of(m)
	d := r.start(title(*m), r.headline())
	next := links(report.Text{Text: "Forecast other traffic, replicas or flags", Link: r.site().Forecast(m.ID(), nil)})
	if in := r.ongoing(*m); in != nil {
		next = append(r.incidentLinks([]analyzer.Incident{*in}), next...)
	}
	replicas := r.worstReplicasFirst(*m, nil)
	d.Sections = slices.Concat([]report.Section{{Blocks: []report.Block{next}}}, r.comparisonSections(), r.troubleSections(),
		[]report.Section{{Title: "Replicas", Blocks: append([]report.Block{r.replicaTable(*m, replicas)}, r.byReplica(replicas)...)}},
		r.figureSections(), r.lookUpSections())
	d.Contents = true
	return d
}
