package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/view"
	"gpubooster/internal/report"
)

// routes lists the views of the page. A new view is one more entry.
func (s *Service) routes() []route {
	return []route{
		{show: s.showFleet},
		{name: deploymentPath, isOfDeployment: true, show: s.showDeployment},
		{
			name: incidentPath, isOfDeployment: true, parameters: []string{"began", "ended"}, complete: frameIncident,
			show: s.showIncident, crumb: func(request) string { return "Incident" },
		},
		{
			name: replicaPath, isOfDeployment: true, parameters: []string{"replica"},
			show: s.showReplica, crumb: func(req request) string { return req.params.Get("replica") },
		},
		{
			name: forecastPath, isOfDeployment: true, parameters: whatIfParameters, complete: readWhatIf,
			show: s.showForecast, crumb: func(request) string { return "Forecast" }, form: whatIfForm,
		},
		{
			name: ledgerPath, parameters: ledgerParameters, complete: readAccount,
			show: s.showLedger, crumb: func(request) string { return "Ledger" }, form: ledgerForm,
		},
	}
}

func (s *Service) view(req request, result *analyzer.Result) view.Report {
	return view.Report{Result: result, Zone: req.zone, Site: req.site(), IsLive: s.isLive(req.period)}
}

// showFleet goes straight to the deployment if there is only one.
func (s *Service) showFleet(ctx context.Context, v visit) (report.Document, snapshot) {
	last := s.store.get(ctx, v.question, v.wait)
	switch {
	case last.result == nil:
		return report.Document{}, last
	case len(last.result.Models) == 1:
		return s.view(v.request, last.result).Deployment(&last.result.Models[0]), last
	default:
		return s.view(v.request, last.result).Fleet(), last
	}
}

// withDeployment returns a report that has the visit's deployment. One of the same period that is
// in memory will do, such as the fleet's, since a deployment has the same figures in each.
func (s *Service) withDeployment(ctx context.Context, v visit) snapshot {
	own, ofIncident, fleet := v.question, v.question, v.question
	ofIncident.isIncident, fleet.only = true, ""
	kept := []snapshot{s.store.peek(own), s.store.peek(ofIncident)}
	// A comparison is of all that a report is about.
	if v.earlier == 0 {
		kept = append(kept, s.store.peek(fleet))
	}
	newest := slices.MaxFunc(kept, func(a, b snapshot) int { return a.made.Compare(b.made) })
	if newest.isFresh(v.wait.slack) {
		return newest
	}
	last := s.store.get(ctx, own, v.wait)
	if newest.made.After(last.made) {
		last.answer, last.made = newest.answer, newest.made
	}
	return last
}

// showOne lays out a view of the visit's deployment. If its labels fit several, it lists those.
func (s *Service) showOne(ctx context.Context, v visit, layOut func(view.Report, *analyzer.Model) (report.Document, error)) (report.Document, snapshot) {
	last := s.withDeployment(ctx, v)
	if last.result == nil {
		return report.Document{}, last
	}
	switch matching := last.result.Matching(v.id); len(matching) {
	case 0:
		return report.Document{}, snapshot{err: notFoundError{fmt.Errorf("this period has no deployment of %s", v.id)}, expires: last.expires}
	case 1:
		d, err := layOut(s.view(v.request, last.result), &matching[0])
		if err != nil {
			return d, snapshot{err: notFoundError{err}, expires: last.expires}
		}
		return d, last
	default:
		return s.showFleet(ctx, v)
	}
}

func (s *Service) showDeployment(ctx context.Context, v visit) (report.Document, snapshot) {
	return s.showOne(ctx, v, func(r view.Report, m *analyzer.Model) (report.Document, error) { return r.Deployment(m), nil })
}

func (s *Service) showReplica(ctx context.Context, v visit) (report.Document, snapshot) {
	return s.showOne(ctx, v, func(r view.Report, m *analyzer.Model) (report.Document, error) {
		name := v.params.Get("replica")
		d, exists := r.Replica(m, name)
		if !exists {
			return d, fmt.Errorf("in this period %s has no replica called %q", m.ID(), name)
		}
		return d, nil
	})
}

// An incident's own period has the changes that led to it, and its recovery.
const (
	beforeIncident = time.Hour
	afterIncident  = 15 * time.Minute
)

// frameIncident gives a request the incident's own period, as far as it names none.
func frameIncident(req *request) error {
	req.isIncident = true
	began, err := req.parseTime("began", req.params.Get("began"))
	if err != nil {
		return err
	}
	req.incident.From, req.incident.To = began, began.Add(afterIncident)
	if text := req.params.Get("ended"); text != "" {
		if req.incident.To, err = req.parseTime("ended", text); err != nil {
			return err
		}
		req.params.Set("end", cmp.Or(req.params.Get("end"), writeExact(req.incident.To.Add(afterIncident).Time())))
	}
	if req.params.Get("start")+req.params.Get("range") == "" {
		req.params.Set("start", writeExact(began.Add(-max(beforeIncident, req.incident.Duration()/2)).Time()))
	}
	return nil
}

func (s *Service) showIncident(ctx context.Context, v visit) (report.Document, snapshot) {
	return s.showOne(ctx, v, func(r view.Report, m *analyzer.Model) (report.Document, error) {
		return r.Incident(m, v.incident.From.Time(), v.incident.To.Time()), nil
	})
}
