package manual

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const anyPort = "127.0.0.1:0"

// A world holds what stands in for the reader's servers and files.
type world struct{ engine, prometheus, slack, results, baseline string }

func newWorld(t *testing.T) world {
	t.Helper()
	slack := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	t.Cleanup(slack.Close)
	w := world{
		engine:     serve(t, ours(t, "booster", "sim", "--port=0"), "Serving a simulated engine"),
		prometheus: serve(t, ours(t, "booster", "demo", "--serve", "--web.listen-address="+anyPort), "Prometheus API"),
		slack:      slack.URL,
		results:    t.TempDir(),
		baseline:   t.TempDir(),
	}
	// The baseline's server is far faster, so that no gate's verdict is left to noise.
	faster := serve(t, ours(t, "booster", "sim", "--port=0", "--tensor-parallel-size=8"), "Serving a simulated engine")
	for dir, url := range map[string]string{w.results: w.engine, w.baseline: faster} {
		output(t, ours(t, "booster-loadtest", "run", "--url", url, "--concurrency=1", "--requests=20", "--output-tokens=4", "--out-dir", dir))
	}
	return w
}

// TestExamplesRun runs each example of the manual that needs no GPU and no file of the reader's.
func TestExamplesRun(t *testing.T) {
	w := newWorld(t)
	seen := []string{"booster demo"} // The world has just run it.
	for _, l := range allLines(t) {
		name := strings.Join(l.args, " ")
		if l.mention || path.Ext(l.file) != ".md" || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		t.Run(name, func(t *testing.T) {
			e := example(l.args)
			if need := e.need(); need != "" {
				t.Skipf("%s: it needs %s", l.file, need)
			}
			t.Parallel()
			cmd := w.command(t, e)
			if ready := e.readyMessage(); ready != "" {
				serve(t, cmd, ready)
				return
			}
			said, err := cmd.CombinedOutput()
			if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != 1 || !e.isCheck()) {
				t.Errorf("%s: %v\n%s", l, err, said)
			}
		})
	}
}

// An example is a command line as the manual has it.
type example []string

func (e example) is(words ...string) bool {
	return len(e) >= len(words) && slices.Equal(e[:len(words)], words)
}

func (e example) has(flags ...string) bool {
	return slices.ContainsFunc(e, func(word string) bool {
		name, _, _ := strings.Cut(word, "=")
		return slices.Contains(flags, name)
	})
}

// with returns the example with another value for a flag, if it has that flag.
func (e example) with(flag, value string) example {
	e = slices.Clone(e)
	for i, word := range e {
		if word == flag {
			e[i+1] = value
		} else if strings.HasPrefix(word, flag+"=") {
			e[i] = flag + "=" + value
		}
	}
	return e
}

// plus returns the example with further flags, which win over its own.
func (e example) plus(flags ...string) example {
	at := slices.Index(e, "--")
	if at < 0 {
		at = len(e)
	}
	return slices.Concat(e[:at], flags, e[at:])
}

// need says what the example needs that the world lacks.
func (e example) need() string {
	switch {
	case e.is("booster-launch", "run"), e.is("booster-launch", "verify"), e.is("booster", "tune"), e.is("booster", "up") && e.has("--model", "--profile", "--"):
		return "a real engine"
	case e.has("--alertmanager-url", "--scrape-url", "--exporter-url", "--lmcache-url", "--metrics-url"):
		return "another server"
	case e.is("booster", "up") && e.has("--tap.listen-address"):
		return "a fixed port"
	case e.is("booster-loadtest", "recipes"), e.is("booster-loadtest", "cache"),
		e.has("--config", "--log", "--model-config", "--rules", "--trace", "--prompt-file", "--web.config.file", "--slack-webhook-file"),
		e.readsRuns() && slices.ContainsFunc(e, func(word string) bool { return path.Ext(word) == ".json" }):
		return "the reader's files"
	default:
		return ""
	}
}

func (e example) readsRuns() bool {
	return e.is("booster-loadtest", "gate") || e.is("booster-loadtest", "report") || e.is("booster-loadtest", "policies") ||
		e.is("booster-loadtest", "forecast")
}

// isCheck reports whether the example may end with status 1.
func (e example) isCheck() bool {
	return e.is("booster-launch", "plan") || e.is("booster-loadtest", "gate") || e.has("--fail-under", "--search")
}

// readyMessage returns what a server writes before its address, and nothing for a command that ends.
func (e example) readyMessage() string {
	switch {
	case e.has("--help", "--version"):
		return ""
	case e.is("booster", "sim"), e.is("booster", "up"), e.is("booster-exporter"), e.is("booster-analyze", "serve"):
		return "url="
	case e.has("--serve"):
		return "Open "
	default:
		return ""
	}
}

// command aims an example at the world, gives it free ports, and makes a load test short.
func (w world) command(t *testing.T, e example) *exec.Cmd {
	t.Helper()
	e = e.with("--engine-url", w.engine).with("--url", w.engine).with("--versus", w.engine).with("--prometheus-url", w.prometheus).with("--tap.listen-address", anyPort)
	// The simulated fleet has none of the reader's labels.
	e = e.with("--selector", `job!=""`)
	switch {
	case e.has("--help", "--version"):
	case e.is("booster", "sim"):
		e = e.plus("--port=0")
	case e.is("booster", "up"):
		e = e.plus("--web.listen-address="+anyPort, "--report.listen-address="+anyPort)
	case e.readyMessage() != "":
		e = e.plus("--web.listen-address=" + anyPort)
	case e.is("booster-launch", "plan") && !e.has("--model", "--profile"):
		e = e.plus("--model=Qwen/Qwen3-8B")
	case e.is("booster-loadtest", "run"):
		e = e.with("--duration", "1s").with("--start-at", time.Now().Format(time.RFC3339)).plus("--input-tokens=32", "--output-tokens=2")
	case e.is("booster-loadtest", "compare"):
		e[2], e[3] = w.baseline, w.results
	case e.readsRuns():
		e = e.with("--baseline", w.baseline)
		e[2] = w.results
	}
	cmd := ours(t, e...)
	cmd.Env = append(cmd.Env, "BOOSTER_PROMETHEUS_URL="+w.prometheus, "BOOSTER_SLACK_WEBHOOK_URL="+w.slack)
	return cmd
}

// serve runs a server until the test ends, when SIGTERM must stop it with status 0.
// It returns the first URL that the server writes after message, once that answers.
func serve(t *testing.T, cmd *exec.Cmd, message string) string {
	t.Helper()
	said, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	check(t, err)
	stderr, err := cmd.StderrPipe()
	check(t, err)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	check(t, cmd.Start())
	lines := bufio.NewScanner(io.TeeReader(stderr, said))
	t.Cleanup(func() {
		_, _ = io.Copy(said, stderr)
		_ = cmd.Wait() // It reports the test's end even after status 0.
		check(t, said.Close())
		if text, _ := os.ReadFile(said.Name()); !cmd.ProcessState.Success() {
			t.Errorf("%s: %s\n%s", cmd, cmd.ProcessState, text)
		}
	})
	address := regexp.MustCompile(regexp.QuoteMeta(message) + `.*?(http://[\d.]+:\d+)`)
	for lines.Scan() {
		if match := address.FindStringSubmatch(lines.Text()); match != nil {
			reply, err := http.Get(match[1] + "/-/healthy")
			check(t, err)
			check(t, reply.Body.Close())
			return match[1]
		}
	}
	t.Fatalf("%s ended without serving", cmd)
	return ""
}
