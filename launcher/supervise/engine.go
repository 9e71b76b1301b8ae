package supervise

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"

	"gpubooster/internal/catalog"
	"gpubooster/internal/enginepage"
	"gpubooster/internal/openai"
)

// An Engine is the API of a running server.
type Engine interface {
	// Observe says what has happened since its last call. Calls do not overlap.
	Observe(context.Context) (Activity, error)
	// Probe generates one token.
	Probe(context.Context) (openai.Usage, error)
	Model(context.Context) (string, error)
}

// Activity is what an engine's metrics show.
type Activity struct{ Progressed, Pending, Asleep, Woke bool }

// Errors of a probe that are no sign of a hang.
var (
	ErrAsleep  = errors.New("the engine is asleep")
	ErrRefused = errors.New("the engine refuses probes")
)

// HTTPEngine reaches an OpenAI-compatible server.
type HTTPEngine struct {
	endpoint enginepage.Endpoint
	server   *openai.Server
	page     enginepage.Page
	asleep   bool
}

// NewHTTPEngine returns the server at an endpoint. apiKey and config may be empty.
func NewHTTPEngine(e enginepage.Endpoint, apiKey string, config *tls.Config) *HTTPEngine {
	return &HTTPEngine{endpoint: e, server: openai.NewServer(e, apiKey, nil, config)}
}

// Answers returns a check that a route answers 200.
func (e *HTTPEngine) Answers(path string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := e.server.Call(ctx, path, nil)
		return err
	}
}

// Observe implements [Engine].
func (e *HTTPEngine) Observe(ctx context.Context) (a Activity, err error) {
	page, err := e.endpoint.Fetch(ctx)
	if err != nil {
		return a, err
	}
	var change enginepage.Change
	change, e.page = page.Since(e.page)
	for _, t := range change.ByModel() {
		a.Progressed = a.Progressed || enginepage.Progressed(t)
		a.Pending = a.Pending || enginepage.Pending(t)
		a.Asleep = a.Asleep || t.Has(catalog.Awake) && t.Gauges[catalog.Awake].Max == 0
	}
	a.Woke, e.asleep = e.asleep && !a.Asleep, a.Asleep
	return a, nil
}

// Model implements [Engine].
func (e *HTTPEngine) Model(ctx context.Context) (string, error) {
	models, err := e.server.Models(ctx)
	if err != nil {
		return "", err
	}
	return models[0].ID, nil
}

// Probe implements [Engine].
func (e *HTTPEngine) Probe(ctx context.Context) (openai.Usage, error) {
	reply, err := e.generate(ctx)
	switch {
	case isRefusal(err):
		return openai.Usage{}, fmt.Errorf("%w: %w", ErrRefused, err)
	case reply.Usage == nil:
		return openai.Usage{}, err
	default:
		return *reply.Usage, err
	}
}

func (e *HTTPEngine) generate(ctx context.Context) (reply openai.Reply, err error) {
	models, err := e.server.Models(ctx)
	if err != nil {
		return reply, err
	}
	// Older releases have a sleep mode and no metric for it.
	if models[0].OwnedBy == openai.VLLM {
		if answer, _ := e.server.Call(ctx, "/is_sleeping", nil); gjson.GetBytes(answer, "is_sleeping").Bool() {
			return reply, ErrAsleep
		}
	}
	// A base model has no chat template, and some servers have only chat.
	for _, api := range []openai.API{openai.Completions, openai.Chat} {
		reply, err = e.server.OneToken(ctx, &openai.Template{API: api, Model: models[0].ID}, []openai.Message{{Role: "user", Content: "Hi"}})
		if !isRefusal(err) {
			return reply, err
		}
	}
	// An embeddings model generates nothing.
	if usage, embedErr := e.server.Embed(ctx, models[0].ID, "Hi"); !isRefusal(embedErr) {
		return openai.Reply{Usage: &usage}, embedErr
	}
	return reply, err
}

func isRefusal(err error) bool {
	code := openai.StatusOf(err)
	return code != 0 && code < http.StatusInternalServerError || code == http.StatusNotImplemented
}
