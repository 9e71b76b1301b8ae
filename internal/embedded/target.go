package embedded

import (
	"errors"
	"net/url"
	"strings"
)

// EngineJob is the job label of model servers.
const EngineJob = "engine"

// Target is a metrics page to scrape.
type Target struct {
	// Job and Instance label every series from the page, and together identify it.
	Job, Instance string
	// URL locates the page. It holds no credentials, so it is safe to show.
	URL url.URL

	credentials *url.Userinfo
}

// EngineTarget returns the target for a model server, given its base URL, its
// OpenAI URL (ending in /v1) or the URL of its page (ending in /metrics). The
// scheme defaults to http. A user and password in the URL become basic auth.
//
// The instance label is the host and port, then any path prefix, which is what
// tells apart replicas behind one gateway.
//
// Errors never quote rawURL: a URL that is malformed cannot be redacted.
func EngineTarget(rawURL string) (Target, error) {
	if !strings.Contains(rawURL, "://") {
		rawURL = "http://" + rawURL
	}
	u, err := url.Parse(rawURL)
	switch {
	// An @ beyond the host means that a password held a character that ends the host.
	case err != nil, u.Hostname() == "", strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return Target{}, errors.New("not a URL like http://localhost:8000 (percent-encode any punctuation in a password)")
	case u.Scheme != "http" && u.Scheme != "https":
		return Target{}, errors.New("the scheme must be http or https")
	case u.RawQuery != "":
		return Target{}, errors.New("a query string is not accepted, since the targets API would show it to every client")
	}

	page := strings.TrimRight(u.Path, "/")
	if !strings.HasSuffix(page, "/metrics") {
		page = strings.TrimSuffix(page, "/v1") + "/metrics"
	}
	prefix := strings.TrimSuffix(strings.TrimSuffix(page, "/metrics"), "/prometheus")
	return Target{
		Job:         EngineJob,
		Instance:    u.Host + prefix,
		URL:         url.URL{Scheme: u.Scheme, Host: u.Host, Path: page},
		credentials: u.User,
	}, nil
}

// pool names the target's scrape pool. Each target has its own, because scheme,
// path and credentials belong to a pool.
func (t Target) pool() string { return t.Job + "/" + t.Instance }
