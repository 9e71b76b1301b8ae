//go:build vllm && peers && linux

package main

import (
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"testing"

	"github.com/prometheus/common/model"
)

var doctorProgram = flag.String("doctor", "", "path of vllm-doctor, whose findings are shown beside ours")

// doctorFindings returns what vllm-doctor finds in the minute up to a moment, worst first.
func doctorFindings(t *testing.T, prometheus string, at model.Time) (titles []string) {
	target, err := url.Parse(prometheus)
	if err != nil {
		t.Fatal(err)
	}
	// vllm-doctor asks only about the present, so its queries are given the time.
	then := http.NewServeMux()
	then.Handle("/api/v1/query", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.URL.RawQuery += "&time=" + at.String()
	}})
	server := httptest.NewServer(then)
	defer server.Close()

	said, err := exec.Command(*doctorProgram, "diagnose", "--output=json", "--since=1m", server.URL).Output()
	var diagnosis struct {
		Checks []struct {
			Finding *struct{ Severity, Title string }
		}
	}
	if json.Unmarshal(said, &diagnosis) != nil || len(diagnosis.Checks) == 0 {
		t.Fatalf("vllm-doctor said %q: %v", said, err)
	}
	for _, check := range diagnosis.Checks {
		if f := check.Finding; f != nil {
			titles = append(titles, f.Title+" ("+f.Severity+")")
		}
	}
	return titles
}
