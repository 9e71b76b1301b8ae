package embedded_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	commonconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/rulefmt"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
)

func setRule(t *testing.T, server *embedded.Server, rule rulefmt.Rule) {
	t.Helper()
	group := rulefmt.RuleGroup{Name: "g", Interval: model.Duration(50 * time.Millisecond), Rules: []rulefmt.Rule{rule}}
	if err := server.SetRules(embedded.RuleFiles{"f": {group}}); err != nil {
		t.Fatal(err)
	}
}

func TestAlertsAreStoredLoggedAndSent(t *testing.T) {
	received, log := &logBuffer{}, &logBuffer{}
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(received, r.URL.Path, user, password, string(body))
	})
	refusing := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	opts := embedded.Options{DataDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(log, nil))}
	for _, base := range []string{address + "/am/", refusing} {
		am, err := embedded.ParseAlertmanager(strings.Replace(base, "//", "//secret-user:secret-word@", 1))
		if err != nil {
			t.Fatal(err)
		}
		opts.Alertmanagers = append(opts.Alertmanagers, am)
	}
	server := embeddedtest.Start(t, opts)

	setRule(t, server, rulefmt.Rule{Alert: "Hot", Expr: "vector(7)", Annotations: map[string]string{"summary": "It is {{ $value }}"}})
	embeddedtest.Await(t, server.URL(), `ALERTS{alertname="Hot", alertstate="firing"}`)
	received.await(t, `/am/api/v2/alerts secret-user secret-word [{"annotations":{"summary":"It is 7"}`)
	log.await(t, "401 Unauthorized")
	var shown strings.Builder
	for path, want := range map[string]string{
		"rules": `"name":"Hot"`, "alerts": `"state":"firing"`, "alertmanagers": address + "/am/api/v2/alerts", "status/config": "path_prefix: /am",
	} {
		_, _, body := fetch(t, "GET", server.URL()+"/api/v1/"+path)
		if shown.WriteString(body); !strings.Contains(body, want) {
			t.Errorf("%s lacks %s: %s", path, want, body)
		}
	}

	setRule(t, server, rulefmt.Rule{Alert: "Hot", Expr: "vector(7) > 7"})
	log.await(t, `msg="Alert ended" alert=Hot`)
	if n := strings.Count(log.String(), `msg="Alert started" alert=Hot labels={} summary="It is 7"`); n != 1 {
		t.Errorf("the start is logged %d times:\n%s", n, log)
	}
	for _, secret := range []string{"secret-user", "secret-word", base64.StdEncoding.EncodeToString([]byte("secret-user:secret-word"))} {
		if strings.Contains(shown.String()+log.String(), secret) {
			t.Errorf("%q is shown in:\n%s\n%s", secret, &shown, log)
		}
	}
}

func TestWaitSurvivesARestart(t *testing.T) {
	// The folder says that one alert has fired for a while, and another has waited for 4 of its 5 minutes.
	for wantState, waited := range map[string]time.Duration{"firing": 20 * time.Minute, "pending": 4 * time.Minute} {
		stopped := time.Now().Add(-10 * time.Minute)
		server := embeddedtest.Start(t, embedded.Options{DataDir: embeddedtest.Blocks(t, func(h *embedded.History) error {
			return h.Sample(labels.FromStrings("__name__", "ALERTS_FOR_STATE", "alertname", "Hot"), stopped, float64(stopped.Add(-waited).Unix()))
		})})
		setRule(t, server, rulefmt.Rule{Alert: "Hot", Expr: "vector(1)", For: model.Duration(5 * time.Minute)})
		embeddedtest.Await(t, server.URL(), fmt.Sprintf(`time() - ALERTS_FOR_STATE > 239 and on () ALERTS{alertstate=%q}`, wantState))
	}
}

func TestPrivateAddressNeedsItsToken(t *testing.T) {
	address, config, err := embeddedtest.Start(t, embedded.Options{DataDir: t.TempDir()}).OpenPrivate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if status, _, _ := fetch(t, "GET", address+"/api/v1/labels"); status != http.StatusUnauthorized {
		t.Errorf("without the token: %d", status)
	}
	client, err := commonconfig.NewClientFromConfig(config, "test")
	if err != nil {
		t.Fatal(err)
	}
	resp, err := client.Get(address + "/api/v1/labels")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Errorf("with the token: %s", resp.Status)
	}
}
