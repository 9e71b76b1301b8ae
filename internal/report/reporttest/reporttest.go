//go:build peers

// Package reporttest opens reports in Chromium, which "make test-peers" installs.
package reporttest

import (
	"bytes"
	"context"
	"iter"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"gpubooster/internal/peertest"
	"gpubooster/internal/report"
)

// layoutFaults opens what is folded, and lists what a reader could not see whole.
const layoutFaults = `(() => {
	document.querySelectorAll('details').forEach(d => d.open = true);
	const faults = [], width = document.documentElement.clientWidth, say = (what, e) => faults.push(what + ': ' + e.outerHTML.slice(0, 120));
	for (const e of document.querySelectorAll('html, body *:not(svg *)')) {
		if (e.getBoundingClientRect().right > width + 1 || !e.form && e.clientWidth && e.scrollWidth > e.clientWidth + 1) say('too wide', e);
	}
	for (const svg of document.querySelectorAll('svg')) {
		const frame = svg.getBoundingClientRect(), seen = [];
		for (const text of svg.querySelectorAll('text')) {
			const b = text.getBoundingClientRect(), slack = 3;
			if (b.left < frame.left - slack || b.right > frame.right + slack || b.top < frame.top - slack || b.bottom > frame.bottom + slack) say('cut off', text);
			if (seen.some(s => s.left < b.right && b.left < s.right && s.top + slack < b.bottom && b.top + slack < s.bottom)) say('overlaps', text);
			seen.push(b);
		}
	}
	return faults.slice(0, 10);
})()`

// A Page is a tab of a browser, which is open until its test ends.
type Page struct {
	t        *testing.T
	ctx      context.Context
	messages iter.Seq2[chromedp.ConsoleMessage, error]
	requests iter.Seq2[network.EventRequestWillBeSent, error]
}

// Open starts a browser.
func Open(t *testing.T) Page {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(peertest.Program(t, "bin/chromium")), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	return Page{t, ctx, chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)}
}

// Check opens d wide, narrow and as for paper. It fails the test if anything
// overflows, the console has a message, or the page asks for any other file.
// With go test -artifacts, its screenshots are kept.
func Check(t *testing.T, d report.Document) Page {
	t.Helper()
	var html bytes.Buffer
	if err := report.WriteHTML(&html, d); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(html.Bytes()) }))
	t.Cleanup(server.Close)
	p := Open(t)
	Run(p, chromedp.Navigate(server.URL))
	p.CheckLayout("", Wide, Narrow, Paper)
	messages, requests := p.Record(server.URL + "/end")
	for _, m := range messages {
		t.Errorf("console: %s", m)
	}
	for _, url := range requests {
		if url != server.URL+"/" {
			t.Errorf("the page asked for %s", url)
		}
	}
	return p
}

// A View is a size and a theme.
type View struct {
	name, media, scheme string
	width               int64
}

// The views.
var (
	Wide        = View{"wide", "screen", "light", 1400}
	WideDark    = View{"wide-dark", "screen", "dark", 1400}
	Narrow      = View{"narrow", "screen", "dark", 375}
	NarrowLight = View{"narrow-light", "screen", "light", 375}
	Paper       = View{"paper", "print", "dark", 720}
)

// Show changes to a view.
func (p Page) Show(v View) { p.view(v.media, v.scheme, v.width, 900) }

// CheckLayout fails the test if anything overflows in one of the views. It names their screenshots with a prefix.
func (p Page) CheckLayout(prefix string, views ...View) {
	p.t.Helper()
	for _, v := range views {
		p.Show(v)
		for _, fault := range Run(p, chromedp.Evaluate[[]string](layoutFaults)) {
			p.t.Errorf("%s%s: %s", prefix, v.name, fault)
		}
		if err := os.WriteFile(filepath.Join(p.t.ArtifactDir(), prefix+v.name+".png"), Run(p, chromedp.FullScreenshot(100)), 0o600); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Record returns the console's messages and the URLs that were asked for. It can be called once.
// A message of its own and a visit to the URL end mark the ends of the two streams.
func (p Page) Record(end string) (messages, requests []string) {
	p.t.Helper()
	Run(p, chromedp.Evaluate[chromedp.Void](`console.log("end")`))
	Run(p, chromedp.Navigate(end))
	for m, err := range p.messages {
		if err != nil {
			p.t.Fatal(err)
		}
		if m.Text == "end" {
			break
		}
		messages = append(messages, m.Text)
	}
	for r, err := range p.requests {
		if err != nil {
			p.t.Fatal(err)
		}
		if url := r.Request.URL; url == end {
			break
		} else if !strings.HasPrefix(url, "data:") {
			requests = append(requests, url)
		}
	}
	return messages, requests
}

// Texts returns the text of each element that a CSS selector matches.
func (p Page) Texts(selector string) []string {
	return Run(p, chromedp.Evaluate[[]string]("[...document.querySelectorAll(`"+selector+"`)].map(e => e.textContent)"))
}

// Screenshot returns the top of the page, in the light theme, as a PNG file.
func (p Page) Screenshot(width, height int64) []byte {
	p.view("screen", "light", width, height)
	return Run(p, chromedp.CaptureScreenshot())
}

func (p Page) view(media, scheme string, width, height int64) {
	Run(p, chromedp.EmulateViewport(width, height))
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}); err != nil {
		p.t.Fatal(err)
	}
}

// Run does an action, and ends the test if that fails.
func Run[T any](p Page, action chromedp.Action[T]) T {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}

// Await waits until a condition in JavaScript holds, on this page or on one that is loading.
func (p Page) Await(condition string) {
	p.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		// It fails while one page gives way to the next.
		if holds, _ := chromedp.Run(p.ctx, chromedp.Evaluate[bool]("document.readyState === 'complete' && Boolean("+condition+")")); holds {
			return
		}
	}
	p.t.Fatalf("%s never held at %s, which says %q", condition, Run(p, chromedp.Location()), p.Texts("h1, .warning"))
}

// TurnOffScripts makes the browser one that runs no script of a page.
func (p Page) TurnOffScripts() {
	if _, err := chromedp.Call(p.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true}); err != nil {
		p.t.Fatal(err)
	}
}
