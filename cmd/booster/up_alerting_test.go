//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gpubooster/internal/embedded/embeddedtest"
)

func tempFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file.yml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// awaitRules waits until the rules API's answer has a text and returns that answer.
func awaitRules(t *testing.T, url, want string) string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		resp, err := http.Get(url + "/api/v1/rules")
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		if err != nil || resp.Body.Close() != nil || time.Now().After(deadline) {
			t.Fatalf("the rules lack %q (%v):\n%s", want, err, body)
		}
		if strings.Contains(string(body), want) {
			return string(body)
		}
	}
}

func TestUpFitsItsRulesToTheEngine(t *testing.T) {
	var loaded atomic.Bool
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if loaded.Load() {
			fmt.Fprint(w, "llamacpp:tokens_predicted_total 5\nllamacpp:prompt_tokens_total 5\nllamacpp:requests_processing 1\nllamacpp:requests_deferred 0\n")
		}
	}))
	defer engine.Close()
	args := []string{"--engine-url", engine.URL, "--data-dir", t.TempDir(), "--gpus", "none", "--config", tempFile(t, "objectives: {throughput: 1234}")}
	first := upProcess(t, args...)
	url := startUp(t, first)
	if rules := awaitRules(t, url, "vllm:"); strings.Contains(rules, "llamacpp:") || !strings.Contains(rules, "1234") {
		t.Errorf("before any engine answers: %s", rules)
	}
	loaded.Store(true)
	if rules := awaitRules(t, url, "llamacpp:"); strings.Contains(rules, "vllm:") {
		t.Errorf("once it answers: %s", rules)
	}

	loaded.Store(false)
	if err := first.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := first.Wait(); err != nil {
		t.Fatal(err)
	}
	if rules := awaitRules(t, startUp(t, upProcess(t, args...)), "success"); !strings.Contains(rules, "llamacpp:") {
		t.Errorf("after a restart: %s", rules)
	}
}

func TestUpSendsAlertsAndKeepsThemOverARestart(t *testing.T) {
	sent := make(chan string, 100)
	alertmanager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- string(body)
	}))
	defer alertmanager.Close()
	args := []string{"--engine-url", countingEngine(t), "--data-dir", t.TempDir(), "--alertmanager-url", alertmanager.URL, "--rules",
		tempFile(t, "groups: [{name: mine, interval: 100ms, rules: [{alert: Mine, expr: vector(1), for: 1s}]}]")}
	const since = `ALERTS_FOR_STATE{alertname="Mine"} and on () ALERTS{alertname="Mine", alertstate="firing"}`
	first := upProcess(t, args...)
	before := embeddedtest.Await(t, startUp(t, first), since+" and on () time() - ALERTS_FOR_STATE > 2.5")[0]
	if body := <-sent; !strings.Contains(body, `"alertname":"Mine"`) {
		t.Errorf("sent %s", body)
	}
	if err := first.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = first.Wait()

	written := fmt.Sprintf(" and on () timestamp(ALERTS_FOR_STATE) > %.3f", float64(time.Now().UnixMilli())/1000)
	if after := embeddedtest.Await(t, startUp(t, upProcess(t, args...)), since+written)[0]; after.Value != before.Value {
		t.Errorf("active since %v before the kill, and since %v after", before.Value, after.Value)
	}
}
