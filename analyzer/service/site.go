package service

import (
	"net/url"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/view"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
)

// The paths of the views, without their slash. That of the fleet is empty.
const (
	deploymentPath = "deployment"
	incidentPath   = "incident"
	replicaPath    = "replica"
	forecastPath   = "forecast"
	ledgerPath     = "ledger"
)

// A site writes the URLs of the views. It implements view.Site.
type site struct {
	// base is "./" on a page, and the page's address in a message.
	base string
	// shared holds the parameters that go with the reader from view to view.
	shared url.Values
	// history, unless nil, holds those of a forecast in their place.
	history url.Values
}

// SiteAt returns the views of a report's period on the page at an address, or nil if that is empty.
// The period is fixed, since a message is read later.
func SiteAt(address string, r *analyzer.Result) view.Site {
	if address == "" {
		return nil
	}
	return site{base: address + "/", shared: withPeriod(nil, r.Range.Start, r.Range.End)}
}

func (req request) site() site {
	s := site{base: "./", shared: url.Values{}}
	for _, name := range []string{"start", "end", "range", "tz", "compare", "selector"} {
		if value := req.params.Get(name); value != "" && req.isValid {
			s.shared.Set(name, value)
		}
	}
	// An incident's own period is too short to fit a model to.
	if req.isIncident && req.isValid {
		s.history = without(s.shared, "start")
		s.history.Set("range", writeLength(max(day, req.span(req.now).Duration())))
	}
	return s
}

func pageURL(name string, params url.Values) string { return site{base: "./"}.url(name, params) }

func (s site) url(name string, params url.Values) string {
	if len(params) == 0 {
		return s.base + name
	}
	return s.base + name + "?" + params.Encode()
}

// naming returns params with those that name a deployment.
func naming(id deployment.ID, params url.Values) url.Values {
	params = without(params)
	for name, value := range id.Labels {
		params.Set(string(name), string(value))
	}
	params.Set("model", id.Model)
	return params
}

func (s site) Fleet() string { return s.url("", s.shared) }

func (s site) Deployment(id deployment.ID) string { return s.url(deploymentPath, naming(id, s.shared)) }

func (s site) Replica(id deployment.ID, name string) string {
	params := naming(id, s.shared)
	params.Set("replica", name)
	return s.url(replicaPath, params)
}

// Incident leaves out the end of one that may still go on.
func (s site) Incident(in analyzer.Incident) string {
	params := naming(in.ID, without(s.shared, "start", "end", "range", "compare"))
	params.Set("began", writeExact(in.Start))
	if !in.Ongoing || time.Since(in.End) > longestLife+grace {
		params.Set("ended", writeExact(in.End))
	}
	return s.url(incidentPath, params)
}

func (s site) Forecast(id deployment.ID, change *engine.Change) string {
	if s.history != nil {
		s.shared = s.history
	}
	params := naming(id, without(s.shared, "compare"))
	if change != nil && change.IsFlag() {
		params.Set("set", change.Typed())
	} else if change != nil {
		params.Set("replicas", change.Proposed)
	}
	return s.url(forecastPath, params)
}
