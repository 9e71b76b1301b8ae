package main

import (
	"fmt"
	"strconv"
	"strings"
)

// A tokenRange is a length, or a range of them such as 819-1024.
type tokenRange struct{ least, most int }

// UnmarshalText implements encoding.TextUnmarshaler.
func (r *tokenRange) UnmarshalText(text []byte) error {
	first, last, isRange := strings.Cut(string(text), "-")
	if !isRange {
		last = first
	}
	least, leastErr := strconv.Atoi(first)
	most, mostErr := strconv.Atoi(last)
	if leastErr != nil || mostErr != nil || least < 1 || most < least {
		return fmt.Errorf("%q is not a number of tokens above 0, or a range like 819-1024", text)
	}
	*r = tokenRange{least, most}
	return nil
}
