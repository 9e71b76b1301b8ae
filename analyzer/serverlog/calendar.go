package serverlog

import (
	"time"

	"github.com/prometheus/common/model"
)

// An instant is a time in a log. Zero means that it is not known.
type instant = model.Time

const halfYear = 183 * 24 * time.Hour

func instantOf(t time.Time) instant { return instant(t.UnixMilli()) }

// A date is a time as vLLM writes it, with no year and no zone.
type date struct{ month, day, hour, minute, second int }

const dateLayout = "01-02 15:04:05"

// parseDate reads the start of text. It is much faster than time.Parse.
func parseDate(text []byte) (d date, ok bool) {
	if len(text) < len(dateLayout) || text[2] != '-' || text[8] != ':' {
		return date{}, false
	}
	var parts [5]int
	for i := range parts {
		tens, ones := text[3*i]-'0', text[3*i+1]-'0'
		if tens > 9 || ones > 9 {
			return date{}, false
		}
		parts[i] = int(10*tens + ones)
	}
	d = date{parts[0], parts[1], parts[2], parts[3], parts[4]}
	isDay := d.month >= 1 && d.month <= 12 && d.day <= 31
	return d, isDay && d.hour < 24 && d.minute < 60
}

// A calendar gives each date the year that puts it nearest to the one before.
type calendar struct{ near time.Time }

func (c *calendar) timeOf(d date) instant {
	in := func(year int) time.Time {
		return time.Date(year, time.Month(d.month), d.day, d.hour, d.minute, d.second, 0, time.UTC)
	}
	t := in(c.near.Year())
	if ahead := t.Sub(c.near); ahead > halfYear {
		t = in(c.near.Year() - 1)
	} else if ahead < -halfYear {
		t = in(c.near.Year() + 1)
	}
	c.near = t
	return instantOf(t)
}
