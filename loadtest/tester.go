// Package loadtest puts load on OpenAI-compatible servers and measures what a
// client gets.
package loadtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
	"gpubooster/internal/slo"
	"gpubooster/loadtest/client"
	"gpubooster/loadtest/result"
	"gpubooster/loadtest/workload"
)

// Options say what to test and with what.
type Options struct {
	// Name, unless empty, goes before that of each level.
	Name string
	// Invocation, unless zero, is a start that the runs share with those of another Tester.
	Invocation time.Time

	Endpoints []enginepage.Endpoint
	// Routes holds, by an endpoint's name, how a gateway's URLs differ from an engine's.
	Routes  map[string]openai.Route
	Routing Routing
	APIKey  string
	Header  http.Header
	TLS     *tls.Config

	// Model is the first that the server lists, if empty.
	Model string
	// API is the one that a prompt file is written for if empty, or else chat.
	API       openai.API
	ExtraBody openai.Fields
	// MaxCompletionTokens gives the limit of a reply under that name, and not as max_tokens.
	MaxCompletionTokens bool
	// NaturalEnd lets replies end before their limit. EndIsStated makes
	// it hold where a prompt file says otherwise.
	NaturalEnd, EndIsStated bool

	Workload workload.Options
	// ReusePrompts makes the prompts depend on the seed alone, so that a second
	// run can find them in a cache.
	ReusePrompts bool
	// Shard is nil for a run on one machine.
	Shard *result.Shard

	IdleTimeout, Timeout time.Duration
	// Metrics and Exporters are the pages that are read beside a run.
	Metrics, Exporters []enginepage.Endpoint
	// Diagnose, unless nil, explains each run from the pages of Metrics.
	Diagnose Diagnoser
	// GPU and GPUs describe the server's hardware, for later comparisons.
	GPU  string
	GPUs int

	// Objectives returns those of a model.
	Objectives func(model string) []slo.Objective
	OutDir     string
	Logger     *slog.Logger
	// Progress, unless nil, is called when a level starts.
	Progress func(Level) Progress
}

// Defaults returns the options of a run with no flags, less its servers.
func Defaults() Options {
	return Options{
		Routing: RoundRobin, IdleTimeout: 5 * time.Minute, Timeout: time.Hour, OutDir: "results",
		Workload: workload.Options{InputTokens: 512, OutputTokens: 256, Prefixes: 1, Turns: 1, TraceSpeed: 1, Seed: 1, Shards: 1},
	}
}

// Progress is told of each finished request of one level, from one goroutine.
type Progress interface {
	Finished(*result.Record)
	Close()
}

// A Tester runs levels of load, one at a time.
type Tester struct {
	opts        Options
	targets     []target
	template    openai.Template
	model       openai.Model
	workload    *workload.Workload
	calibration workload.Calibration
	objectives  []slo.Objective
	warnings    []string
	invocation  time.Time
	content     result.Content
	// pilot is zero until a level has timed a request.
	pilot pilot
}

type target struct {
	*openai.Server
	url, path string
}

// setUpTimeout bounds each call that precedes a run.
const setUpTimeout = 2 * time.Minute

// New reads the workload and asks the servers what they serve and accept.
func New(ctx context.Context, opts Options) (*Tester, error) {
	t := &Tester{opts: opts, invocation: invocationOf(opts)}
	err := t.openWorkload()
	if err != nil {
		return nil, err
	}
	if t.content, err = contentOf(opts); err != nil {
		return nil, err
	}
	for _, e := range opts.Endpoints {
		server := openai.NewServer(e, opts.APIKey, opts.Header, opts.TLS)
		server.Route = opts.Routes[e.Name]
		t.targets = append(t.targets, target{server, server.Base.String(), server.RequestURI(t.opts.API)})
		if err := t.findModel(ctx, server); err != nil {
			return nil, err
		}
	}
	if err := t.prepareRequests(); err != nil {
		return nil, err
	}
	t.objectives = opts.Objectives(t.model.ID)
	if t.calibration, err = workload.Calibrate(ctx, t.countTokens); err != nil {
		if code := openai.StatusOf(err); code == http.StatusUnauthorized || code == http.StatusForbidden || ctx.Err() != nil {
			return nil, explain(err)
		}
		opts.Logger.Warn("Cannot calibrate prompt lengths; assuming one token a word", "err", err)
	}
	return t, nil
}

// Objectives returns those of the model under test.
func (t *Tester) Objectives() []slo.Objective { return t.objectives }

func (t *Tester) findModel(ctx context.Context, server *openai.Server) error {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	wanted := cmp.Or(t.opts.Model, t.model.ID)
	models, err := server.Models(ctx)
	if code := openai.StatusOf(err); wanted != "" && (code == http.StatusNotFound || code == http.StatusMethodNotAllowed) {
		t.model.ID = wanted
		return nil
	} else if err != nil {
		return explain(err)
	}
	i := slices.IndexFunc(models, func(m openai.Model) bool { return wanted == "" || m.ID == wanted })
	switch {
	case i >= 0:
		t.model = models[i]
	case models[0].OwnedBy == openai.VLLM:
		return fmt.Errorf("%s does not serve %q; it serves %q", server.Base, wanted, models[0].ID)
	default: // Other servers take names that they do not list.
		t.model = openai.Model{ID: wanted, OwnedBy: models[0].OwnedBy}
	}
	return t.checkAdapters(models)
}

func explain(err error) error {
	switch openai.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%w; give the server's key in VLLM_API_KEY", err)
	case http.StatusNotFound:
		return fmt.Errorf("%w; check that --url is the server's base URL, or name the model with --model", err)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w; name its authority with --ca-file", err)
	}
	return fmt.Errorf("%w; check --url, and that the model has finished loading", err)
}

func (t *Tester) newClients() []*client.Client {
	clients := make([]*client.Client, len(t.targets))
	for i, target := range t.targets {
		clients[i] = client.New(client.Options{
			URL: target.Base, Header: target.Header, Query: target.Route.Query, Pooling: t.opts.API.IsPooling(),
			TLS: t.opts.TLS, IdleTimeout: t.opts.IdleTimeout, Timeout: t.opts.Timeout,
		})
	}
	return clients
}
