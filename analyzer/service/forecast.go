package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpubooster/analyzer/planning"
	"gpubooster/analyzer/view"
	"gpubooster/internal/engine"
	"gpubooster/internal/report"
)

var whatIfParameters = []string{"traffic", "replicas", "set"}

// A whatIf is the forecast form as it was typed. An empty field leaves that thing as it is.
type whatIf struct{ traffic, replicas, flags string }

func readWhatIf(req *request) error {
	field := func(name string) string { return strings.TrimSpace(req.params.Get(name)) }
	req.isForecast, req.whatIf = true, whatIf{field("traffic"), field("replicas"), field("set")}
	_, err := req.whatIf.question()
	return err
}

func (w whatIf) question() (q planning.Question, err error) {
	if w.traffic != "" {
		q.Traffic, err = strconv.ParseFloat(strings.TrimRight(w.traffic, "x×"), 64)
		if isInRange := q.Traffic >= planning.LeastTraffic && q.Traffic <= planning.MostTraffic; err != nil || !isInRange {
			return q, fmt.Errorf("traffic %q is not a multiple from %v to %v, like 1.5", w.traffic, planning.LeastTraffic, planning.MostTraffic)
		}
	}
	if w.replicas != "" {
		if q.Replicas, err = strconv.Atoi(w.replicas); err != nil || q.Replicas < 1 || q.Replicas > planning.MostReplicas {
			return q, fmt.Errorf("replicas %q is not a whole number from 1 to %d", w.replicas, planning.MostReplicas)
		}
	}
	flags, err := engine.ParseFlags(strings.Fields(w.flags), nil)
	if err != nil || slices.ContainsFunc(flags, func(f engine.Flag) bool { return len(f.Values) > 1 }) {
		return q, errors.New("write flags as for vllm serve, like --max-num-seqs 256 --kv-cache-dtype fp8")
	}
	for _, f := range flags {
		q.Changes = append(q.Changes, f.Change())
	}
	return q, nil
}

func whatIfForm(req request) report.Form {
	return report.Form{Submit: "Forecast", Hidden: without(req.params, slices.Concat(whatIfParameters, req.unknown)...), Fields: []report.Field{
		{Name: "traffic", Label: "Traffic, as a multiple", Value: req.params.Get("traffic"), Placeholder: "1"},
		{Name: "replicas", Label: "Replicas", Value: req.params.Get("replicas"), Placeholder: "as now"},
		{Name: "set", Label: "Flags to change", Value: req.params.Get("set"), Placeholder: "--max-num-seqs 256"},
	}}
}

func (s *Service) showForecast(ctx context.Context, v visit) (report.Document, snapshot) {
	last := s.store.get(ctx, v.question, v.wait)
	if last.forecast == nil {
		return report.Document{}, last
	}
	return view.Forecasts{Answer: last.forecast}.Document(), last
}
