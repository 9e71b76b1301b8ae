package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"gpubooster/internal/openai"
	"gpubooster/loadtest/workload"
)

// openWorkload reads the workload, and settles the API, which a prompt file may name.
func (t *Tester) openWorkload() (err error) {
	o := t.opts.Workload
	o.API = t.opts.API
	if t.workload, err = workload.Open(o); err != nil {
		return err
	}
	t.opts.API = t.workload.API()
	if n := t.workload.Skipped(); n > 0 {
		t.warnings = append(t.warnings, fmt.Sprintf("%d rows of the file hold no request to send, and are skipped.", n))
	}
	if unsent := t.workload.UnsentColumns(); len(unsent) > 0 {
		t.opts.Logger.Info("Some columns of the prompt file are no part of a request, and are not sent", "columns", strings.Join(unsent, ", "))
	}
	return nil
}

// prepareRequests checks the workload against the model, and makes the template of its requests.
func (t *Tester) prepareRequests() error {
	o, w := t.opts, t.opts.Workload
	if o.API.IsPooling() {
		w.OutputTokens = 0
	}
	isSynthetic := w.PromptFile == "" && w.TraceFile == ""
	if longest := w.InputTokens + w.OutputTokens; isSynthetic && t.model.MaxLength > 0 && longest > t.model.MaxLength {
		return fmt.Errorf("%s takes %d tokens in all, and a request may have %d; lower --input-tokens or --output-tokens", t.model.ID, t.model.MaxLength, longest)
	}
	t.template = openai.Template{API: o.API, Model: t.model.ID, IgnoreEOS: !o.NaturalEnd, MaxCompletionTokens: o.MaxCompletionTokens, Extra: o.ExtraBody}
	if o.Model != "" && len(t.workload.Models()) > 0 {
		t.template.Pinned = append(t.template.Pinned, "model")
	}
	if o.EndIsStated && t.workload.HasField("ignore_eos") {
		t.template.Pinned = append(t.template.Pinned, "ignore_eos")
	}
	t.content.Overrides = strings.Join(t.template.Pinned, ", ")
	return nil
}

// checkAdapters refuses a prompt file that names a model which vLLM does not have, since each such request would fail.
func (t *Tester) checkAdapters(served []openai.Model) error {
	isOverridden := t.opts.Model != "" || t.opts.ExtraBody["model"] != nil
	if isOverridden || served[0].OwnedBy != openai.VLLM {
		return nil
	}
	for _, name := range t.workload.Models() {
		if !slices.ContainsFunc(served, func(m openai.Model) bool { return m.ID == name }) {
			return fmt.Errorf("the prompt file asks for the model %.80q, which the server does not have; load it, or give --model %s", name, served[0].ID)
		}
	}
	return nil
}

// countTokens asks the first server's tokenizer. Only where that cannot be
// asked does it run the model, which also shows what a request may hold.
func (t *Tester) countTokens(ctx context.Context, messages []openai.Message) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTimeout)
	defer cancel()
	if t.opts.API.IsPooling() {
		messages = workload.AsOneInput(t.opts.API, messages)
	} else if t.model.OwnedBy == openai.VLLM || t.model.OwnedBy == openai.LlamaCpp {
		if n, err := t.targets[0].Tokenize(ctx, t.model, t.opts.API, messages); err == nil {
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

// A concession is a set of changes to a request, for a server that refuses it.
type concession struct{ noEOS, noUsage, renameLimit bool }

// concessions lists the smallest first.
var concessions = []concession{
	{noEOS: true}, {noUsage: true}, {renameLimit: true},
	{noEOS: true, noUsage: true}, {noEOS: true, renameLimit: true}, {noUsage: true, renameLimit: true},
	{noEOS: true, noUsage: true, renameLimit: true},
}

// apply returns the changed template, or false if it has one of the changes already.
func (c concession) apply(t openai.Template) (openai.Template, bool) {
	isMade := []bool{c.noEOS && !t.IgnoreEOS, c.noUsage && t.NoUsage, c.renameLimit && t.MaxCompletionTokens}
	if c.noEOS {
		t.IgnoreEOS, t.Pinned = false, append(slices.Clip(t.Pinned), "ignore_eos")
	}
	t.NoUsage, t.MaxCompletionTokens = t.NoUsage || c.noUsage, t.MaxCompletionTokens || c.renameLimit
	return t, !slices.Contains(isMade, true)
}

// probe generates one token. If the server refuses the request, it makes the
// fewest changes with which it is accepted, from then on.
func (t *Tester) probe(ctx context.Context, messages []openai.Message) (openai.Reply, error) {
	server := t.targets[0].Server
	reply, refusal := server.OneToken(ctx, &t.template, messages)
	code := openai.StatusOf(refusal)
	if isRefused := code == http.StatusBadRequest || code == http.StatusUnprocessableEntity; !isRefused || t.opts.API.IsPooling() {
		return reply, refusal
	}
	for _, c := range concessions {
		changed, isNew := c.apply(t.template)
		if !isNew {
			continue
		}
		reply, err := server.OneToken(ctx, &changed, messages)
		if err != nil {
			continue
		}
		if t.template = changed; c.noEOS {
			t.warnings = append(t.warnings, "The server refuses ignore_eos, so replies may end early.")
		}
		if c.noUsage {
			t.warnings = append(t.warnings, "The server refuses stream_options, so it is not asked for token counts.")
		}
		return reply, nil
	}
	return reply, refusal
}

// checkThinkTime refuses a think time that would have no effect.
func (t *Tester) checkThinkTime(l Level) error {
	if w := t.opts.Workload; w.ThinkTime.Most > 0 && l.isOpenLoop() && cmp.Or(w.Turns, 1) == 1 {
		return errors.New("at a set rate, --think-time is the pause between turns; give --turns, or --concurrency without a rate")
	}
	return nil
}

// statedLengths returns the lengths that were asked for: the mean of a distribution, or else
// the longest. Each is 0 where a file gives it, or where there is none.
func (t *Tester) statedLengths() (input, output int) {
	w := t.opts.Workload
	isSynthetic := w.PromptFile == "" && w.TraceFile == ""
	if isSynthetic {
		input = cmp.Or(int(w.InputDistribution.Mean), w.InputTokens)
	}
	if (isSynthetic || w.OutputIsStated) && !t.opts.API.IsPooling() {
		output = cmp.Or(int(w.OutputDistribution.Mean), w.OutputTokens)
	}
	return input, output
}
