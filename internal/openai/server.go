package openai

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"gpubooster/internal/enginepage"
)

// maxAnswerBytes bounds what a Server reads of one answer.
const maxAnswerBytes = 16 << 20

// A Server makes the calls whose timing does not matter.
type Server struct {
	// Base holds no credentials. Header does.
	Base   *url.URL
	Header http.Header
	Route  Route
	client *http.Client
}

// NewServer returns the server behind an endpoint. An API key goes before the
// endpoint's basic auth, and header before both.
func NewServer(e enginepage.Endpoint, apiKey string, header http.Header, config *tls.Config) *Server {
	s := &Server{Base: e.Base(), Header: http.Header{}, client: &http.Client{
		// llama.cpp closes connections that it has promised to keep.
		Transport:     &http.Transport{TLSClientConfig: config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if apiKey != "" {
		s.Header.Set("Authorization", "Bearer "+apiKey)
	} else if e.Credentials != nil {
		password, _ := e.Credentials.Password()
		s.Header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(e.Credentials.Username()+":"+password)))
	}
	maps.Copy(s.Header, header)
	return s
}

// A StatusError is an answer other than 200. It leaves out the body, which may
// quote a prompt or a key.
type StatusError struct {
	URL  string
	Code int
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.URL, e.Code, http.StatusText(e.Code))
}

// StatusOf returns the code of a StatusError in err, or 0.
func StatusOf(err error) int {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.Code
	}
	return 0
}

// Call sends a GET, or with a body a POST, and returns the answer.
func (s *Server) Call(ctx context.Context, path string, body []byte) ([]byte, error) {
	return s.call(ctx, s.Route.of(path), body)
}

// call takes the path as the gateway has it. Its errors leave out the query.
func (s *Server) call(ctx context.Context, path string, body []byte) ([]byte, error) {
	method, address := http.MethodGet, s.Base.String()+path
	if body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header, req.Host = s.Header.Clone(), cmp.Or(s.Header.Get("Host"), req.Host)
	req.Header.Set("Content-Type", "application/json")
	req.URL.RawQuery = s.Route.Query
	resp, err := s.client.Do(req)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = address
	}
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, &StatusError{address, resp.StatusCode}
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
}

// A Model is one entry of a server's list.
type Model struct {
	ID      string `json:"id"`
	OwnedBy string `json:"owned_by"`
	// MaxLength is the most tokens of prompt and reply together, or 0.
	MaxLength int `json:"max_model_len"`
}

// The values of OwnedBy that name an engine.
const (
	VLLM     = "vllm"
	SGLang   = "sglang"
	LlamaCpp = "llamacpp"
)

// Models lists at least one model. vLLM puts a base model before its adapters.
func (s *Server) Models(ctx context.Context) ([]Model, error) {
	text, err := s.Call(ctx, "/v1/models", nil)
	if err != nil {
		return nil, err
	}
	var list struct{ Data []Model }
	if json.Unmarshal(text, &list) != nil || len(list.Data) == 0 {
		return nil, fmt.Errorf("%s lists no model", s.Base.JoinPath("/v1/models"))
	}
	return list.Data, nil
}

// Tokenize returns the number of tokens in a prompt, without generating any. It
// fails on servers other than vLLM and llama.cpp.
func (s *Server) Tokenize(ctx context.Context, m Model, api API, messages []Message) (int, error) {
	call := func(path string, request tokenizeRequest, field string) (gjson.Result, error) {
		body, err := json.Marshal(request)
		if err != nil {
			return gjson.Result{}, err
		}
		answer, err := s.Call(ctx, path, body)
		value := gjson.GetBytes(answer, field)
		if err == nil && !value.Exists() {
			err = fmt.Errorf("%s answered without %s", s.Base.JoinPath(path), field)
		}
		return value, err
	}
	request := tokenizeRequest{Model: m.ID, Messages: messages}
	if api == Completions {
		request = tokenizeRequest{Model: m.ID, Prompt: Text(messages)}
	}
	if m.OwnedBy != LlamaCpp {
		count, err := call("/tokenize", request, "count")
		return int(count.Int()), err
	}
	if api == Chat {
		prompt, err := call("/apply-template", request, "prompt")
		if err != nil {
			return 0, err
		}
		request.Prompt = prompt.Str
	}
	count, err := call("/tokenize", tokenizeRequest{Model: m.ID, Content: request.Prompt, AddSpecial: true}, "tokens.#")
	return int(count.Int()), err
}

type tokenizeRequest struct {
	Model    string    `json:"model"`
	Messages []Message `json:"messages,omitempty"`
	Prompt   string    `json:"prompt,omitempty"`
	// llama.cpp's names.
	Content    string `json:"content,omitempty"`
	AddSpecial bool   `json:"add_special,omitempty"`
}

// Embed has an embeddings model read one text, and returns how many tokens that was.
func (s *Server) Embed(ctx context.Context, model, text string) (Usage, error) {
	body, err := json.Marshal(struct {
		Model string `json:"model"`
		Input string `json:"input"`
	}{model, text})
	if err != nil {
		return Usage{}, err
	}
	answer, err := s.Call(ctx, Embeddings.Path(), body)
	return Usage{Prompt: int(gjson.GetBytes(answer, "usage.prompt_tokens").Int())}, err
}

// OneToken has the model generate a single token or, for a pooling API, read the messages.
func (s *Server) OneToken(ctx context.Context, t *Template, messages []Message) (Reply, error) {
	body, err := t.Body(messages, 1, nil)
	if err != nil {
		return Reply{}, err
	}
	answer, err := s.call(ctx, s.Route.to(t.API), body)
	if err != nil {
		return Reply{}, err
	}
	stream := Stream{Pooling: t.API.IsPooling()}
	stream.Feed(answer, time.Now())
	stream.End()
	if isFinished := stream.FinishReason != "" || stream.Results > 0; stream.Error != "" || !isFinished {
		return stream.Reply, fmt.Errorf("%s did not finish a reply of one token", s.Base.JoinPath(s.Route.to(t.API)))
	}
	return stream.Reply, nil
}
