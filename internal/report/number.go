package report

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/slo"
)

// Number writes v with at least three significant digits and all of its whole ones.
func Number(v float64) string { return digits(v, 3) }

func digits(v float64, significant int) string {
	if v == 0 {
		return "0"
	}
	decimals := max(significant-1-int(math.Floor(math.Log10(math.Abs(v)))), 0)
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'f', decimals, 64), 64) // It was just written.
	return humanize.Commaf(rounded)
}

// Quantity writes a value in the unit that a person would use.
func Quantity(v float64, unit catalog.Unit) string { return quantity(v, unit, 3) }

func quantity(v float64, unit catalog.Unit, significant int) string {
	switch unit {
	case catalog.Seconds:
		if v > 0 && v < 1 {
			return digits(v*1000, significant) + " ms"
		}
		return digits(v, significant) + " s"
	case catalog.Ratio:
		text := digits(v*100, significant)
		if text == "100" && v < 1 && significant < 6 {
			return quantity(v, unit, significant+1) // Nearly all is not all.
		}
		return text + "%"
	case catalog.Bytes:
		return humanize.IBytes(uint64(v))
	case catalog.TokensPerSecond:
		return digits(v, significant) + " tok/s"
	case catalog.PerSecond:
		return digits(v, significant) + "/s"
	case catalog.Watts:
		return digits(v, significant) + " W"
	case catalog.Celsius:
		return digits(v, significant) + " °C"
	default:
		return digits(v, significant)
	}
}

// Bounded writes an exact figure as a quantity, and any other as the bounds
// that the data proves, never as the guess between them.
func Bounded(e figure.Estimate, unit catalog.Unit) string {
	lower := Quantity(e.Lower, unit)
	if e.IsOpen() {
		return "above " + lower
	}
	switch upper := Quantity(e.Upper, unit); {
	case lower == upper:
		return lower
	case e.Lower == 0:
		return "at most " + upper
	default:
		number, suffix, _ := strings.Cut(lower, " ")
		if strings.HasSuffix(upper, " "+suffix) {
			lower = number
		}
		return lower + " to " + upper
	}
}

// Against is like Bounded, with as many digits as it takes to tell an exact
// figure from its target.
func Against(e figure.Estimate, target float64, unit catalog.Unit) string {
	if !e.IsExact() {
		return Bounded(e, unit)
	}
	significant := 3
	for significant < 8 && quantity(e.Value, unit, significant) == quantity(target, unit, significant) {
		significant++
	}
	return quantity(e.Value, unit, significant)
}

// Target writes an objective's limit, as in "≤ 200 ms".
func Target(o slo.Objective) string {
	sign := "≥ "
	if o.Comparison == slo.AtMost {
		sign = "≤ "
	}
	return sign + quantity(o.Target, o.Figure.Unit, 6)
}

// Verdict returns a verdict as a reader sees it.
func Verdict(v slo.Verdict) Text {
	switch v {
	case slo.Met:
		return Text{Text: "met", Tone: Good}
	case slo.Missed:
		return Text{Text: "missed", Tone: Bad}
	case slo.Undetermined:
		return Text{Text: "undetermined", Tone: Unsure}
	default:
		return Text{Text: "no data", Tone: Unsure}
	}
}

// Duration writes d to the second, or from an hour up to the minute.
func Duration(d time.Duration) string {
	if d = d.Round(time.Second); d >= time.Hour {
		d = d.Round(time.Minute)
	}
	return model.Duration(d).String()
}

// TimeLayout is how reports write a time.
const TimeLayout = "2006-01-02 15:04"

// Time writes t in UTC, to the minute.
func Time(t time.Time) string { return t.UTC().Format(TimeLayout) }

// Plural writes a count with its noun.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// List joins at most limit items and counts the rest.
func List(items []string, limit int) string {
	if len(items) <= limit {
		return strings.Join(items, ", ")
	}
	return strings.Join(items[:limit], ", ") + " and " + strconv.Itoa(len(items)-limit) + " more"
}

// LocalLayouts are the ways in which a time without a zone may be typed.
var LocalLayouts = []string{TimeLayout, time.DateTime, time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05"}
