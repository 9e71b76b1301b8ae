//go:build peers && unix

package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"gpubooster/internal/peertest"
)

func TestPeerAlertmanagerHearsAnAlertStartAndEnd(t *testing.T) {
	type notification struct {
		Status            string
		CommonLabels      struct{ Alertname, Severity string }
		CommonAnnotations struct{ Summary string }
	}
	heard := make(chan notification, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var n notification
		if err := json.NewDecoder(r.Body).Decode(&n); err != nil {
			t.Error(err)
		} else if n.CommonLabels.Alertname == "Hot" {
			heard <- n
		}
	}))
	t.Cleanup(receiver.Close)
	var cooled atomic.Bool
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !cooled.Load() {
			_, _ = w.Write([]byte("heat 91\n"))
		}
	}))
	t.Cleanup(engine.Close)

	startUp(t, upProcess(t, "--engine-url", engine.URL, "--data-dir", t.TempDir(), "--alertmanager-url", peertest.Alertmanager(t, receiver.URL), "--rules",
		tempFile(t, `groups: [{name: mine, interval: 100ms, rules: [{alert: Hot, expr: heat > 90, labels: {severity: warning}, annotations: {summary: "at {{ $value }}"}}]}]`)))
	for _, status := range []string{"firing", "resolved"} {
		select {
		case n := <-heard:
			if n.Status != status || n.CommonLabels.Severity != "warning" || n.CommonAnnotations.Summary != "at 91" {
				t.Fatalf("heard %+v, want it %s", n, status)
			}
		case <-time.After(time.Minute):
			t.Fatalf("the alert was never %s", status)
		}
		cooled.Store(true)
	}
}
