package modelspec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"
)

// hubTimeout is short, since a host without a network should not hold up a plan.
const hubTimeout = 5 * time.Second

// A Hub is the Hugging Face Hub or a mirror of it.
type Hub struct {
	URL string
	// Token may be empty. Only gated and private models need one.
	Token string
}

// Fetch describes a model that has not been downloaded, from its configuration
// alone. It stores nothing.
func (h Hub) Fetch(ctx context.Context, model, revision string) (Spec, error) {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	return readSpec(configName, func(name string) ([]byte, error) {
		address, err := url.JoinPath(h.URL, model, "resolve", url.PathEscape(cmp.Or(revision, "main")), name)
		if err != nil {
			return nil, errors.New("HF_ENDPOINT is not a URL")
		}
		return h.get(ctx, address)
	})
}

func (h Hub) get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if h.Token != "" {
		req.Header.Set("Authorization", "Bearer "+h.Token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // The URL may hold a mirror's password.
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(resp.Body, maxConfigBytes+1))
	case http.StatusNotFound:
		return nil, fs.ErrNotExist
	default:
		return nil, fmt.Errorf("it answered %s", resp.Status)
	}
}
