//go:build peers

package service

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/fleettest"
	"gpubooster/internal/report/reporttest"
	"gpubooster/internal/sim"
)

var everyView = []reporttest.View{reporttest.Narrow, reporttest.NarrowLight, reporttest.WideDark, reporttest.Wide}

// A browser is a reader of one service, which is behind a proxy's path.
type browser struct {
	reporttest.Page
	t    *testing.T
	base string
	// isCut makes the proxy fail.
	isCut *atomic.Bool
}

func browse(t *testing.T, s *Service) browser {
	t.Helper()
	b := browser{Page: reporttest.Open(t), t: t, isCut: new(atomic.Bool)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.isCut.Load() {
			http.Error(w, "no service", http.StatusBadGateway)
		} else {
			http.StripPrefix("/booster", s).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	b.base = server.URL + "/booster/"
	b.Show(reporttest.Wide)
	return b
}

// liveFleet serves a troubled fleet whose two hours end now.
func liveFleet(t *testing.T, deployments int) *Service {
	t.Helper()
	usual := fleettest.Start
	fleettest.Start = time.Now().Add(-historyLength).Truncate(time.Minute)
	t.Cleanup(func() { fleettest.Start = usual })
	return New(t.Context(), analyzerOf(t, troubledFleet(deployments, 1, 20*time.Minute).Serve(t)), Options{Range: historyLength})
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	reporttest.Run(b.Page, chromedp.Steps(actions...))
}

func (b browser) value(expression string) string {
	b.t.Helper()
	return reporttest.Run(b.Page, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b browser) awaitText(selector, text string) {
	b.t.Helper()
	b.Await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text))
}

func (b browser) open(path, title string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
	b.awaitText("header", title)
}

// tabTo presses Tab until the focused element meets a condition, in which it is e.
func (b browser) tabTo(condition string) {
	b.t.Helper()
	for range 80 {
		if b.do(chromedp.KeyEvent(kb.Tab)); b.value("(e => "+condition+")(document.activeElement)") == "true" {
			return
		}
	}
	b.t.Fatalf("Tab never reaches %s", condition)
}

// followByKeys goes to a link, and waits for a page with a title.
func (b browser) followByKeys(text, title string) {
	b.t.Helper()
	b.tabTo(fmt.Sprintf("e.matches('a') && e.textContent.startsWith(%q)", text))
	b.do(chromedp.KeyEvent(kb.Enter))
	b.awaitText("header", title)
}

func (b browser) field(name string) string {
	return fmt.Sprintf("document.querySelector('input[name=%s]:not([type=hidden])')", name)
}

func (b browser) typeIn(name, text string) {
	b.t.Helper()
	b.value(b.field(name) + ".focus()")
	b.value(b.field(name) + ".select()")
	b.do(chromedp.KeyEvent(text))
}

// spotOn scrolls to the first chart of time, and returns a place at some share of its data's width.
func (b browser) spotOn(share float64) (x, y float64) {
	spot := reporttest.Run(b.Page, chromedp.Evaluate[[2]float64](fmt.Sprintf(`(() => {
		const figure = document.querySelector('figure:has(script)'), [left, , right] = JSON.parse(figure.querySelector('script').textContent).box;
		figure.scrollIntoView({block: 'center'});
		const frame = figure.querySelector('svg').getBoundingClientRect();
		return [frame.left + (left + %v * (right - left)) / 1000 * frame.width, frame.top + frame.height / 2];
	})()`, share)))
	return spot[0], spot[1]
}

func (b browser) period() (start, end time.Time) {
	b.t.Helper()
	link, err := url.Parse(b.value("document.getElementById('permalink').href"))
	if err != nil {
		b.t.Fatal(err)
	}
	start, _ = time.Parse(time.RFC3339, link.Query().Get("start"))
	end, _ = time.Parse(time.RFC3339, link.Query().Get("end"))
	return start, end
}

// finish fails the test if a script failed, the policy was broken, or another server was asked.
func (b browser) finish() {
	b.t.Helper()
	messages, requests := b.Record(b.base + "-/healthy")
	for _, m := range messages {
		if !strings.Contains(m, "responded with a status of") {
			b.t.Errorf("console: %s", m)
		}
	}
	for _, request := range requests {
		if !strings.HasPrefix(request, b.base) {
			b.t.Errorf("the page asked for %s", request)
		}
	}
}

func TestPeerChromiumFindsTheFailingPodAmongForty(t *testing.T) {
	b := browse(t, liveFleet(t, 40))
	b.open("", "trouble in 1 of 40 deployments")
	b.CheckLayout("fleet-", everyView...)

	const names = "#s-deployments tbody tr:not([hidden]) td:first-child"
	if got := b.Texts(names); len(got) != 40 || got[0] != "chat in prod" || got[1] != awkward+" in prod" {
		t.Errorf("the deployments are %q", got)
	}
	b.tabTo("e.matches('[type=search]')")
	b.do(chromedp.KeyEvent("staging -1"))
	b.tabTo("e.matches('th button')")
	b.do(chromedp.KeyEvent(kb.Enter), chromedp.KeyEvent(kb.Enter))
	if got := b.Texts(names); len(got) != 11 || !strings.Contains(got[0], "19B") || !strings.Contains(got[10], "-1B") {
		t.Errorf("filtered and sorted downwards, they are %q", got)
	}

	b.open("", "Fleet")
	b.followByKeys("chat in prod", "chat in prod is missing")
	b.CheckLayout("deployment-", everyView...)
	b.followByKeys("Open the incident", "Incident of chat")
	b.CheckLayout("incident-", everyView...)
	b.followByKeys(failingPod, "Replica of chat")
	b.CheckLayout("replica-", everyView...)

	b.open("", "Fleet")
	b.followByKeys(awkward, awkward)
	x, y := b.spotOn(0.5)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	if b.awaitText(".tip", "Drag to zoom"); len(b.Texts("img")) > 0 {
		t.Error("a model's name became an element")
	}
	b.finish()
}

func TestPeerChromiumPicksAndZooms(t *testing.T) {
	b := browse(t, serviceAtEnd(t, troubledFleet(1, 1, 0).Serve(t)))
	b.open("", "chat in prod")

	// The first chart is of failed requests. From 01:35, one fails for every five or six that succeed.
	x, y := b.spotOn(0.85)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
	b.awaitText(".tip", "2026-03-01 01:4")
	b.awaitText(".tip", "14.3%")

	from, _ := b.spotOn(0.5)
	to, _ := b.spotOn(0.75)
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, from, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, to, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, to, y, chromedp.ButtonLeft))
	b.Await("location.search.includes('start=') && document.getElementById('permalink')")
	isNear := func(got time.Time, minutes int) bool {
		return got.Sub(fleettest.Start.Add(time.Duration(minutes)*time.Minute)).Abs() < time.Minute
	}
	if start, end := b.period(); !isNear(start, 60) || !isNear(end, 90) {
		t.Errorf("the drag chose %v to %v", start, end)
	}

	b.open("", "chat in prod")
	b.tabTo("e.matches('.drawing')")
	b.do(chromedp.KeyEvent(kb.End), chromedp.KeyEvent(kb.PageUp, chromedp.KeyModifiers(chromedp.ModifierShift)), chromedp.KeyEvent(kb.Enter))
	b.Await("location.search.includes('start=') && document.getElementById('permalink')")
	if start, end := b.period(); !isNear(start, 108) || !isNear(end, 120) {
		t.Errorf("the keys chose %v to %v", start, end)
	}

	b.Show(reporttest.Narrow)
	b.open("", "chat in prod")
	b.typeIn("tz", "Europe/Berlin")
	b.typeIn("start", "2026-03-01 01:10")
	b.typeIn("end", "half past two"+kb.Enter)
	b.awaitText(".warning", `"half past two" is not a time`)
	b.CheckLayout("error-", reporttest.Narrow)
	b.typeIn("end", "2026-03-01 02:30"+kb.Enter)
	b.awaitText(".subtitle", "2026-03-01 01:10 to 2026-03-01 02:30 Europe/Berlin (1h20m)")
	for _, want := range []string{"half past two", "now"} {
		b.value("history.back()")
		b.Await(fmt.Sprintf("%s.value === %q", b.field("end"), want))
	}
	b.finish()
}

func TestPeerChromiumKeepsALivePageFresh(t *testing.T) {
	b := browse(t, liveFleet(t, 1))
	b.open("?range=15m", "chat in prod")
	b.awaitText("#status", "Live: read ")
	pinned := b.value("document.getElementById('permalink').href")
	start, end := b.period()
	b.value("document.getElementById('s-about-this-report').open = true")
	b.typeIn("start", "half typed")

	b.Await(fmt.Sprintf("document.getElementById('permalink').href !== %q", pinned))
	if _, later := b.period(); !later.After(end) {
		t.Errorf("after a refresh the period ends at %v, and before it at %v", later, end)
	}
	if got := b.value("[document.activeElement.value, document.getElementById('s-about-this-report').open]"); got != "half typed,true" {
		t.Errorf("the refresh left %q", got)
	}
	b.isCut.Store(true)
	b.awaitText("#offline", "does not answer")
	b.isCut.Store(false)
	b.Await("!document.getElementById('offline')")

	b.open(strings.TrimPrefix(pinned, b.base), "At the end: chat")
	if from, to := b.period(); !from.Equal(start) || !to.Equal(end) || len(b.Texts("#status time")) > 0 {
		t.Errorf("the link to %v to %v shows %v to %v", start, end, from, to)
	}
	b.finish()
}

func TestPeerChromiumRunsOnlyOurScript(t *testing.T) {
	b := browse(t, serviceAtEnd(t, troubledFleet(2, 1, 0).Serve(t)))
	b.open("", "Fleet")
	b.value("document.body.append(Object.assign(document.createElement('script'), {textContent: 'window.hasRun = true'}))")
	if b.value("window.hasRun") != "undefined" || len(b.Texts("th button")) == 0 {
		t.Error("another script ran, or ours did not")
	}

	b.TurnOffScripts()
	b.open("", "Fleet")
	if controls := b.Texts("th button, .tools, .drawing[tabindex]"); len(controls) > 0 {
		t.Errorf("without the script there are controls that need it: %q", controls)
	}
	b.followByKeys("chat in prod", "chat in prod is missing")
	b.typeIn("start", "30m"+kb.Enter)
	b.awaitText(".subtitle", "(30m)")
}

func TestPeerChromiumForecastsTheFixOfASimulatedIncident(t *testing.T) {
	scenario := sim.DemoDay(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
	prometheus := embeddedtest.Serve(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), scenario, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	b := browse(t, New(t.Context(), analyzerOf(t, prometheus), Options{Range: day, End: at(t, "2027-01-02T00:00:00Z")}))
	b.open("", "Score")
	b.CheckLayout("demo-", everyView...)

	b.value("[...document.querySelectorAll('#s-incidents tbody tr')].find(row => row.textContent.includes('KV')).querySelector('a').click()")
	b.awaitText("#s-forecast-of-the-fix", "would become")
	b.CheckLayout("incident-", everyView...)
	b.followByKeys("Forecast this change", "Forecast: ")
	b.typeIn("traffic", "2")
	b.typeIn("replicas", "7"+kb.Enter)
	b.awaitText(".subtitle", "2 times the traffic, 7 replicas, --")
	if !slices.ContainsFunc(b.Texts("figcaption"), func(title string) bool { return strings.HasSuffix(title, "against load") }) {
		t.Errorf("the charts are %q", b.Texts("figcaption"))
	}
	b.CheckLayout("forecast-", everyView...)
	b.finish()
}
