package service

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

// A question says which report is wanted.
type question struct {
	length time.Duration
	// end is 0 for now, and earlier 0 for no comparison.
	end     model.Time
	earlier time.Duration
}

// life is how long a report stays fresh: a thousandth of its range hardly shows.
func (q question) life() time.Duration { return min(max(q.length/1000, 10*time.Second), 5*time.Minute) }

func parseLength(name, text string) (time.Duration, error) {
	span, err := timespan.Last(strings.TrimSpace(text), 0)
	if err != nil {
		return 0, fmt.Errorf("%s %w", name, err)
	}
	return span.Duration(), nil
}

// parseQuestion reads a URL's parameters. q gives what they leave out.
func parseQuestion(q question, params url.Values) (_ question, err error) {
	if text := params.Get("range"); text != "" {
		if q.length, err = parseLength("range", text); err != nil {
			return q, err
		}
	}
	if text := params.Get("compare"); text != "" {
		if q.earlier, err = parseLength("compare", text); err != nil {
			return q, err
		}
	}
	if text := strings.TrimSpace(params.Get("end")); text != "" {
		// A plus sign that was not escaped arrives as a space.
		end, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+"))
		if err != nil {
			return q, fmt.Errorf("end %q is not a time like 2027-01-31T12:00:00Z", text)
		}
		q.end = model.TimeFromUnix(end.Unix())
	}
	return q, nil
}

// form is the range picker, set to q.
func (q question) form() *report.Form {
	choice := func(name, label string, current time.Duration, none string, usual ...time.Duration) report.Field {
		f := report.Field{Name: name, Label: label}
		if !slices.Contains(usual, current) {
			usual = append(usual, current)
		}
		for _, d := range usual {
			option := report.Option{Label: none}
			if d > 0 {
				option.Value = model.Duration(d).String()
				option.Label = cmp.Or(map[time.Duration]string{day: "24h", 7 * day: "7d"}[d], option.Value)
			}
			if f.Options = append(f.Options, option); d == current {
				f.Value = option.Value
			}
		}
		return f
	}
	end := report.Field{Name: "end", Label: "Ending", Placeholder: "now"}
	if q.end != 0 {
		end.Value = q.end.Time().UTC().Format(time.RFC3339)
	}
	return &report.Form{Submit: "Show", Fields: []report.Field{
		choice("range", "Range", q.length, "", 15*time.Minute, time.Hour, 6*time.Hour, day, 7*day, 30*day, 90*day), end,
		choice("compare", "Against earlier by", q.earlier, "none", 0, time.Hour, day, 7*day, 30*day),
	}}
}

const day = 24 * time.Hour
