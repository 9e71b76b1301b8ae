package measure

import (
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/tally"
)

// Tap says what a group's taps saw, and where that stands for the group.
type Tap struct {
	// Share is the part of the traffic that passed through them, up to 1.
	Share float64
	// Errors says that they see all of it, and so give the group's failures.
	Errors bool
	// Latencies lists the engine's histograms that theirs replace.
	Latencies []*catalog.Signal
}

// scrapeSkew is how far apart the scrapes of an engine and its tap may be.
const scrapeSkew = 30 * time.Second

// preferTaps puts the taps' histograms and failures in place of the engines',
// for each model of which they see all.
func (m *Measurement) preferTaps() {
	enough := catalog.TapCoverage - min(float64(scrapeSkew)/float64(m.Grid.Span().Duration()), 0.09)
	for _, g := range m.Models {
		if !slices.ContainsFunc(g.Tiles, func(t tally.Tally) bool { return t.Has(catalog.TapRequests) }) {
			continue
		}
		g.Tap = tapOf(&m.Whole(g).Sum, enough)
		for i := range g.Tiles {
			g.Tap.replace(&g.Tiles[i])
		}
	}
	if slices.ContainsFunc(m.Models, func(g *Group) bool { return g.Tap != nil }) {
		m.sumTaps()
	}
}

func tapOf(t *tally.Tally, enough float64) *Tap {
	n := t.Counters
	seen, all := n[catalog.TapTokens], n[catalog.OutputTokens]
	if t.Has(catalog.Requests) {
		// A replica without a tap may answer only with 5xx, and so finish no request.
		failed := max(n[catalog.FinishErrors], n[catalog.HTTPErrors])
		seen, all = n[catalog.TapServed]+n[catalog.TapExtraChoices]+min(n[catalog.TapErrors], failed), n[catalog.Requests]-n[catalog.FinishErrors]+failed
	}
	tap := &Tap{Share: 1}
	if all > 0 {
		tap.Share = min(seen/all, 1)
	}
	if tap.Errors = tap.Share >= enough; !tap.Errors {
		return tap
	}
	for _, latency := range []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E} {
		// Replies that are not streamed have no TTFT and no gaps.
		perRequest := catalog.AtTap[latency]
		if latency == catalog.ITL {
			perRequest = catalog.TapTTFT
		}
		if timed := t.Histograms[perRequest].Count; timed > 0 && timed >= enough*n[catalog.TapServed] {
			tap.Latencies = append(tap.Latencies, latency)
		}
	}
	return tap
}

func (tap *Tap) replace(t *tally.Tally) {
	for _, latency := range tap.Latencies {
		if h, ok := t.Histograms[catalog.AtTap[latency]]; ok || t.Has(latency) {
			t.Histograms[latency] = h
		}
	}
	if failed := t.Counters[catalog.TapErrors]; tap.Errors {
		t.Errors = tally.Errors{Attempts: t.Counters[catalog.TapRequests], AtLeast: failed, AtMost: failed}
	}
}

// sumTaps brings the total up to date with its models.
func (m *Measurement) sumTaps() {
	total := &Tap{Errors: true, Latencies: []*catalog.Signal{catalog.TTFT, catalog.ITL, catalog.TPOT, catalog.E2E}}
	var tokens, seen float64
	for _, g := range m.Models {
		tap, own := g.Tap, m.Whole(g).Sum.Counters[catalog.OutputTokens]
		if tap == nil {
			tap = &Tap{}
		}
		tokens, seen, total.Errors = tokens+own, seen+own*tap.Share, total.Errors && tap.Errors
		total.Latencies = slices.DeleteFunc(total.Latencies, func(s *catalog.Signal) bool { return !slices.Contains(tap.Latencies, s) })
	}
	if m.Total.Tap, total.Share = total, 1; tokens > 0 {
		total.Share = seen / tokens
	}
	for i := range m.Total.Tiles {
		var sum tally.Tally
		for _, g := range m.Models {
			sum.Add(tally.Tally{Histograms: g.Tiles[i].Histograms, Errors: g.Tiles[i].Errors})
		}
		t := &m.Total.Tiles[i]
		for latency := range catalog.AtTap {
			if sum.Has(latency) {
				t.Histograms[latency] = sum.Histograms[latency]
			}
		}
		t.Errors = sum.Errors
	}
}

// FromTap reports whether the group's figure comes from its taps.
func (g *Group) FromTap(f catalog.Figure) bool {
	return g.Tap != nil && (g.Tap.Errors && (f.Stat == catalog.ErrorRatio || f.Stat == catalog.AbandonedRatio) || slices.Contains(g.Tap.Latencies, f.Signal))
}
