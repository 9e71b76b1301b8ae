package promapi

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unique"

	"gpubooster/internal/promql"
	"gpubooster/internal/timespan"

	"github.com/prometheus/common/model"
	"github.com/tidwall/gjson"
)

// A Point is a finite value at a time.
type Point struct {
	T model.Time
	V float64
}

// A Series is a label set with its points, oldest first.
type Series struct {
	Labels model.LabelSet
	Points []Point
	// Native holds the samples that are native histograms.
	Native []NativePoint
}

// Instant evaluates expr at one time.
func (c *Client) Instant(ctx context.Context, expr string, at model.Time) ([]Series, error) {
	return c.evaluate(ctx, "query", url.Values{"query": {expr}, "time": {at.String()}})
}

// Samples returns the stored samples in a span. Some servers include its start.
func (c *Client) Samples(ctx context.Context, s promql.Selector, span timespan.Span) ([]Series, error) {
	if c.shelf != nil && span.Clip(c.finished) == span {
		return c.keptSamples(ctx, samplesKey{s.Over(span.Duration()), span})
	}
	return c.Instant(ctx, s.Over(span.Duration()), span.To)
}

// maxPoints is under the 11,000 points a series that Prometheus allows.
const maxPoints = 10_000

// Range evaluates expr at from and at every step after it up to to. A long
// range takes several requests, and a label set may then come more than once.
func (c *Client) Range(ctx context.Context, expr string, from, to model.Time, step time.Duration) ([]Series, error) {
	if c.shelf != nil {
		return c.keptRange(ctx, expr, from, to, step)
	}
	return c.fetchRange(ctx, expr, from, to, step)
}

func (c *Client) fetchRange(ctx context.Context, expr string, from, to model.Time, step time.Duration) ([]Series, error) {
	var all []Series
	for ; !from.After(to); from = from.Add(maxPoints * step) {
		part, err := c.evaluate(ctx, "query_range", url.Values{
			"query": {expr}, "start": {from.String()}, "end": {min(from.Add((maxPoints-1)*step), to).String()},
			"step": {strconv.FormatFloat(step.Seconds(), 'f', -1, 64)},
		})
		if err != nil {
			return nil, err
		}
		all = append(all, part...)
	}
	return all, nil
}

// LabelSets lists the series that s selects in a span. Servers answer from
// their index and may add series that lived only near it.
func (c *Client) LabelSets(ctx context.Context, s promql.Selector, span timespan.Span) ([]model.LabelSet, error) {
	if c.shelf != nil && c.shelf.middle.Duration() > 0 && c.shelf.middle.Clip(span) == c.shelf.middle {
		return c.keptLabelSets(ctx, s, span)
	}
	return c.fetchLabelSets(ctx, s, span)
}

func (c *Client) fetchLabelSets(ctx context.Context, s promql.Selector, span timespan.Span) ([]model.LabelSet, error) {
	data, err := c.call(ctx, "series", url.Values{"match[]": {s.String()}, "start": {span.From.String()}, "end": {span.To.String()}})
	var sets []model.LabelSet
	data.ForEach(func(_, set gjson.Result) bool {
		sets = append(sets, labelsOf(set))
		return true
	})
	return sets, err
}

func (c *Client) evaluate(ctx context.Context, endpoint string, form url.Values) ([]Series, error) {
	data, err := c.call(ctx, endpoint, form)
	if err != nil {
		return nil, err
	}
	result := data.Get("result")
	if !result.Exists() {
		return nil, fmt.Errorf("%s answered a query with no result field; check that it is a Prometheus-compatible server", c)
	}
	var all []Series
	result.ForEach(func(_, item gjson.Result) bool {
		var s Series
		item.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "metric":
				s.Labels = labelsOf(value)
			case "value":
				s.add(value, value)
			case "values":
				s.Points = make([]Point, 0, strings.Count(value.Raw, "]"))
				value.ForEach(s.add)
			case "histogram":
				s.addNative(value, value)
			case "histograms":
				value.ForEach(s.addNative)
			}
			return true
		})
		if len(s.Points)+len(s.Native) > 0 {
			all = append(all, s)
		}
		return true
	})
	return all, nil
}

// add appends a [time, "value"] pair. It has the shape of a gjson iterator.
func (s *Series) add(_, pair gjson.Result) bool {
	var p Point
	finite := false
	pair.ForEach(func(_, field gjson.Result) bool {
		if field.Type == gjson.Number {
			p.T = model.Time(math.Round(field.Num * 1000))
			return true
		}
		v, err := strconv.ParseFloat(field.Str, 64)
		p.V, finite = v, err == nil && !math.IsNaN(v) && !math.IsInf(v, 0)
		return false
	})
	if finite {
		s.Points = append(s.Points, p)
	}
	return true
}

func labelsOf(object gjson.Result) model.LabelSet {
	set := model.LabelSet{}
	object.ForEach(func(name, value gjson.Result) bool {
		// Interning also keeps a label from holding the whole answer in memory.
		set[model.LabelName(unique.Make(name.Str).Value())] = model.LabelValue(unique.Make(value.Str).Value())
		return true
	})
	return set
}
