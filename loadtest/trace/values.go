package trace

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

func unexpected(field, value, want string) error {
	if value == "" {
		return fmt.Errorf("%s is missing; expected %s", field, want)
	}
	return fmt.Errorf("%s is %.40q; expected %s", field, value, want)
}

// tokens parses a length. It takes 374.0, as data frames write it, but not 1.000,
// which may be a thousand.
func tokens(field, value string) (int, error) {
	digits := value
	if i := strings.IndexAny(value, ".,"); i >= 0 && (value[i+1:] == "0" || value[i+1:] == "00") {
		digits = value[:i]
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 0 || n > MaxTokens {
		return 0, unexpected(field, value, fmt.Sprintf("a count of tokens from 0 to %d, in digits only", MaxTokens))
	}
	return n, nil
}

// offset parses a number of units, which are seconds or milliseconds.
func offset(field, value string, unit time.Duration) (time.Duration, error) {
	n, err := strconv.ParseFloat(value, 64)
	if ns := math.Round(n * float64(unit)); err == nil && ns >= 0 && ns < math.MaxInt64 {
		return time.Duration(ns), nil
	}
	if unit == time.Second {
		return 0, unexpected(field, value, "seconds, such as 61.5")
	}
	return 0, unexpected(field, value, "milliseconds, such as 61500")
}

// date parses an ISO date and time, in UTC unless it has a zone, as the time
// since 1970.
func date(field, value string) (time.Duration, error) {
	text := strings.Replace(value, "T", " ", 1)
	for _, layout := range [...]string{time.DateTime, time.DateTime + "Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
			return time.Duration(t.UnixNano()), nil
		}
	}
	return 0, unexpected(field, value, "a time such as 2023-11-16 18:15:46.68")
}
