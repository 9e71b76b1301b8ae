package service

import (
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"gpubooster/analyzer"
	"gpubooster/analyzer/measure"
)

// A badRequestError is the fault of the URL.
type badRequestError struct{ error }

// A notFoundError says that a period has nothing of the name that was asked for.
type notFoundError struct{ error }

// writeStatus starts the response that carries a snapshot.
func writeStatus(w http.ResponseWriter, contentType string, last snapshot) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, isBadRequest := errors.AsType[badRequestError](last.err)
	_, isNotFound := errors.AsType[notFoundError](last.err)
	switch {
	case last.exists():
		w.WriteHeader(http.StatusOK)
	case isBadRequest:
		w.WriteHeader(http.StatusBadRequest)
	case isNotFound:
		w.WriteHeader(http.StatusNotFound)
	case errors.Is(last.err, errSlow):
		w.WriteHeader(http.StatusAccepted)
	case errors.Is(last.err, errBusy):
		w.Header().Set("Retry-After", "5")
		w.WriteHeader(http.StatusTooManyRequests)
	default:
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// blameChoice marks the failure of a question whose own choice of deployments matches none.
func blameChoice(q question, last snapshot) snapshot {
	if measure.IsEmpty(last.err) && q.only+q.selector != "" {
		last.err = notFoundError{last.err}
	}
	return last
}

func (s *Service) serveJSON(w http.ResponseWriter, r *http.Request) {
	var last snapshot
	if req, err := s.parseRequest(r.URL.RawQuery, route{}); err != nil {
		last.err = badRequestError{err}
	} else {
		last = blameChoice(req.question, s.store.get(r.Context(), req.question, wait{isEndless: true}))
	}
	body := struct {
		*analyzer.Result
		AgeSeconds *float64 `json:"age_seconds,omitempty"`
		Error      string   `json:"error,omitempty"`
	}{Result: last.result}
	if last.result != nil {
		body.AgeSeconds = new(time.Since(last.made).Seconds())
	}
	if last.err != nil {
		body.Error = last.err.Error()
	}
	writeStatus(w, "application/json", last)
	_ = json.NewEncoder(w).Encode(body) // The reader has gone.
}
