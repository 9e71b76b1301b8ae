package embedded_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/enginepage"
)

// logBuffer is a log that a test can read while a server writes it.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) await(t *testing.T, want string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(l.String(), want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the log lacks %q:\n%s", want, l)
		}
	}
}

func scrapeEvery(t *testing.T, interval time.Duration, engineURL string) (*embedded.Server, *logBuffer) {
	t.Helper()
	endpoint, err := enginepage.ParseEndpoint(engineURL)
	if err != nil {
		t.Fatal(err)
	}
	log := &logBuffer{}
	return embeddedtest.Start(t, embedded.Options{
		DataDir:        t.TempDir(),
		Targets:        []embedded.Target{{Job: embedded.EngineJob, Endpoint: endpoint}},
		ScrapeInterval: interval,
		Logger:         slog.New(slog.NewTextHandler(log, nil)),
	}), log
}

func scrape(t *testing.T, engineURL string) (*embedded.Server, *logBuffer) {
	t.Helper()
	return scrapeEvery(t, 100*time.Millisecond, engineURL)
}

// serve returns the URL of an engine that answers with handler until the test ends.
func serve(t *testing.T, handler http.HandlerFunc) string {
	engine := httptest.NewServer(handler)
	t.Cleanup(engine.Close)
	return engine.URL
}

func fetch(t *testing.T, method, url string) (status int, header http.Header, body string) {
	t.Helper()
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Origin", "https://example.com")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return resp.StatusCode, resp.Header, string(text)
}

func TestAPI(t *testing.T) {
	server, _ := scrape(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/octet-stream")
		fmt.Fprint(w, "# HELP tokens_total Tokens made.\n# TYPE tokens_total counter\ntokens_total 7\n")
	}))
	embeddedtest.Await(t, server.URL(), `tokens_total{job="engine"} == 7`)

	for _, tc := range []struct {
		method, path string
		status       int
		want         string
	}{
		{"GET", "/", 200, "booster-analyze"},
		{"GET", "/-/ready", 200, "Ready"},
		{"GET", "/-/healthy", 200, "Healthy"},

		// What Grafana's data source calls.
		{"POST", "/api/v1/query?query=1%2B1", 200, `"2"`},
		{"POST", "/api/v1/query_range?query=max_over_time(vector(3)[5m:])&start=600&end=660&step=60", 200, `[660,"3"]`},
		{"POST", "/api/v1/query_exemplars?query=up", 200, "success"},
		{"POST", "/api/v1/series?match[]=tokens_total", 200, `"job":"engine"`},
		{"POST", "/api/v1/labels", 200, `"instance"`},
		{"GET", "/api/v1/label/__name__/values", 200, "tokens_total"},
		{"GET", "/api/v1/metadata", 200, "Tokens made."},
		{"GET", "/api/v1/rules", 200, `"groups":[]`},
		{"GET", "/api/v1/status/buildinfo", 200, `"goVersion"`},

		{"GET", "/api/v1/targets", 200, `"job":"engine"`},
		{"GET", "/api/v1/alerts", 200, "success"},
		{"GET", "/api/v1/alertmanagers", 200, "success"},
		{"GET", "/api/v1/features", 200, "success"},
		{"GET", "/api/v1/notifications", 200, "success"},
		{"GET", "/api/v1/status/flags", 200, "success"},
		{"GET", "/api/v1/status/runtimeinfo", 200, "success"},
		{"GET", "/api/v1/status/tsdb", 200, "tokens_total"},
		{"GET", "/api/v1/status/tsdb/blocks", 200, "success"},
		{"GET", "/api/v1/status/walreplay", 200, "success"},

		{"POST", "/api/v1/admin/tsdb/delete_series?match[]=up", 500, "admin APIs disabled"},
		{"POST", "/api/v1/admin/tsdb/snapshot", 500, "admin APIs disabled"},
		{"POST", "/api/v1/write", 404, "needs to be enabled"},
		{"POST", "/api/v1/otlp/v1/metrics", 404, "needs to be enabled"},
	} {
		status, header, body := fetch(t, tc.method, server.URL()+tc.path)
		if status != tc.status || !strings.Contains(body, tc.want) {
			t.Errorf("%s %s: got %d %s; want %d with %s", tc.method, tc.path, status, body, tc.status, tc.want)
		}
		if origin := header.Get("Access-Control-Allow-Origin"); origin != "" {
			t.Errorf("%s %s: readable from %s", tc.method, tc.path, origin)
		}
	}
}

func TestCredentialsAreSentButNeverShown(t *testing.T) {
	var loading atomic.Bool
	loading.Store(true)
	engine := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); loading.Load() || user != "secret-user" || password != "secret/word" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	host := strings.TrimPrefix(engine, "http://")
	server, log := scrape(t, "http://secret-user:secret%2Fword@"+host)
	log.await(t, "401 Unauthorized")
	loading.Store(false)
	log.await(t, "Scraping target")

	texts := []string{log.String()}
	for _, path := range []string{"targets", "status/config", "series?match[]=up", "scrape_pools/config?scrapePool=" + url.QueryEscape("engine/"+host)} {
		status, _, body := fetch(t, "GET", server.URL()+"/api/v1/"+path)
		if status != http.StatusOK {
			t.Errorf("%s: %d %s", path, status, body)
		}
		texts = append(texts, body)
	}
	shown := strings.Join(texts, "\n")
	for _, secret := range []string{"secret-user", "secret/word", "secret%2Fword", base64.StdEncoding.EncodeToString([]byte("secret-user:secret/word"))} {
		if strings.Contains(shown, secret) {
			t.Errorf("%q is shown in:\n%s", secret, shown)
		}
	}
}

func TestScrapeFaultsAreExplained(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	selfSigned := httptest.NewUnstartedServer(nil)
	selfSigned.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	selfSigned.StartTLS()
	t.Cleanup(selfSigned.Close)

	for want, engine := range map[string]string{
		"Nothing listens":    gone.URL,
		"private CA":         selfSigned.URL,
		"does not speak TLS": strings.Replace(serve(t, http.NotFound), "http", "https", 1),
		"--enable-metrics":   serve(t, http.NotFound),
		"still be loading":   serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }),
		"TensorRT-LLM":       serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"iter": 1}]`) }),
		"No answer came":     serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }),
		"connection failed":  serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			server, log := scrape(t, engine)
			log.await(t, want)
			embeddedtest.Await(t, server.URL(), "up == 0")
		})
	}
}

func TestHugePageIsRefused(t *testing.T) {
	page := bytes.Repeat([]byte("# filler\n"), 4<<20)
	_, log := scrapeEvery(t, time.Second, serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))
	log.await(t, "over 32 MiB")
}

func TestStartRefuses(t *testing.T) {
	held := t.TempDir()
	running := embeddedtest.Start(t, embedded.Options{DataDir: held})
	unused := filepath.Join(t.TempDir(), "data")
	endpoint, err := enginepage.ParseEndpoint(running.URL())
	if err != nil {
		t.Fatal(err)
	}
	target := embedded.Target{Job: embedded.EngineJob, Endpoint: endpoint}

	for want, opts := range map[string]embedded.Options{
		"another program is using that port": {DataDir: unused, ListenAddress: target.URL.Host},
		embedded.ErrDataLocked.Error():       {DataDir: held},
		"given twice":                        {DataDir: unused, Targets: []embedded.Target{target, target}, ScrapeInterval: time.Second},
		"scrape interval":                    {DataDir: unused, Targets: []embedded.Target{target}},
		"web configuration file":             {DataDir: unused, WebConfigFile: filepath.Join(held, "missing.yml")},
	} {
		if _, err := embedded.Start(t.Context(), opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := os.Stat(unused); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a refused start left a data folder behind: %v", err)
	}

	if err := running.Close(); err != nil {
		t.Fatal(err)
	}
	embeddedtest.Start(t, embedded.Options{DataDir: held, ListenAddress: target.URL.Host})
}

func TestRetentionDropsTheOldestBlocks(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for name, tc := range map[string]struct {
		opts embedded.Options
		kept int
	}{
		"no limit": {embedded.Options{}, 3},
		"by age":   {embedded.Options{Retention: 90 * day}, 2},
		"by size":  {embedded.Options{MaxBytes: 1}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			tc.opts.DataDir = embeddedtest.Blocks(t, func(h *embedded.History) error {
				var errs []error
				for _, age := range []time.Duration{100 * day, 80 * day, day} {
					errs = append(errs, h.Sample(labels.FromStrings("__name__", "x", "age", age.String()), now.Add(-age), 1))
				}
				return errors.Join(errs...)
			})
			log := &logBuffer{}
			tc.opts.Logger, tc.opts.RetentionNotice = slog.New(slog.NewTextHandler(log, nil)), time.Hour
			first := embeddedtest.Start(t, tc.opts)
			got, warned := embeddedtest.Query(t, first.URL(), "last_over_time(x[1y])", now), strings.Contains(log.String(), "will be deleted")
			if err := first.Close(); err != nil || len(got) != 3 || warned != (tc.kept < 3) {
				t.Errorf("during the notice there are %v (%v), and the log has:\n%s", got, err, log)
			}
			tc.opts.RetentionNotice = 0
			embeddedtest.Await(t, embeddedtest.Start(t, tc.opts).URL(), fmt.Sprintf("(count(last_over_time(x[1y])) or vector(0)) == %d", tc.kept))
		})
	}
}
