package service

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zones of its own.

	"github.com/prometheus/common/model"

	"gpubooster/internal/report"
	"gpubooster/internal/timespan"
)

const day = 24 * time.Hour

// A period is a span whose end may move with the clock.
type period struct {
	// end is 0 for now.
	end model.Time
	// start, unless 0, takes the place of length. Only a period that ends now has one.
	start  model.Time
	length time.Duration
}

func (p period) span(now model.Time) timespan.Span {
	end := cmp.Or(p.end, now)
	return timespan.Span{From: cmp.Or(p.start, end.Add(-p.length)), To: end}
}

func parseLength(name, text string) (time.Duration, error) {
	span, err := timespan.Last(strings.TrimSpace(text), 0)
	if err != nil {
		return 0, fmt.Errorf("%s %w", name, err)
	}
	return span.Duration(), nil
}

// A clock reads times as a person in some zone writes them.
type clock struct {
	now  model.Time
	zone *time.Location
}

// parseZone reads a name such as Europe/Berlin, or an offset such as +05:30.
func parseZone(text string) (*time.Location, error) {
	if text = strings.TrimSpace(text); text == "" || strings.EqualFold(text, "UTC") {
		return time.UTC, nil
	}
	if t, err := time.Parse("-07:00", strings.TrimPrefix(text, "UTC")); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(t.Format("UTC-07:00"), offset), nil
	}
	// "Local" would be the server's zone, which means nothing to the reader.
	if zone, err := time.LoadLocation(text); err == nil && text != "Local" {
		return zone, nil
	}
	return time.UTC, fmt.Errorf("tz %q is not a time zone like UTC, Europe/Berlin or +05:30", text)
}

// parseTime reads a time as the page prints it, in RFC 3339, in Unix seconds, or as "now" or "now-1h".
func (c clock) parseTime(name, text string) (model.Time, error) {
	t, isTime := c.read(strings.TrimSpace(text))
	if !isTime || t.Unix() <= 0 {
		return 0, fmt.Errorf("%s %q is not a time like 2027-01-31 12:00, 2027-01-31T12:00:00Z, now or now-1h", name, text)
	}
	return model.Time(t.UnixMilli()), nil
}

func (c clock) read(text string) (_ time.Time, isTime bool) {
	if rest, isRelative := strings.CutPrefix(strings.ToLower(text), "now"); isRelative {
		ago, err := model.ParseDuration(strings.TrimPrefix(rest, "-"))
		return c.now.Time().Add(-time.Duration(ago)), rest == "" || err == nil && rest[0] == '-'
	}
	// Fewer digits are more likely a year or a date than a time before 2001.
	const leastUnix, mostUnix = 1e9, 1e11
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return time.UnixMilli(int64(seconds * 1000)), seconds >= leastUnix && seconds < mostUnix
	}
	// A plus sign that was not escaped arrives as a space.
	if t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")); err == nil {
		return t, true
	}
	// The page prints the zone after a time.
	zone := c.zone
	if before, last, hasSpace := strings.CutLast(text, " "); hasSpace {
		if named, err := parseZone(last); err == nil {
			text, zone = before, named
		}
	}
	for _, layout := range report.LocalLayouts {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// write prints a time in the shortest form that reads back as the same time.
// When clocks go back an hour comes twice, and only an offset tells which is meant.
func (c clock) write(at model.Time) string {
	t := at.Time().In(c.zone)
	for _, layout := range []string{report.TimeLayout, time.DateTime} {
		if back, _ := c.read(t.Format(layout)); back.Equal(t) {
			return t.Format(layout)
		}
	}
	return t.Format(time.RFC3339Nano)
}

// parsePeriod reads start, end and range. usual is the length if they give none. An end in the future means now.
func (c clock) parsePeriod(params url.Values, usual time.Duration) (p period, err error) {
	start, length := strings.TrimSpace(params.Get("start")), params.Get("range")
	// The picker has one field for both: a start such as "6h" is that long before the end.
	if _, err := model.ParseDuration(start); err == nil && length == "" {
		start, length = "", start
	}
	if p.length = usual; length != "" {
		if p.length, err = parseLength("range", length); err != nil {
			return p, err
		}
	}
	end := strings.TrimSpace(params.Get("end"))
	if end != "" {
		if p.end, err = c.parseTime("end", end); err != nil {
			return p, err
		}
	}
	if start != "" {
		if p.start, err = c.parseTime("start", start); err != nil {
			return p, err
		}
		if length != "" && end != "" {
			return p, errors.New("give at most two of start, end and range")
		} else if length != "" {
			p.end = p.start.Add(p.length)
		}
	}
	if p.end >= c.now {
		p.end = 0
	}
	if p.start == 0 {
		return p, nil
	}
	return c.fromStart(p, strings.HasPrefix(strings.ToLower(start), "now"))
}

// fromStart checks a period with a start, and gives it a length in its place unless that grows.
func (c clock) fromStart(p period, isRelative bool) (_ period, err error) {
	span := p.span(c.now)
	if span.Duration() == 0 {
		return p, fmt.Errorf("the start, %s, is not before the end, %s", c.write(span.From), c.write(span.To))
	}
	if p.length, err = parseLength("the time from the start to the end,", model.Duration(span.Duration()).String()); err != nil {
		return p, err
	}
	if p.end != 0 || isRelative {
		return period{end: p.end, length: p.length}, nil
	}
	return period{start: p.start}, nil
}

// writeLength prints a day as 24h and a week as 7d, as people say them.
func writeLength(d time.Duration) string {
	return cmp.Or(map[time.Duration]string{day: "24h", 7 * day: "7d"}[d], model.Duration(d).String())
}

// writeExact prints a time for a URL.
func writeExact(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
