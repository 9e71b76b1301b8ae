package service

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/net/html"

	"gpubooster/analyzer"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/promql"
	"gpubooster/internal/report"
)

// A shown page is one as a reader without a script has it.
type shown struct {
	t    *testing.T
	s    *Service
	root *html.Node
}

// visitPage asks again while the report is being made, as the page itself does.
func visitPage(t *testing.T, s *Service, link string, status int) shown {
	t.Helper()
	w := &httptest.ResponseRecorder{Code: http.StatusAccepted}
	for w.Code == http.StatusAccepted {
		w = get(s, strings.TrimPrefix(link, "."))
	}
	root, err := html.Parse(w.Body)
	if p := (shown{t, s, root}); err != nil || w.Code != status {
		t.Fatalf("%s: status %d, %v: %s", link, w.Code, err, p.text("content"))
	}
	return shown{t, s, root}
}

func attribute(n *html.Node, name string) string {
	if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return n.Attr[i].Val
	}
	return ""
}

func textOf(n *html.Node) string {
	var parts []string
	for d := range n.Descendants() {
		if d.Type == html.TextNode && d.Parent.Data != "script" {
			parts = append(parts, d.Data)
		}
	}
	return strings.Join(parts, " ")
}

// text returns that of the element with an id.
func (p shown) text(id string) string {
	for n := range p.root.Descendants() {
		if attribute(n, "id") == id {
			return textOf(n)
		}
	}
	return ""
}

// want checks that an element has some texts, in their order.
func (p shown) want(id string, texts ...string) {
	p.t.Helper()
	rest := p.text(id)
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			p.t.Fatalf("#%s lacks %q:\n%.3000s", id, text, p.text(id))
		}
	}
}

// follow goes to the first link that starts with a text.
func (p shown) follow(text string) shown {
	p.t.Helper()
	for n := range p.root.Descendants() {
		if n.Data == "a" && strings.HasPrefix(textOf(n), text) {
			return visitPage(p.t, p.s, attribute(n, "href"), http.StatusOK)
		}
	}
	p.t.Fatalf("no link reads %q:\n%.3000s", text, p.text("content"))
	return p
}

func (p shown) field(name string) string {
	for n := range p.root.Descendants() {
		if n.Data == "input" && attribute(n, "name") == name {
			return attribute(n, "value")
		}
	}
	return "no such field"
}

func TestViews(t *testing.T) {
	prometheus := troubledFleet(4, 1, 0).Serve(t)
	s := serviceAtEnd(t, prometheus)

	t.Run("lead from the fleet to the failing pod", func(t *testing.T) {
		fleet := visitPage(t, s, "/?tz=Asia/Tokyo", http.StatusOK)
		fleet.want("content", "trouble in 1 of 4 deployments", "2026-03-01 09:00 to 2026-03-01 11:00 Asia/Tokyo")
		fleet.want("s-deployments", "chat in prod", "missing its error_ratio objective", failingPod, awkward, "Llama")
		incident := fleet.follow("chat in prod").follow("Open the incident")
		incident.want("content", "2026-03-01 09:34 to 2026-03-01 11:00 Asia/Tokyo", "Began 2026-03-01 10:34")
		incident.want("s-cause", failingPod)
		incident.want("s-changes-just-before-it", "restart", failingPod, "before it")
		incident.want("s-gpus-involved", "1 GPU, one to a row")
		incident.follow(failingPod).want("s-about-this-replica", "pod="+failingPod)
	})

	t.Run("account for the month so far", func(t *testing.T) {
		visitPage(t, s, "/", http.StatusOK).follow("This month").want("content", "2026-03-01 00:00", awkward, "chat in prod", "Error budgets until 2026-04-01")
		visitPage(t, s, "/ledger?month=March", http.StatusBadRequest).want("content", "not a month like")
	})

	t.Run("keep an awkward name whole", func(t *testing.T) {
		page := visitPage(t, s, "/", http.StatusOK).follow(awkward)
		page.want("s-incidents", "down for 10m")
		page.follow("2026-03-01 00:").follow("odd-0").want("content", "Replica of "+awkward)
	})

	t.Run("answer an alert's link", func(t *testing.T) {
		const llama = "/deployment?model=meta-llama%2FLlama-3.1-1B"
		visitPage(t, s, llama+"&namespace=staging&cluster=&start=1772323200&end=1772326800", http.StatusOK).want("content", "1B in staging", "00:00 to 2026-03-01 01:00")
		visitPage(t, s, llama, http.StatusOK).want("s-deployments", "1B in prod", "1B in staging")
		visitPage(t, s, "/deployment?model=chat", http.StatusOK).want("s-replicas", failingPod)
		visitPage(t, s, "/deployment?model=chat&namespace=staging", http.StatusNotFound).want("content", "no deployment")
		visitPage(t, s, "/deployment?model=gone&range=20m", http.StatusNotFound).want("content", "no deployment")
		visitPage(t, s, "/replica?model=chat&replica=gone", http.StatusNotFound).want("content", `no replica called "gone"`)
	})

	t.Run("pin a period and put a comparison first", func(t *testing.T) {
		page := visitPage(t, s, "/deployment?model=chat&range=30m&compare=1h", http.StatusOK).follow("Link to this period")
		if start := page.field("start"); start != "2026-03-01 01:30" {
			t.Errorf("the pinned period starts at %q", start)
		}
		page.want("content", "Then is 2026-03-01 00:30 to 01:00", "Findings")
	})

	t.Run("keep what was typed", func(t *testing.T) {
		page := visitPage(t, s, "/forecast?model=chat&start=yesterday&end=2026-03-01+01:00&tz=Asia/Tokyo&traffic=lots", http.StatusBadRequest)
		for name, want := range map[string]string{"start": "yesterday", "end": "2026-03-01 01:00", "tz": "Asia/Tokyo", "traffic": "lots", "model": "chat"} {
			if got := page.field(name); got != want {
				t.Errorf("%s is %q, want %q", name, got, want)
			}
		}
	})

	t.Run("narrow the API", func(t *testing.T) {
		for query, want := range map[string]int{
			"": 4, "model=chat&start=2026-03-01T01:00:00Z": 1, "model=meta-llama/Llama-3.1-1B": 2, `selector=namespace="staging"`: 1,
		} {
			var body struct{ Models []struct{} }
			if err := json.NewDecoder(get(s, "/api/v1/report?"+query).Body).Decode(&body); err != nil || len(body.Models) != want {
				t.Errorf("%s has %d deployments, want %d: %v", query, len(body.Models), want, err)
			}
		}
		want(t, get(s, "/api/v1/report?rnage=1h"), http.StatusBadRequest, `\"rnage\" is not known`)
		want(t, get(s, "/api/v1/report?range=1h&range=2h"), http.StatusBadRequest, "more than once")
		want(t, get(s, "/api/v1/report?selector="+url.QueryEscape(`a="b"} or vector(1)`)), http.StatusBadRequest, "bad selector")
		want(t, get(s, "/api/v1/report?model=gone"), http.StatusNotFound, "no deployment matches")
	})

	t.Run("are linked from Slack", func(t *testing.T) {
		s := serviceAtEnd(t, prometheus)
		s.opts.PageURL = "https://example.com/booster"
		var message strings.Builder
		if err := report.Write(&message, report.FormatSlack, s.summary(s.store.get(t.Context(), s.store.pinned, wait{isEndless: true}))); err != nil {
			t.Fatal(err)
		}
		parts := strings.Split(message.String(), "<"+s.opts.PageURL)[1:]
		for i, want := range []string{"of 4 deployments", "Incident of " + awkward, "Incident of chat"} {
			link, _, _ := strings.Cut(parts[i], "|")
			visitPage(t, s, html.UnescapeString(link), http.StatusOK).want("content", want)
		}
	})

	t.Run("give a deployment the figures that it has in the fleet", func(t *testing.T) {
		a, span := analyzerOf(t, prometheus), s.store.pinned.span(s.now())
		fleet, err := a.Report(t.Context(), analyzer.Query{Span: span})
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range fleet.Models {
			alone, err := a.Report(t.Context(), analyzer.Query{Span: span, Only: promql.Selector{}.Equal(m.ID().Series())})
			if err != nil {
				t.Fatal(err)
			}
			part := fleet.Of(&m)
			if !reflect.DeepEqual([]any{alone.Scope, alone.Models, alone.GPUs, alone.Incidents, alone.Findings}, []any{part.Scope, part.Models, part.GPUs, part.Incidents, part.Findings}) {
				t.Errorf("%s differs:\n%+v\n%+v", m.ID(), alone.Figures, part.Figures)
			}
		}
	})
}

func TestTheFirstMinutesOfAServer(t *testing.T) {
	const loading, idle = 4 * time.Minute, 6 * time.Minute
	f := fleettest.New(10 * time.Minute)
	f.Add(fleettest.Pod{Name: "a", Model: "chat", Ready: loading, Work: fleettest.Between(0, idle, fleettest.Work{}, fleettest.Healthy(2))})
	a := analyzerOf(t, f.Serve(t))
	for after, want := range map[time.Duration][]string{
		time.Minute:              {"Waiting for the first scrape."},
		loading + 5*time.Second:  {"Waiting for the first scrape."},
		loading + 20*time.Second: {"Waiting for the first scrape."},
		loading + time.Minute:    {"Idle", "Coverage 100%", "00:04 to 2026-03-01 00:05"},
		idle + time.Minute:       {"Score 100%", "Coverage 100%", "00:04 to 2026-03-01 00:07"},
	} {
		s := New(t.Context(), a, Options{Range: day, IsScraping: true})
		s.clock = func() time.Time { return fleettest.Start.Add(after) }
		status := http.StatusOK
		if len(want) == 1 {
			status = http.StatusServiceUnavailable
		}
		visitPage(t, s, "/", status).want("content", want...)
		if life := s.store.peek(s.store.pinned).expires; time.Until(life) > shortestLife {
			t.Errorf("after %v the report stands until %v", model.Duration(after), life)
		}
	}
}
