package service

import (
	"context"
	"fmt"
	"strings"
	"time"

	"gpubooster/analyzer/view"
	"gpubooster/internal/report"
)

// A Schedule is a time of day, on every day or on one of the week.
type Schedule struct {
	hour, minute int
	weekday      *time.Weekday
}

// UnmarshalText reads "09:00" or "Mon 09:00".
func (s *Schedule) UnmarshalText(text []byte) error {
	name, clock, weekly := strings.Cut(strings.TrimSpace(string(text)), " ")
	if !weekly {
		clock = name
	}
	at, err := time.Parse("15:04", strings.TrimSpace(clock))
	*s = Schedule{hour: at.Hour(), minute: at.Minute()}
	for d := range time.Weekday(7) {
		if weekly && (strings.EqualFold(name, d.String()) || strings.EqualFold(name, d.String()[:3])) {
			s.weekday = &d
		}
	}
	if err != nil || weekly && s.weekday == nil {
		return fmt.Errorf("%q is not a time like 09:00 or \"Mon 09:00\"", text)
	}
	return nil
}

// next returns the first of the schedule's times after now, in now's zone.
func (s Schedule) next(now time.Time) time.Time {
	for days := 0; ; days++ {
		at := time.Date(now.Year(), now.Month(), now.Day()+days, s.hour, s.minute, 0, 0, now.Location())
		if at.After(now) && (s.weekday == nil || at.Weekday() == *s.weekday) {
			return at
		}
	}
}

// summary lays out a report for Slack.
func (s *Service) summary(last snapshot) report.Document {
	if last.result == nil {
		return last.qualify(report.Document{})
	}
	r := view.Report{Result: last.result, IsLive: true, Site: SiteAt(s.opts.PageURL, last.result)}
	return last.qualify(r.Document())
}

// postOnSchedule posts the report, or why there is none: silence would look like health.
func (s *Service) postOnSchedule(ctx context.Context) {
	// Counting on from the last due time keeps a clock that is set back from posting twice.
	for due := s.opts.Schedule.next(time.Now()); ; due = s.opts.Schedule.next(due.Add(max(time.Since(due), 0))) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(due)):
		}
		if _, next := s.store.start(s.store.pinned); next != nil {
			<-next.done
		}
		switch err := s.opts.Post(ctx, s.summary(s.store.peek(s.store.pinned))); {
		case ctx.Err() != nil:
		case err != nil:
			s.posts.WithLabelValues("failed").Inc()
			s.opts.Logger.Error("Cannot post the summary to Slack", "err", err)
		default:
			s.posts.WithLabelValues("ok").Inc()
		}
	}
}
