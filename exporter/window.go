package exporter

import (
	"slices"
	"time"

	"gpubooster/exporter/gpus"
	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// slotsInWindow bounds a window's memory, however often engines are polled.
const slotsInWindow = 30

// A window holds what one model did lately.
type window []slot

// A slot is one or more consecutive polls.
type slot struct {
	from, to time.Time
	tally    tally.Tally
	// gpus is the state of the engine's GPUs at from.
	gpus []gpus.State
}

// add appends s and drops the slots that ended more than length before it.
func (w *window) add(s slot, length time.Duration) {
	// Energy is taken from the start of a slot, so one begins when a GPU comes up.
	alike := func(a, b gpus.State) bool { return a.Up == b.Up }
	if n := len(*w); n > 0 && s.to.Sub((*w)[n-1].from) <= length/slotsInWindow && slices.EqualFunc((*w)[n-1].gpus, s.gpus, alike) {
		last := &(*w)[n-1]
		last.tally.Add(s.tally)
		last.to = s.to
	} else {
		*w = append(*w, s)
	}
	*w = slices.DeleteFunc(*w, func(old slot) bool { return s.to.Sub(old.to) >= length })
}

func (w window) sum() *tally.Tally {
	var all tally.Tally
	for _, s := range w {
		all.Add(s.tally)
	}
	return &all
}

// outputRate returns the output tokens per second. w must not be empty.
func (w window) outputRate() (perSecond float64, known bool) {
	seconds := w[len(w)-1].to.Sub(w[0].from).Seconds()
	return w.sum().Counters[catalog.OutputTokens] / seconds, seconds > 0
}

// meanWatts returns the power of all GPUs together between two states, if every
// one of them counted its energy. Each is timed by its own readings.
func meanWatts(before, after []gpus.State) (watts float64, known bool) {
	if len(after) == 0 || len(before) != len(after) {
		return 0, false
	}
	for i, b := range before {
		a := after[i]
		areUp := a.Up && b.Up
		haveEnergy := a.HasEnergy && b.HasEnergy
		isLaterReading := a.UUID == b.UUID && a.At.After(b.At)
		if !areUp || !haveEnergy || !isLaterReading {
			return 0, false
		}
		watts += (a.Joules - b.Joules) / a.At.Sub(b.At).Seconds()
	}
	return watts, true
}
