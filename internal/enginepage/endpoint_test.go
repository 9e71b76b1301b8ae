package enginepage_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gpubooster/internal/enginepage"
)

func TestParseEndpoint(t *testing.T) {
	for _, tc := range []struct{ raw, page, instance string }{
		{"http://gpu1:8000", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"gpu1:8000/", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"http://gpu1:8000/v1/", "http://gpu1:8000/metrics", "gpu1:8000"},
		{"http://[::1]:8000/metrics", "http://[::1]:8000/metrics", "[::1]:8000"},
		{"http://gpu1:8000/prometheus/metrics", "http://gpu1:8000/prometheus/metrics", "gpu1:8000"},
		{"https://me:secret@gateway/r1/v1", "https://gateway/r1/metrics", "gateway/r1"},
	} {
		got, err := enginepage.ParseEndpoint(tc.raw)
		if err != nil || got.URL.String() != tc.page || got.Name != tc.instance {
			t.Errorf("ParseEndpoint(%q) = %s as %s, %v; want %s as %s", tc.raw, &got.URL, got.Name, err, tc.page, tc.instance)
		}
	}
}

func TestParseEndpointRefusesWithoutQuoting(t *testing.T) {
	for _, raw := range []string{
		"",
		"ftp://me:secret@gpu1",
		"http://me:secret@gpu1:port",
		"http://me:secret/x@gpu1",
		"http://me:12/secret@gpu1",
		"http://me:12#secret@gpu1",
		"http://gpu1/metrics?token=secret",
	} {
		if _, err := enginepage.ParseEndpoint(raw); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseEndpoint(%q): got %v, want an error without the secret", raw, err)
		}
	}
}

// It comes before TestFetch, as net/http reads the variable once.
func TestFetchUsesNoProxy(t *testing.T) {
	proxy := httptest.NewServer(http.NotFoundHandler())
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "vllm:num_requests_running 1") }))
	defer server.Close()
	// This is the address that vLLM prints, and net/http does not take it for loopback.
	endpoint, err := enginepage.ParseEndpoint(strings.Replace(server.URL, "127.0.0.1", "0.0.0.0", 1))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := endpoint.Fetch(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestFetch(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect to another host") }))
	defer elsewhere.Close()
	mux := http.NewServeMux()
	serve := func(pattern, body string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "me" || password != "secret" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			fmt.Fprint(w, body)
		})
	}
	serve("/old/metrics/", "vllm:num_requests_running 1") // The mux redirects to it, as vLLM once did.
	serve("/login/metrics", "<!DOCTYPE html><title>Sign in</title>")
	serve("/huge/metrics", strings.Repeat("# "+strings.Repeat("x", 1<<10)+"\n", enginepage.MaxPageBytes>>10))
	mux.Handle("/away/metrics", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	mux.HandleFunc("/scheme/metrics", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://"+r.Host+"/old/metrics/", http.StatusFound)
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	for path, want := range map[string]string{"/old": "", "/login": "no readable metrics page", "/huge": "over 32 MiB", "/away": "307", "/scheme": "302", "/none": "404"} {
		endpoint, err := enginepage.ParseEndpoint(strings.Replace(server.URL, "//", "//me:secret@", 1) + path)
		if err != nil {
			t.Fatal(err)
		}
		page, err := endpoint.Fetch(t.Context())
		if said := fmt.Sprint(err); page.IsEngine() != (want == "") || !strings.Contains(said, want) || strings.Contains(said, "secret") {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}
