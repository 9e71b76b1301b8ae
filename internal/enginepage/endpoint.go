package enginepage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/prometheus/common/expfmt"
)

// An Endpoint is where a metrics page is served.
type Endpoint struct {
	// Name is the host and port, then any path prefix, which is what tells apart
	// replicas behind one gateway.
	Name string
	// URL locates the page. It holds no credentials, so it is safe to show.
	URL url.URL
	// Credentials, unless nil, are sent as basic auth.
	Credentials *url.Userinfo
}

// ParseEndpoint accepts a server's base URL, its OpenAI URL (ending in /v1) or
// the URL of its page (ending in /metrics). The scheme defaults to http.
//
// Errors never quote rawURL: a URL that is malformed cannot be redacted.
func ParseEndpoint(rawURL string) (Endpoint, error) {
	if !strings.Contains(rawURL, "://") {
		rawURL = "http://" + rawURL
	}
	u, err := url.Parse(rawURL)
	switch {
	// An @ beyond the host means that a password held a character that ends the host.
	case err != nil, u.Hostname() == "", strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return Endpoint{}, errors.New("not a URL like http://localhost:8000 (percent-encode any punctuation in a password)")
	case u.Scheme != "http" && u.Scheme != "https":
		return Endpoint{}, errors.New("the scheme must be http or https")
	case u.RawQuery != "":
		return Endpoint{}, errors.New("a query string is not accepted, since the targets API would show it to every client")
	}

	page := strings.TrimRight(u.Path, "/")
	if !strings.HasSuffix(page, "/metrics") {
		page = strings.TrimSuffix(page, "/v1") + "/metrics"
	}
	prefix := strings.TrimSuffix(strings.TrimSuffix(page, "/metrics"), "/prometheus")
	return Endpoint{Name: strings.ToValidUTF8(u.Host+prefix, "?"), URL: url.URL{Scheme: u.Scheme, Host: u.Host, Path: page}, Credentials: u.User}, nil
}

// MaxPageBytes bounds a page after decompression, so that a URL which points at
// a download cannot exhaust memory on the host that serves the model.
const MaxPageBytes = 32 << 20

var client = &http.Client{
	// vLLM would spend its event loop's time on compressing. As in Prometheus'
	// scrapes, HTTP_PROXY is not used: on a GPU host it is there for downloads.
	Transport: &http.Transport{DisableCompression: true},
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Host != via[0].URL.Host || next.URL.Scheme != via[0].URL.Scheme || len(via) > 3 {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// Base returns the URL under which the page's server has its other routes.
func (e Endpoint) Base() *url.URL {
	base := e.URL
	base.Path = strings.TrimSuffix(strings.TrimSuffix(base.Path, "/metrics"), "/prometheus")
	return &base
}

// Fetch reads the counters and gauges of an engine's page.
func (e Endpoint) Fetch(ctx context.Context) (Page, error) { return e.fetch(ctx, withoutHistograms()) }

// FetchWithHistograms is like Fetch, and keeps the histograms too.
func (e Endpoint) FetchWithHistograms(ctx context.Context) (Page, error) {
	return e.fetch(ctx, withHistograms())
}

func (e Endpoint) fetch(ctx context.Context, set metricSet) (page Page, err error) {
	err = e.Read(ctx, func(r io.Reader) (err error) {
		page, err = set.parse(r)
		return err
	})
	return page, err
}

// Read hands the page's text to parse. It follows redirects only with the same
// host and scheme.
func (e Endpoint) Read(ctx context.Context, parse func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL.String(), nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	if e.Credentials != nil {
		password, _ := e.Credentials.Password()
		req.SetBasicAuth(e.Credentials.Username(), password)
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", &e.URL, resp.Status)
	}
	err = parse(http.MaxBytesReader(nil, resp.Body, MaxPageBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return fmt.Errorf("%s is over %d MiB, too large for a metrics page", &e.URL, MaxPageBytes>>20)
	} else if err != nil {
		return fmt.Errorf("%s gave no readable metrics page: %w", &e.URL, err)
	}
	return nil
}
