//go:build peers

// Package reporttest opens reports in Chromium, which "make test-peers" installs.
package reporttest

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

// A Page is a document open in a browser until its test ends.
type Page struct {
	t   *testing.T
	ctx context.Context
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
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(peertest.Program(t, "bin/chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	p, messages, requests := Page{t, ctx}, chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)

	run(p, chromedp.Navigate(server.URL))
	for _, view := range []struct {
		name, media, scheme string
		width               int64
	}{{"wide", "screen", "light", 1400}, {"narrow", "screen", "dark", 375}, {"paper", "print", "dark", 720}} {
		p.view(view.media, view.scheme, view.width, 900)
		for _, fault := range run(p, chromedp.Evaluate[[]string](layoutFaults)) {
			t.Errorf("%s: %s", view.name, fault)
		}
		if err := os.WriteFile(filepath.Join(t.ArtifactDir(), view.name+".png"), run(p, chromedp.FullScreenshot(100)), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	// A message and a request of our own mark the ends of the two streams.
	run(p, chromedp.Evaluate[chromedp.Void](`console.log("end")`))
	run(p, chromedp.Navigate(server.URL+"/end"))
	for m, err := range messages {
		if err != nil {
			t.Fatal(err)
		}
		if m.Text == "end" {
			break
		}
		t.Errorf("console: %s", m.Text)
	}
	for r, err := range requests {
		if err != nil {
			t.Fatal(err)
		}
		if url := r.Request.URL; url == server.URL+"/end" {
			break
		} else if url != server.URL+"/" && !strings.HasPrefix(url, "data:") {
			t.Errorf("the page asked for %s", url)
		}
	}
	return p
}

// Texts returns the text of each element that a CSS selector matches.
func (p Page) Texts(selector string) []string {
	return run(p, chromedp.Evaluate[[]string]("[...document.querySelectorAll(`"+selector+"`)].map(e => e.textContent)"))
}

// Screenshot returns the top of the page, in the light theme, as a PNG file.
func (p Page) Screenshot(width, height int64) []byte {
	p.view("screen", "light", width, height)
	return run(p, chromedp.CaptureScreenshot())
}

func (p Page) view(media, scheme string, width, height int64) {
	run(p, chromedp.EmulateViewport(width, height))
	if _, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}); err != nil {
		p.t.Fatal(err)
	}
}

func run[T any](p Page, action chromedp.Action[T]) T {
	p.t.Helper()
	result, err := chromedp.Run(p.ctx, action)
	if err != nil {
		p.t.Fatal(err)
	}
	return result
}
