package measure

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promapi"
	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

// scrapesOf returns d and every other scrape of its process. That with the most identity labels comes first.
func (r *run) scrapesOf(d *readings, batch []*readings) []*readings {
	scrapes := slices.DeleteFunc(slices.Clone(batch), func(other *readings) bool {
		return other != d && !r.sameProcess(d, other) && !r.sameProcess(other, d)
	})
	slices.SortStableFunc(scrapes, func(a, b *readings) int { return len(r.Of(b.identity).Labels) - len(r.Of(a.identity).Labels) })
	return scrapes
}

// fullest returns the scrape that counts in a step: the one that covers most of it and, among equals, the first.
func fullest(scrapes []*readings, step timespan.Span) *readings {
	if len(scrapes) == 1 {
		return scrapes[0]
	}
	inner := step.Widen(-scrapes[0].interval)
	return slices.MaxFunc(scrapes, func(a, b *readings) int {
		return cmp.Compare(a.scraped.Inside(inner).Duration(), b.scraped.Inside(inner).Duration())
	})
}

// sameProcess reports whether two targets are two scrapes of one process: different scrapers
// read one address, no label contradicts that, and the reference counters read alike.
func (r *run) sameProcess(a, b *readings) bool {
	hasOtherScraper := slices.ContainsFunc(slices.Collect(maps.Keys(a.identity.Merge(b.identity))), func(name model.LabelName) bool {
		return catalog.IsScraperLabel(name) && a.identity[name] != b.identity[name]
	})
	isSameAddress := a.instance() != "" && a.instance() == b.instance() && len(conflicting(a.identity, b.identity)) == 0
	// A tap beside its engine counts the same requests, and is no copy of it.
	isSameCounter := a.references[0].metric.Signal == b.references[0].metric.Signal && a.dialect() == b.dialect() &&
		catalog.ModelOf(a.references[0].labels) == catalog.ModelOf(b.references[0].labels)
	if !hasOtherScraper || !isSameAddress || !isSameCounter {
		return false
	}
	bothGiveTheirStart := a.started.V != 0 && b.started.V != 0 && a.sameScrape(a.started.T, b.started.T)
	if bothGiveTheirStart && math.Abs(a.started.V-b.started.V) > 1 {
		return false
	}
	return a.readsLike(b.referenceSamples)
}

// readsLike reports whether each of another scrape's samples lies between the two of t's around it.
func (t *timeline) readsLike(samples []promapi.Point) (alike bool) {
	own := t.referenceSamples
	for _, p := range samples {
		i, _ := slices.BinarySearchFunc(own, p.T, byTime)
		if i == 0 || i == len(own) {
			continue
		}
		before, after := own[i-1], own[i]
		if isBroken := after.T.Sub(before.T) > t.longestPause() || after.V < before.V; isBroken {
			continue
		}
		if p.V < before.V || p.V > after.V {
			return false
		}
		alike = true
	}
	return alike
}

// conflicting returns the labels, other than those of the scraper, that both sets have with different values.
func conflicting(a, b model.LabelSet) (names []model.LabelName) {
	for name, value := range a {
		if other := b[name]; other != "" && other != value && !catalog.IsScraperLabel(name) {
			names = append(names, name)
		}
	}
	return names
}

// unknownLabels returns those that take several values on a target's series, and that the catalog does not know.
func (d *readings) unknownLabels() (names promql.Labels) {
	seen := map[model.LabelName]model.LabelValue{}
	note := func(series model.LabelSet) {
		for name, value := range series {
			if first := cmp.Or(seen[name], value); first != value && !catalog.IsOwnLabel(name) {
				names = names.With(name)
			}
			seen[name] = value
		}
	}
	for _, c := range d.counters {
		if c.metric.Signal != catalog.HTTPRequests {
			note(c.labels)
		}
	}
	for _, g := range d.gauges {
		note(g.labels)
	}
	return names
}

// alternates reports whether a counter keeps falling and leaping back, as it does at the address
// of a load balancer. After a restart it would climb back gradually.
func alternates(samples []promapi.Point) bool {
	const fewestBounces, within = 3, 10
	var falls, bounces int
	for i := 1; i < len(samples); i++ {
		fall := samples[i-1].V - samples[i].V
		if fall <= 0 {
			continue
		}
		falls++
		for j := i + 1; j < min(len(samples), i+within) && samples[i].V > 0; j++ {
			if samples[j].V-samples[j-1].V >= 0.9*fall {
				bounces++
				break
			}
		}
	}
	return bounces >= fewestBounces && 2*bounces >= falls
}

// dropBalancers leaves out the targets whose pages come from one replica after another.
func (r *run) dropBalancers(targets []*target) ([]*target, error) {
	var addresses []string
	targets = slices.DeleteFunc(targets, func(t *target) bool {
		if t.isBalancer {
			addresses = append(addresses, t.instance())
		}
		return t.isBalancer
	})
	if len(addresses) == 0 {
		return targets, nil
	}
	cause := fmt.Sprintf("the counters at %s keep falling and leaping back, as when a load balancer or a Service leads to several replicas; scrape each replica at its own address",
		strings.Join(slices.Compact(addresses), ", "))
	if !slices.ContainsFunc(targets, (*target).isEngine) {
		return nil, errors.New("there are no figures: " + cause)
	}
	r.notes = append(r.notes, "Some traffic is left out: "+cause+".")
	return targets, nil
}
