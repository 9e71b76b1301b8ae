package sim

import (
	"crypto/subtle"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const chatPath = "/v1/chat/completions"

// ServerConfig holds the settings of an engine and of the API in front of it.
type ServerConfig struct {
	Config
	// APIKey, unless empty, is the bearer token that /v1 requires.
	APIKey string
	// Seed decides where replies end when no limit ends them first.
	Seed uint64
	// EnablePromptTokensDetails adds cached_tokens to usage.
	EnablePromptTokensDetails bool
	// CorruptExternalTier changes the log-probabilities of each reply whose prompt the external tier supplied.
	CorruptExternalTier bool
}

// DefaultServerConfig returns [DefaultConfig] with no API key and with cached
// tokens reported.
func DefaultServerConfig() ServerConfig {
	return ServerConfig{Config: DefaultConfig(), EnablePromptTokensDetails: true}
}

// Server is an [http.Handler] that answers as vLLM does, in real time. It starts
// no goroutine and needs no closing. Made inside a testing/synctest bubble, it
// runs on the bubble's clock, and its latencies are exact.
type Server struct {
	config  ServerConfig
	engine  *liveEngine
	mux     *http.ServeMux
	replies atomic.Uint64
}

// NewServer returns a server with empty caches, or an error that names the flag
// at fault.
func NewServer(c ServerConfig) (*Server, error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	s := &Server{config: c, engine: newLiveEngine(c.Config), mux: http.NewServeMux()}
	s.mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(page(s.engine.collect).gatherer(), promhttp.HandlerOpts{}))
	s.handleCounted(http.MethodGet, "/v1/models", s.handleModels)
	s.handleCounted(http.MethodPost, "/v1/completions", s.handleGeneration(completionAPI))
	s.handleCounted(http.MethodPost, chatPath, s.handleGeneration(chatAPI))
	s.handleCounted(http.MethodPost, "/tokenize", s.handleTokenize)
	return s, nil
}

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/v1") && !s.authorized(r) {
		writeJSON(w, http.StatusUnauthorized, unauthorizedBody{"Unauthorized"})
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) authorized(r *http.Request) bool {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return s.config.APIKey == "" ||
		strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(key), []byte(s.config.APIKey)) == 1
}

// handleCounted adds a route that shows in the HTTP metrics.
func (s *Server) handleCounted(method, path string, handle http.HandlerFunc) {
	s.mux.HandleFunc(method+" "+path, func(w http.ResponseWriter, r *http.Request) {
		start, recorder := time.Now(), &statusRecorder{ResponseWriter: w, status: http.StatusOK}
		handle(recorder, r)
		s.engine.recordResponse(route{path, method}, recorder.status, time.Since(start))
	})
}

type statusRecorder struct {
	http.ResponseWriter
	status int
}

func (r *statusRecorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] flush.
func (r *statusRecorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (s *Server) handleModels(w http.ResponseWriter, _ *http.Request) {
	name := s.config.ServedModelName
	writeJSON(w, http.StatusOK, modelList{Object: "list", Data: []modelCard{
		{ID: name, Object: "model", Created: s.engine.started.Unix(), OwnedBy: "vllm", Root: name, MaxModelLen: s.config.MaxModelLen},
	}})
}

func (s *Server) handleTokenize(w http.ResponseWriter, r *http.Request) {
	p, refusal := readParams(w, r, s.config.ServedModelName)
	if refusal != nil {
		refusal.write(w)
		return
	}
	tokens := []uint32(p.Prompt)
	if len(p.Messages) > 0 {
		tokens = chatTokens(p.Messages)
	}
	writeJSON(w, http.StatusOK, tokenization{Count: len(tokens), MaxModelLen: s.config.MaxModelLen, Tokens: append([]uint32{}, tokens...)})
}
