// Package loadtest puts load on OpenAI-compatible servers and measures what a
// client gets.
package loadtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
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
	Routing   Routing
	APIKey    string
	Header    http.Header
	TLS       *tls.Config

	// Model is the first that the server lists, if empty.
	Model     string
	API       openai.API
	ExtraBody map[string]json.RawMessage
	// NaturalEnd lets replies end before their limit.
	NaturalEnd bool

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
		Routing: RoundRobin, API: openai.Chat, IdleTimeout: 5 * time.Minute, Timeout: time.Hour, OutDir: "results",
		Workload: workload.Options{InputTokens: 512, OutputTokens: 256, Prefixes: 1, Turns: 1, Seed: 1, Shards: 1},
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
	var err error
	if t.workload, err = workload.Open(opts.Workload); err != nil {
		return nil, err
	}
	if t.content, err = contentOf(opts); err != nil {
		return nil, err
	}
	if n := t.workload.Skipped(); n > 0 {
		t.warnings = append(t.warnings, fmt.Sprintf("%d rows of the file hold no request to send, and are skipped.", n))
	}
	for _, e := range opts.Endpoints {
		server := openai.NewServer(e, opts.APIKey, opts.Header, opts.TLS)
		t.targets = append(t.targets, target{server, server.Base.String(), server.Base.EscapedPath() + opts.API.Path()})
		if err := t.findModel(ctx, server); err != nil {
			return nil, err
		}
	}
	if w := opts.Workload; w.PromptFile == "" && w.TraceFile == "" && t.model.MaxLength > 0 && w.InputTokens+w.OutputTokens > t.model.MaxLength {
		return nil, fmt.Errorf("%s takes %d tokens in all; lower --input-tokens or --output-tokens", t.model.ID, t.model.MaxLength)
	}
	t.objectives = opts.Objectives(t.model.ID)
	t.template = openai.Template{API: opts.API, Model: t.model.ID, IgnoreEOS: !opts.NaturalEnd, Extra: opts.ExtraBody}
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
	return nil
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

// countTokens asks the first server's tokenizer. Only where that cannot be
// asked does it generate a token, which also shows what a request may hold.
func (t *Tester) countTokens(ctx context.Context, messages []openai.Message) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	server := t.targets[0].Server
	if t.model.OwnedBy == openai.VLLM || t.model.OwnedBy == openai.LlamaCpp {
		if n, err := server.Tokenize(ctx, t.model, t.opts.API, messages); err == nil {
			return n, nil
		}
	}
	reply, err := t.probe(ctx, messages)
	if err != nil {
		return 0, err
	}
	if reply.Usage == nil {
		return 0, errors.New("the server sends no token counts")
	}
	return reply.Usage.Prompt, nil
}

// probe generates one token. If the server refuses the request, it leaves out the
// fewest optional fields with which it is accepted, from then on.
func (t *Tester) probe(ctx context.Context, messages []openai.Message) (openai.Reply, error) {
	server := t.targets[0].Server
	reply, refusal := server.OneToken(ctx, &t.template, messages)
	if code := openai.StatusOf(refusal); code != http.StatusBadRequest && code != http.StatusUnprocessableEntity {
		return reply, refusal
	}
	for _, without := range []struct{ eos, usage bool }{{eos: true}, {usage: true}, {eos: true, usage: true}} {
		if without.eos && !t.template.IgnoreEOS || without.usage && t.template.NoUsage {
			continue
		}
		plain := t.template
		plain.IgnoreEOS, plain.NoUsage = plain.IgnoreEOS && !without.eos, plain.NoUsage || without.usage
		reply, err := server.OneToken(ctx, &plain, messages)
		if err != nil {
			continue
		}
		if t.template = plain; without.eos {
			t.warnings = append(t.warnings, "The server refuses ignore_eos, so replies may end early.")
		}
		if without.usage {
			t.warnings = append(t.warnings, "The server refuses stream_options, so it is not asked for token counts.")
		}
		return reply, nil
	}
	return reply, refusal
}

func (t *Tester) newClients() []*client.Client {
	clients := make([]*client.Client, len(t.targets))
	for i, target := range t.targets {
		clients[i] = client.New(client.Options{URL: target.Base, Header: target.Header, TLS: t.opts.TLS, IdleTimeout: t.opts.IdleTimeout, Timeout: t.opts.Timeout})
	}
	return clients
}
