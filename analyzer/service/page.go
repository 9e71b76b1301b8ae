package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"gpubooster/internal/report"
)

// A route is one view of the page. All are in one folder, so that their links are relative and hold behind a proxy.
type route struct {
	// name is the path without its slash.
	name string
	// isOfDeployment says that the view is about the deployment that model and any further parameters name.
	isOfDeployment bool
	// parameters are the view's own, beside commonParameters.
	parameters []string
	// complete, unless nil, reads those, and may give the period defaults.
	complete func(*request) error
	// show returns the page, and the snapshot behind it. If that has no answer, the page is replaced by the reason.
	show func(context.Context, visit) (report.Document, snapshot)
	// crumb, unless nil, names the view below its deployment, or below the fleet.
	crumb func(request) string
	// form, unless nil, returns a form that the view has even if it has no answer.
	form func(request) report.Form
}

// A visit is a request for a page.
type visit struct {
	request
	wait wait
}

func (s *Service) servePage(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var d report.Document
		var last snapshot
		req, err := s.parseRequest(r.URL.RawQuery, route)
		if err != nil {
			last.err = badRequestError{err}
		} else {
			d, last = route.show(r.Context(), visit{req, s.waitOf(r, req)})
			last = blameChoice(req.question, last)
		}
		d = last.qualify(d)
		d.Controls = s.controls(route, req, last)
		if route.form != nil {
			d.Sections = slices.Insert(d.Sections, 0, report.Section{Blocks: []report.Block{route.form(req)}})
		}
		var page bytes.Buffer
		if err := report.WriteHTML(&page, d); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Security-Policy", report.ContentSecurityPolicy)
		writeStatus(w, "text/html; charset=utf-8", last)
		_, _ = page.WriteTo(w) // The reader has gone.
	}
}

// waitOf lets a reader who follows a link see the last report at once. A reload, which a browser
// marks with Cache-Control, waits for a new one.
func (s *Service) waitOf(r *http.Request, req request) wait {
	switch {
	case r.Header.Get("Cache-Control") != "":
		return wait{}
	case s.isLive(req.period):
		return wait{slack: grace}
	default:
		return wait{slack: math.MaxInt64}
	}
}

// qualify returns d with its age if it is stale, or in its place a page that says why there is none.
func (s snapshot) qualify(d report.Document) report.Document {
	if s.exists() {
		if s.err != nil {
			d.Warnings = slices.Insert(d.Warnings, 0, fmt.Sprintf("This report is %s old: %v.", report.Duration(time.Since(s.made)), s.err))
		}
		return d
	}
	d = report.Document{Title: "Performance report"}
	_, isBadRequest := errors.AsType[badRequestError](s.err)
	switch {
	case errors.Is(s.err, errWaiting):
		d.Headline.Text = "Waiting for the first scrape."
		d.Subtitle = "An engine is scraped once it has loaded its model. If this lasts, check that it runs and serves /metrics."
	case errors.Is(s.err, errSlow):
		d.Headline.Text = "Reading the history."
		d.Subtitle = "The report will appear here. A long period or a slow Prometheus takes a while."
	case isBadRequest:
		d.Headline, d.Warnings = report.Text{Text: "That cannot be shown as it was asked.", Tone: report.Bad}, []string{s.err.Error()}
	default:
		d.Headline, d.Warnings = report.Text{Text: "There is no report.", Tone: report.Bad}, []string{s.err.Error()}
	}
	return d
}

func (s *Service) controls(route route, req request, last snapshot) *report.Controls {
	links := req.site()
	c := &report.Controls{Trail: report.Links{{Text: "Fleet", Link: links.Fleet()}}, Picker: s.picker(req), Shortcuts: s.shortcuts(route, req)}
	if route.name == "" {
		c.Shortcuts = append(c.Shortcuts, report.Text{Text: "This month's ledger", Link: pageURL(ledgerPath, nil)})
	}
	if route.isOfDeployment {
		c.Trail = append(c.Trail, report.Text{Text: req.id.String(), Link: links.Deployment(req.id)})
	}
	if route.crumb != nil {
		c.Trail = append(c.Trail, report.Text{Text: route.crumb(req)})
	}
	// A fleet that was narrowed, or could not be shown, keeps a way back to the whole.
	isNarrowed := req.only+req.selector != ""
	if c.Trail[len(c.Trail)-1].Link = ""; route.name == "" && (isNarrowed || !req.isValid) {
		c.Trail[0].Link = "./"
	}
	switch {
	case last.result != nil:
		c.Permalink = pageURL(route.name, withPeriod(req.params, last.result.Range.Start, last.result.Range.End))
	case last.forecast != nil:
		c.Permalink = pageURL(route.name, withPeriod(req.params, last.forecast.Range.Start, last.forecast.Range.End))
	}
	_, isBadRequest := errors.AsType[badRequestError](last.err)
	isLive := last.result != nil && s.isLive(req.period)
	if isLive {
		c.Age = new(time.Since(last.made))
	}
	if isLive || last.err != nil && !isBadRequest {
		c.Refresh = max(time.Until(last.expires), time.Second)
	}
	return c
}

// without returns a copy of params that lacks some.
func without(params url.Values, names ...string) url.Values {
	rest := url.Values{}
	maps.Copy(rest, params)
	for _, name := range names {
		rest.Del(name)
	}
	return rest
}

func withPeriod(params url.Values, start, end time.Time) url.Values {
	params = without(params, "range")
	params.Set("start", writeExact(start))
	params.Set("end", writeExact(end))
	return params
}

// shortcuts lead to the usual periods up to now. An incident has its own period, so from there they lead to its deployment.
func (s *Service) shortcuts(route route, req request) (links report.Links) {
	name, params := route.name, without(req.params, "start", "end")
	if req.isIncident {
		name, params = deploymentPath, without(params, route.parameters...)
	}
	for _, length := range []time.Duration{15 * time.Minute, time.Hour, 6 * time.Hour, day, 7 * day, 30 * day} {
		params.Set("range", writeLength(length))
		link := report.Text{Text: writeLength(length), Link: pageURL(name, params)}
		if len(links) == 0 {
			link.Text = "Last " + link.Text
		}
		if req.period == (period{length: length}) && !req.isIncident && req.isValid {
			link.Link = ""
		}
		links = append(links, link)
	}
	return links
}

// picker shows the period of the page or, if that could not be read, what was typed.
func (s *Service) picker(req request) report.Form {
	start, end := req.params.Get("start"), req.params.Get("end")
	if start == "" {
		start = req.params.Get("range")
	}
	if req.isValid {
		start, end = writeLength(req.length), "now"
		if req.end != 0 {
			end = req.write(req.end)
		}
		if req.start != 0 || req.end != 0 {
			start = req.write(req.span(req.now).From)
		}
	}
	compare := report.Field{Name: "compare", Label: "Against earlier by", Value: req.params.Get("compare"), Options: []report.Option{{Label: "none"}}}
	choices := []string{"1h", "24h", "7d", "30d"}
	if compare.Value != "" && !slices.Contains(choices, compare.Value) {
		choices = append(choices, compare.Value)
	}
	for _, choice := range choices {
		compare.Options = append(compare.Options, report.Option{Value: choice, Label: choice})
	}
	fields := []report.Field{
		{Name: "start", Label: "From (a time, or how long)", Value: start, Placeholder: writeLength(s.opts.Range)},
		{Name: "end", Label: "To", Value: end, Placeholder: "now"},
		{Name: "tz", Label: "Time zone", Value: strings.TrimSpace(req.params.Get("tz")), Placeholder: "UTC", Suggestions: []string{"UTC"}},
	}
	if !req.isForecast {
		fields = append(fields, compare)
	}
	// What could not be read must not come back with the next try, unless it can be mended here.
	hidden := without(req.params, append([]string{"start", "end", "range", "tz", "compare"}, req.unknown...)...)
	if hidden.Has("selector") {
		hidden.Del("selector")
		fields = append(fields, report.Field{Name: "selector", Label: "Selector", Value: req.params.Get("selector")})
	}
	return report.Form{Submit: "Show", Fields: fields, Hidden: hidden}
}
