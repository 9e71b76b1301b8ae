package promapi

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"
)

const (
	// settling is how old a step must be to count as finished. Samples may arrive late, and rules record late.
	settling = 15 * time.Minute
	// shelfLife bounds the harm of a change to old samples that the checksum does not show.
	shelfLife = 6 * time.Hour
	// A Memory has at most so many shelves, each of at most so many points of 16 bytes.
	mostShelves     = 4
	mostShelfPoints = 4 << 20
)

// A Memory keeps the answers for finished steps of ranges that move with the clock. The zero value is ready to use.
type Memory struct {
	mu sync.Mutex
	// shelves has the last used at its end.
	shelves []*shelf
}

// A shelf holds the answers that one checksum vouches for.
type shelf struct {
	checksum rangeKey
	made     time.Time
	// middle is the finished time that a range which moves with the clock holds for all of the shelf's life.
	middle timespan.Span
	// span is the time for which sums has the checksum's values. Memory.mu guards both.
	span timespan.Span
	sums []Point

	mu      sync.Mutex
	ranges  map[rangeKey]keptRange
	samples map[samplesKey][]Series
	// labelSets has those of middle, by selector.
	labelSets map[string][]model.LabelSet
	points    int
}

// A rangeKey names the evaluations of an expression at every step, offset from the multiples of the step.
type rangeKey struct {
	expr         string
	step, offset time.Duration
}

type samplesKey struct {
	selector string
	span     timespan.Span
}

// Remembering returns a client that reads a grid's finished steps from m, as far as it has them, and adds the others.
//
// checksum is an aggregate over one step that changes if samples are added or removed, such as their
// count. It is read anew for every step. If it differs in any, as after a backfill or when retention
// has removed a block, all that was kept is dropped.
func (c *Client) Remembering(ctx context.Context, m *Memory, checksum string, g timespan.Grid) (*Client, error) {
	finished := g.Index(min(g.Whole().To, model.Now().Add(-settling)))
	if finished < 2 {
		return c, nil
	}
	// The first step is up to one and a half long, and some queries look a little further back.
	span := timespan.Span{From: g.Edges[1].Add(-2 * g.Step), To: g.Edges[finished]}
	found, err := c.fetchRange(ctx, checksum, span.From.Add(g.Step), span.To, g.Step)
	if err != nil {
		return nil, err
	}
	var sums []Point
	for _, s := range found {
		sums = append(sums, s.Points...)
	}
	remembering := *c
	remembering.shelf, remembering.finished = m.shelfFor(rangeKey{expr: checksum, step: g.Step}, span, sums), span
	return &remembering, nil
}

// shelfFor returns nil for a span that lies before the shelf's, which is kept for the next look at now.
func (m *Memory) shelfFor(checksum rangeKey, span timespan.Span, sums []Point) *shelf {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &shelf{
		checksum: checksum, made: time.Now(), middle: timespan.Span{From: span.From.Add(2*checksum.step + shelfLife), To: span.To},
		ranges: map[rangeKey]keptRange{}, samples: map[samplesKey][]Series{}, labelSets: map[string][]model.LabelSet{},
	}
	if i := slices.IndexFunc(m.shelves, func(s *shelf) bool { return s.checksum == checksum }); i >= 0 {
		old := m.shelves[i]
		if span.To < old.span.To {
			return nil
		}
		shared := timespan.Span{From: span.From + 1, To: old.span.To}
		isUnchanged := span.From >= old.span.From && slices.Equal(pointsIn(old.sums, shared), pointsIn(sums, shared))
		if isUnchanged && time.Since(old.made) < shelfLife {
			s = old
		}
		m.shelves = slices.Delete(m.shelves, i, i+1)
	}
	s.span, s.sums = span, sums
	m.shelves = append(m.shelves[max(len(m.shelves)+1-mostShelves, 0):], s)
	return s
}

// keep calls store with the shelf locked, if there is room for so many more points. An answer that may have
// come with a warning is not kept, so that the warning comes again.
func (c *Client) keep(points int, store func()) {
	if warnings, _ := c.Warnings(); len(warnings) > 0 {
		return
	}
	c.shelf.mu.Lock()
	defer c.shelf.mu.Unlock()
	if c.shelf.points+points <= mostShelfPoints {
		c.shelf.points += points
		store()
	}
}

// keptRange is Range for a client with a shelf.
func (c *Client) keptRange(ctx context.Context, expr string, from, to model.Time, step time.Duration) ([]Series, error) {
	key := rangeKey{expr, step, from.Sub(0) % step}
	lastAt := func(t model.Time) model.Time { return from.Add(t.Sub(from).Truncate(step)) }
	c.shelf.mu.Lock()
	kept, isKept := c.shelf.ranges[key]
	c.shelf.mu.Unlock()

	before := kept.size()
	if isContinued := isKept && kept.from <= from && from <= kept.to.Add(step); !isContinued {
		kept = keptRange{from: from, to: from.Add(-step)}
	}
	if next := kept.to.Add(step); next <= to {
		found, err := c.fetchRange(ctx, expr, next, to, step)
		if err != nil {
			return nil, err
		}
		kept = kept.extended(found, lastAt(to))
		if finished := kept.until(min(kept.to, lastAt(c.finished.To))); next <= c.finished.To {
			c.keep(finished.size()-before, func() { c.shelf.ranges[key] = finished })
		}
	}
	return kept.between(from, to), nil
}

// keptSamples is Samples for a client with a shelf, and a span that is finished.
func (c *Client) keptSamples(ctx context.Context, key samplesKey) ([]Series, error) {
	c.shelf.mu.Lock()
	found, isKept := c.shelf.samples[key]
	c.shelf.mu.Unlock()
	if !isKept {
		var err error
		if found, err = c.Instant(ctx, key.selector, key.span.To); err != nil {
			return nil, err
		}
		// The windows at the start of a range move with it, and are never asked for again.
		if key.span.From < c.finished.From.Add(3*c.shelf.checksum.step) {
			return found, nil
		}
		c.keep(sizeOf(found...), func() { c.shelf.samples[key] = found })
	}
	copies := make([]Series, len(found))
	for i, s := range found {
		copies[i] = s.clone()
	}
	return copies, nil
}

// keptLabelSets is LabelSets for a span that holds the shelf's middle. It asks only about the two ends.
func (c *Client) keptLabelSets(ctx context.Context, s promql.Selector, span timespan.Span) (all []model.LabelSet, err error) {
	middle := c.shelf.middle
	c.shelf.mu.Lock()
	kept, isKept := c.shelf.labelSets[s.String()]
	c.shelf.mu.Unlock()
	if !isKept {
		if kept, err = c.fetchLabelSets(ctx, s, middle); err != nil {
			return nil, err
		}
		points := 0
		for _, set := range kept {
			points += sizeOf(Series{Labels: set})
		}
		c.keep(points, func() { c.shelf.labelSets[s.String()] = kept })
	}
	for _, set := range kept {
		all = append(all, maps.Clone(set))
	}
	for _, end := range []timespan.Span{{From: span.From, To: middle.From}, {From: middle.To, To: span.To}} {
		found, err := c.fetchLabelSets(ctx, s, end)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return distinct(all), nil
}

// distinct returns each set once, in Prometheus' order.
func distinct(sets []model.LabelSet) (all []model.LabelSet) {
	ordered := make([]keptSeries, len(sets))
	for i, set := range sets {
		ordered[i] = keptSeries{Series{Labels: set}, orderOf(set)}
	}
	slices.SortFunc(ordered, func(a, b keptSeries) int { return labels.Compare(a.order, b.order) })
	for _, s := range slices.CompactFunc(ordered, func(a, b keptSeries) bool { return labels.Equal(a.order, b.order) }) {
		all = append(all, s.Labels)
	}
	return all
}

// clone returns a series that its receiver may change.
func (s Series) clone() Series {
	return Series{maps.Clone(s.Labels), slices.Clone(s.Points), slices.Clone(s.Native)}
}

// sizeOf returns about how many points would take the memory that some series do.
func sizeOf(series ...Series) (points int) {
	const perLabel = 4
	for _, s := range series {
		points += len(s.Points) + perLabel*len(s.Labels)
		for _, p := range s.Native {
			points += 3 + 2*len(p.Buckets)
		}
	}
	return points
}
