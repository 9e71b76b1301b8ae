package service

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/deployment"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// A question says which report or forecast is wanted. It is a key of the store, so its selectors are text.
type question struct {
	period
	// earlier is 0 for no comparison.
	earlier time.Duration
	// selector and only are those of an analyzer.Query.
	selector, only string
	isIncident     bool
	// isForecast asks for a forecast of whatIf in place of a report.
	isForecast bool
	whatIf     whatIf
	account    account
}

// about returns q for the deployments that have an ID's model and labels.
func (q question) about(id deployment.ID) question {
	q.only = promql.Selector{}.Equal(id.Series()).String()
	return q
}

func (q question) query(span timespan.Span) (query analyzer.Query, err error) {
	query = analyzer.Query{Span: span, Earlier: q.earlier, IsIncident: q.isIncident}
	if query.Selector, err = promapi.ParseSelector(q.selector); err != nil {
		return query, err
	}
	query.Only, err = promapi.ParseSelector(q.only)
	return query, err
}

// commonParameters are those of every page and of the API.
var commonParameters = []string{"start", "end", "range", "tz", "compare", "selector", "model"}

// longestQuery bounds a URL's parameters, in bytes.
const longestQuery = 8 << 10

// A request is what a URL asks for.
type request struct {
	question
	clock
	params url.Values
	// id is that of the deployment, on a page about one.
	id deployment.ID
	// incident is when that of an incident's page is looked for.
	incident timespan.Span
	// unknown names the parameters that were refused.
	unknown []string
	// isValid says that all were read.
	isValid bool
}

// parseRequest reads a URL's query for a route. With an error, the request holds as much as could be read.
func (s *Service) parseRequest(rawQuery string, route route) (req request, err error) {
	req = request{clock: clock{s.now(), time.UTC}, params: url.Values{}}
	if len(rawQuery) > longestQuery {
		return req, fmt.Errorf("the parameters are over %d bytes long", longestQuery)
	}
	if req.params, err = url.ParseQuery(rawQuery); err != nil {
		return req, fmt.Errorf("the parameters cannot be read: %w", err)
	}
	if err := req.readDeployment(route); err != nil {
		return req, err
	}
	if req.zone, err = parseZone(req.params.Get("tz")); err != nil {
		return req, err
	}
	if route.complete != nil {
		if err := route.complete(&req); err != nil {
			return req, err
		}
	}
	if req.period, err = req.parsePeriod(req.params, s.opts.Range); err != nil {
		return req, err
	}
	if text := req.params.Get("compare"); text != "" {
		if req.earlier, err = parseLength("compare", text); err != nil {
			return req, err
		}
	}
	req.selector = strings.TrimSpace(req.params.Get("selector"))
	_, err = req.query(timespan.Span{})
	req.isValid = err == nil
	return req, err
}

// readDeployment reads the model and, on a page about one deployment, takes every unknown parameter for a label.
func (req *request) readDeployment(route route) (err error) {
	known := slices.Concat(commonParameters, route.parameters)
	req.id = deployment.ID{Model: req.params.Get("model"), Labels: model.LabelSet{}}
	for _, name := range slices.Sorted(maps.Keys(req.params)) {
		label, value := model.LabelName(name), model.LabelValue(req.params.Get(name))
		isLabel := route.isOfDeployment && model.LegacyValidation.IsValidLabelName(name) && !catalog.IsOwnLabel(label)
		switch {
		case len(req.params[name]) > 1:
			req.params.Set(name, string(value))
			err = fmt.Errorf("the parameter %q is given more than once", name)
		case slices.Contains(known, name):
		case !isLabel:
			req.unknown = append(req.unknown, name)
			err = fmt.Errorf("the parameter %q is not known; there are %s", name, strings.Join(known, ", "))
		case value != "":
			req.id.Labels[label] = value
		}
	}
	if route.isOfDeployment || req.id.Model != "" {
		req.question = req.about(req.id)
	}
	return err
}
