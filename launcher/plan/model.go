package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpubooster/internal/modelspec"
)

// A Checkpoint is the model that a plan loads.
type Checkpoint struct {
	// Source is the model's folder or its name on the Hugging Face Hub.
	Source string
	// Spec describes it, unless Err says why it is unknown.
	Spec modelspec.Spec
	Err  error
}

var (
	errNotRead = errors.New("its configuration has not been read")
	hubName    = regexp.MustCompile(`^\w[\w.-]*/[\w.-]+$`)
)

// ReadModel describes the model for the plans that are built afterwards. If it is
// not on this host, its config.json is read from the Hub, where vLLM would get it too.
func (s *Settings) ReadModel(ctx context.Context) {
	env := s.environment()
	args, _ := s.flags(Release{}, env) // Build reports a fault in them.
	c, revision := &s.checkpoint, args.Value("revision")
	caches := slices.DeleteFunc([]string{args.Value("download-dir"), env.hubCache()}, func(dir string) bool { return dir == "" })
	c.Spec, c.Err = modelspec.Load(c.Source, revision, caches...)

	mayAskHub := !env.isTrue("HF_HUB_OFFLINE") && !env.isTrue("TRANSFORMERS_OFFLINE") && !env.isTrue("VLLM_USE_MODELSCOPE")
	if !errors.Is(c.Err, modelspec.ErrNotLocal) || !mayAskHub || !hubName.MatchString(c.Source) {
		return
	}
	hub := modelspec.Hub{URL: cmp.Or(env.get("HF_ENDPOINT"), "https://huggingface.co"), Token: cmp.Or(args.Value("hf-token"), env.hubToken())}
	spec, err := hub.Fetch(ctx, c.Source, revision)
	if err != nil {
		c.Err = fmt.Errorf("%w, and the Hub gave none (%w)", c.Err, err)
		return
	}
	c.Spec, c.Err = spec, nil
}

func (e *environment) hubHome() string {
	return e.expand(cmp.Or(e.get("HF_HOME"), filepath.Join(cmp.Or(e.get("XDG_CACHE_HOME"), "~/.cache"), "huggingface")))
}

// hubCache returns the folder where huggingface_hub keeps its downloads.
func (e *environment) hubCache() string {
	return e.expand(cmp.Or(e.get("HF_HUB_CACHE"), e.get("HUGGINGFACE_HUB_CACHE"), filepath.Join(e.hubHome(), "hub")))
}

// hubToken returns the token that huggingface_hub would send, or "".
func (e *environment) hubToken() string {
	saved, _ := readFile(cmp.Or(e.expand(e.get("HF_TOKEN_PATH")), filepath.Join(e.hubHome(), "token"))) // Most hosts have none.
	return strings.TrimSpace(cmp.Or(e.get("HF_TOKEN"), e.get("HUGGING_FACE_HUB_TOKEN"), string(saved)))
}
