package main

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	promconfig "github.com/prometheus/common/config"
	"golang.org/x/net/http/httpguts"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/loadtest"
)

// targetFlags say which servers to test and how to speak to them. URLs and
// headers are parsed here, because the flag parser quotes what it rejects.
type targetFlags struct {
	URLs        []string         `name:"url" required:"" sep:"," placeholder:"URL" help:"The server's base URL, or a gateway's whole URL with its query. Repeat it to spread the load over several."`
	Path        string           `placeholder:"PATH" help:"Send requests to this path under --url, in place of the API's own."`
	Routing     loadtest.Routing `default:"round-robin" enum:"round-robin,least-loaded,sticky" help:"How to spread it: ${enum}."`
	Model       string           `placeholder:"NAME" help:"Model to ask for. Default: what a prompt file says, or else the first that the server lists."`
	API         *openai.API      `name:"api" enum:"chat,completions,embeddings,rerank" placeholder:"API" help:"Route to call: ${enum}. Default: what --url or a prompt file says, or else chat."`
	APIKey      string           `name:"api-key" env:"VLLM_API_KEY" placeholder:"KEY" help:"Bearer token. Prefer the variable: others can read a command line."`
	Headers     []string         `name:"header" sep:"none" placeholder:"'NAME: VALUE'" help:"Extra request header. Repeatable."`
	ExtraBody   string           `placeholder:"JSON" help:"Fields to add to each request, such as '{\"temperature\":0}'. A null removes one of ours."`
	IgnoreEOS   *bool            `name:"ignore-eos" negatable:"" help:"Ask for replies of the full length, where the server accepts that. Default: true."`
	CAFile      string           `name:"ca-file" placeholder:"FILE" help:"Certificate authority of an HTTPS server."`
	Insecure    bool             `help:"Do not check an HTTPS server's certificate."`
	IdleTimeout time.Duration    `default:"5m" help:"Fail a request that gets no byte for this long."`
	Timeout     time.Duration    `default:"1h" help:"Fail a request that takes this long in all."`

	MaxCompletionTokens bool `help:"Send the length of a reply as max_completion_tokens. Default: only if the server refuses max_tokens."`

	MetricsURLs  []string `name:"metrics-url" sep:"," placeholder:"URL" help:"An engine's metrics, for the diagnosis, the hit ratio and preemptions. Default: each --url."`
	ExporterURLs []string `name:"exporter-url" sep:"," placeholder:"URL" help:"A booster-exporter, for GPU use and joules per token."`
	GPU          string   `name:"gpu" placeholder:"TYPE" help:"The server's GPU type, such as H100, to store with the run."`
	GPUs         int      `name:"gpu-count" placeholder:"N" help:"The server's number of GPUs, for per-GPU figures."`
}

func (f *targetFlags) apply(o *loadtest.Options) (err error) {
	o.Routing, o.Model, o.APIKey, o.MaxCompletionTokens = f.Routing, f.Model, strings.TrimSpace(f.APIKey), f.MaxCompletionTokens
	if f.IgnoreEOS != nil {
		o.NaturalEnd, o.EndIsStated = !*f.IgnoreEOS, true
	}
	o.IdleTimeout, o.Timeout, o.GPU, o.GPUs = f.IdleTimeout, f.Timeout, f.GPU, f.GPUs
	if f.IdleTimeout <= 0 || f.Timeout <= 0 || f.GPUs < 0 {
		return errors.New("--idle-timeout, --timeout and --gpu-count must be positive")
	}
	if err = f.applyURLs(o, "--url", f.URLs); err != nil {
		return err
	}
	if len(o.Endpoints) == 0 {
		return errors.New("--url is empty; give a URL like http://localhost:8000")
	}
	if o.Metrics, err = endpoints("--metrics-url", f.MetricsURLs); err != nil {
		return err
	} else if len(o.Metrics) == 0 {
		o.Metrics = o.Endpoints
	}
	if o.Exporters, err = endpoints("--exporter-url", f.ExporterURLs); err != nil {
		return err
	}
	if f.ExtraBody != "" && json.Unmarshal([]byte(f.ExtraBody), &o.ExtraBody) != nil {
		return errors.New(`--extra-body is not a JSON object; write it like '{"temperature":0}'`)
	}
	o.Header = http.Header{}
	for i, header := range f.Headers {
		name, value, found := strings.Cut(header, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("--header number %d is not one line like 'X-Tenant: a'", i+1)
		}
		o.Header.Add(name, strings.TrimSpace(value))
	}
	if !httpguts.ValidHeaderFieldValue(o.APIKey) {
		return errors.New("the API key holds a line break or another control character")
	}
	o.TLS, err = f.tls()
	return err
}

// applyURLs sets the endpoints with their routes, and the API.
func (f *targetFlags) applyURLs(o *loadtest.Options, flag string, urls []string) (err error) {
	if _, err := url.Parse("/" + f.Path); err != nil || strings.ContainsAny(f.Path, "?# ") {
		return errors.New("--path is not a path like /generate; a query belongs in --url")
	}
	bases, routes := make([]string, len(urls)), make([]openai.Route, len(urls))
	for i, rawURL := range urls {
		address, query, _ := strings.Cut(rawURL, "?")
		// An @ in the query may be the end of a password that holds a question mark.
		if strings.ContainsFunc(query, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' || r == '@' }) {
			return fmt.Errorf("%s number %d: percent-encode any space, # or @ in its query, and any punctuation in a password", flag, i+1)
		}
		var api openai.API
		bases[i], api, routes[i] = openai.SplitRoute(address)
		o.API, routes[i].Query = cmp.Or(o.API, api), query
		if f.Path != "" {
			routes[i].Path = "/" + strings.TrimPrefix(f.Path, "/")
		}
	}
	o.API = *cmp.Or(f.API, &o.API)
	o.Routes = nil
	o.Endpoints, err = endpoints(flag, bases)
	for i, e := range o.Endpoints {
		if routes[i] == (openai.Route{}) {
			continue
		}
		if o.Routes == nil {
			o.Routes = map[string]openai.Route{}
		}
		o.Routes[e.Name] = routes[i]
	}
	return err
}

func (f *targetFlags) tls() (*tls.Config, error) {
	return promconfig.NewTLSConfig(&promconfig.TLSConfig{CAFile: f.CAFile, InsecureSkipVerify: f.Insecure})
}

func endpoints(flag string, urls []string) (all []enginepage.Endpoint, err error) {
	seen := map[string]bool{}
	for i, rawURL := range urls {
		base, _, _ := openai.SplitRoute(rawURL) // People paste the whole route.
		e, err := enginepage.ParseEndpoint(base)
		if err != nil {
			return nil, fmt.Errorf("%s number %d: %w", flag, i+1, err)
		}
		if seen[e.Name] {
			return nil, fmt.Errorf("%s %s is given twice", flag, e.Name)
		}
		all, seen[e.Name] = append(all, e), true
	}
	return all, nil
}
