package promapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gpubooster/internal/promql"

	promconfig "github.com/prometheus/common/config"
)

const oneSample = `"data":{"resultType":"vector","result":[{"metric":{"a":"b"},"value":[1.5,"2"]},{"metric":{},"value":[1,"NaN"]}]}`

func ask(t *testing.T, address string, config promconfig.HTTPClientConfig) (*Client, []Series, error) {
	t.Helper()
	c, err := NewClient(address, "team", config)
	if err != nil {
		t.Fatal(err)
	}
	series, err := c.Instant(t.Context(), promql.Selector{}.Named("up").String(), 1500)
	return c, series, err
}

func TestClientSendsPrefixTenantAndCredentials(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got := fmt.Sprintln(r.URL.Path, r.Header.Get("X-Scope-OrgID"), r.Header.Get("Authorization"), r.FormValue("partial_response"), r.FormValue("time"))
		if want := "/prometheus/api/v1/query team Bearer key false 1.5\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		fmt.Fprint(w, `{"status":"success","warnings":["store down"],`+oneSample+`}`)
	}))
	defer server.Close()
	if _, _, err := ask(t, server.URL, promconfig.HTTPClientConfig{}); err == nil || !strings.Contains(err.Error(), "ca_file") {
		t.Errorf("with an unknown certificate: %v", err)
	}
	c, series, err := ask(t, server.URL+"/prometheus/", promconfig.HTTPClientConfig{
		Authorization: &promconfig.Authorization{Type: "Bearer", Credentials: "key"}, TLSConfig: promconfig.TLSConfig{InsecureSkipVerify: true},
	})
	if err != nil || len(series) != 1 || !slices.Equal(series[0].Points, []Point{{1500, 2}}) {
		t.Errorf("got %v, %v", series, err)
	}
	if warnings, partial := c.Warnings(); !partial || !slices.Equal(warnings, []string{"store down"}) {
		t.Errorf("warnings %q, partial %t", warnings, partial)
	}
}

func TestFailuresNameTheCauseAndKeepSecrets(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		status int
		body   string
		tries  int32
	}{
		"login page":        {200, "<!DOCTYPE html><html>Sign in", 1},
		"refused":           {401, "no", 1},
		"path prefix":       {404, "404 page not found", 1},
		"cut short":         {200, `{"status":"success","data":{"resu`, maxTries},
		"over the limit":    {422, "range over the limit", 1},
		"too many samples":  {422, `{"status":"error","error":"too many samples"}`, 1},
		"query timed out":   {503, `{"status":"error","errorType":"timeout","error":"query timed out"}`, 1},
		"502 Bad Gateway":   {502, "<html>", maxTries},
		"part of its stora": {200, `{"status":"success","isPartial":true,` + oneSample + `}`, maxTries},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			var tries atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				tries.Add(1)
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			}))
			defer server.Close()
			_, _, err := ask(t, strings.Replace(server.URL, "//", "//me:hunter2@", 1)+"?key=hunter2", promconfig.HTTPClientConfig{})
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || tries.Load() != c.tries {
				t.Errorf("after %d tries: %v", tries.Load(), err)
			}
		})
	}
}

func TestClientOutlastsABriefFailure(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		fmt.Fprint(w, `{"status":"success",`+oneSample+`}`)
	}))
	defer server.Close()
	if _, series, err := ask(t, server.URL, promconfig.HTTPClientConfig{}); err != nil || len(series) != 1 {
		t.Errorf("got %v, %v", series, err)
	}
}

func TestASlowServerIsNotCalledUnreachable(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer server.Close()
	c, err := NewClient(server.URL, "", promconfig.HTTPClientConfig{})
	if err != nil {
		t.Fatal(err)
	}
	c.http.Timeout = 200 * time.Millisecond
	if _, err := c.Instant(t.Context(), promql.Selector{}.Named("up").String(), 0); err == nil || !strings.Contains(err.Error(), "did not answer within 200ms") {
		t.Error(err)
	}
}

func TestAnAnswerOfSeveralPiecesIsWhole(t *testing.T) {
	for _, size := range []int{0, 8 << 20, 9 << 20} {
		want := strings.Repeat("0123456", size)[:size]
		if got, err := new(Client).read(strings.NewReader(want)); got != want || err != nil {
			t.Errorf("%d of %d bytes: %v", len(got), size, err)
		}
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat("[", 20<<20))
	}))
	defer server.Close()
	if _, _, err := ask(t, server.URL, promconfig.HTTPClientConfig{}); err == nil || !strings.Contains(err.Error(), "did not answer like the Prometheus API") {
		t.Errorf("got %.200v", err)
	}
}
