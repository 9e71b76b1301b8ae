package service

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

func at(t *testing.T, text string) model.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return model.TimeFromUnix(parsed.Unix())
}

func TestPeriodsAreReadAsPeopleWriteThem(t *testing.T) {
	now, nine := at(t, "2027-01-31T12:00:00Z"), at(t, "2027-01-31T09:00:00Z")
	read := func(query string) (period, error) {
		params, _ := url.ParseQuery(query)
		zone, err := parseZone(params.Get("tz"))
		if err != nil {
			return period{}, err
		}
		return clock{now, zone}.parsePeriod(params, day)
	}
	for query, want := range map[string]period{
		"":                                     {length: day},
		"start=6h&end=now":                     {length: 6 * time.Hour},
		"start=now-6h":                         {length: 6 * time.Hour},
		"range=1h&end=2030-01-01":              {length: time.Hour},
		"start=2027-01-31+09:00&end=NOW":       {start: nine},
		"start=2027-01-31+09:00&range=7d":      {start: nine},
		"start=2027-01-31T08:00:00Z&range=1h":  {end: nine, length: time.Hour},
		"start=1h&end=2027-01-31+09:00+UTC":    {end: nine, length: time.Hour},
		"end=2027-01-31T11:00:00+02:00":        {end: nine, length: day},
		"end=2027-01-31+10:00&tz=Europe/Paris": {end: nine, length: day},
		"end=2027-01-31+14:30&tz=%2B05:30":     {end: nine, length: day},
		"end=2027-01-31+18:00+Asia/Tokyo":      {end: nine, length: day},
		"start=2027-01-31&end=1801386000":      {end: nine, length: 9 * time.Hour},
	} {
		if got, err := read(query); got != want || err != nil {
			t.Errorf("%s: got %+v, %v; want %+v", query, got, err, want)
		}
	}
	for query, want := range map[string]string{
		"start=2027-02-01":                  "not before the end",
		"start=2027-01-31+11:59:30":         "limits of 1m to 400d",
		"start=2020-01-01":                  "limits of 1m to 400d",
		"start=now-2h&end=now&range=1h":     "at most two",
		"end=2027":                          "is not a time",
		"end=NaN":                           "is not a time",
		"end=now1h":                         "is not a time",
		"end=1970-01-01":                    "is not a time",
		"tz=Local":                          "is not a time zone",
		"tz=Mars/Olympus&end=2027-01-31+09": "is not a time zone",
	} {
		if _, err := read(query); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}

func TestThePickerReadsBackWhatItShows(t *testing.T) {
	clocksGoBack := at(t, "2026-10-25T01:00:00Z")
	rapid.Check(t, func(t *rapid.T) {
		zone, _ := parseZone(rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "-03:30"}).Draw(t, "zone"))
		c, want := clock{zone: zone}, clocksGoBack.Add(time.Duration(rapid.IntRange(-300, 300).Draw(t, "steps"))*30*time.Second)
		if got, err := c.parseTime("end", c.write(want)); got != want || err != nil {
			t.Fatalf("%s reads as %v, %v", c.write(want), got.Time(), err)
		}
	})
}
