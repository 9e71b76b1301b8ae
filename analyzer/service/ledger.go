package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/analyzer/ledger"
	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

var ledgerParameters = []string{"month", "by"}

// An account asks for a ledger. Its month is zero if the request's own period goes in its place.
type account struct {
	isAsked bool
	month   timespan.Span
	by      model.LabelName
}

// readAccount takes this month for a request that names no period.
func readAccount(req *request) (err error) {
	req.account = account{isAsked: true, by: model.LabelName(strings.TrimSpace(req.params.Get("by")))}
	month := strings.TrimSpace(req.params.Get("month"))
	if hasPeriod := req.params.Get("start")+req.params.Get("end")+req.params.Get("range") != ""; hasPeriod {
		req.params.Del("month")
		return nil
	}
	if req.account.month, err = ledger.Month(cmp.Or(month, req.now.Time().In(req.zone).Format("2006-01")), req.zone); err != nil {
		return fmt.Errorf("month %w", err)
	}
	req.params.Set("start", writeExact(req.account.month.From.Time()))
	req.params.Set("end", writeExact(req.account.month.To.Time()))
	return nil
}

func (a account) question(span timespan.Span) ledger.Question {
	return ledger.Question{Period: cmp.Or(a.month, span), By: a.by, InputWeight: ledger.DefaultInputWeight}
}

func ledgerForm(req request) report.Form {
	hidden := without(req.params, slices.Concat(ledgerParameters, []string{"start", "end", "range"}, req.unknown)...)
	return report.Form{Submit: "Show the month", Hidden: hidden, Fields: []report.Field{
		{Name: "month", Label: "Month", Value: req.params.Get("month"), Placeholder: req.now.Time().In(req.zone).Format("2006-01")},
		{Name: "by", Label: "A row for each", Value: req.params.Get("by"), Placeholder: "deployment", Suggestions: []string{"model", "namespace", "pod"}},
	}}
}

func (s *Service) showLedger(ctx context.Context, v visit) (report.Document, snapshot) {
	last := s.store.get(ctx, v.question, v.wait)
	if last.ledger == nil {
		return report.Document{}, last
	}
	return last.ledger.Document(), last
}
