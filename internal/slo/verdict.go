package slo

import (
	"gpubooster/internal/figure"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
)

// onShare returns o as an upper limit on the share of its bad events.
func (o Objective) onShare() Objective { return Objective{Comparison: AtMost, Target: o.Budget()} }

// JudgeEvents gives the verdict on an objective with a budget.
func (o Objective) JudgeEvents(events figure.Events) Verdict {
	if events.All == 0 {
		return NoData
	}
	return o.onShare().Judge(events.Share())
}

// Evaluate returns the value of o's figure with its verdict, or else why there is no value.
func (o Objective) Evaluate(c *figure.Counts) (figure.Estimate, Verdict, error) {
	value, err := o.Figure.Of(c)
	switch {
	case err != nil:
		return value, NoData, err
	case o.HasBudget():
		return value, o.JudgeEvents(o.Events(&c.Tally)), nil
	default:
		return value, o.Judge(value), nil
	}
}

// QueriedVerdicts gives the verdict that each value of a VerdictQuery stands for.
var QueriedVerdicts = []Verdict{Missed, Undetermined, Met}

// VerdictQuery is Evaluate as PromQL over a whole range. A deployment without data has no series.
func (o Objective) VerdictQuery(w query.Writer, length string) string {
	whole := figure.Window{Length: length, IsWhole: true}
	q := o.Figure.Query(w, whole)
	if o.HasBudget() && o.Figure != figure.Availability {
		events := o.Figure.EventsQuery(w, o.Target)
		// A deployment with no series of bad events had none.
		isWithin := func(bad string) string {
			return promql.Format("(%s <= bool %s)", events.Share(bad, whole), o.onShare().limit())
		}
		hasEvents := promql.Format("(%s > bool 0) == 1", promql.OverTime("sum", length, events.All))
		return promql.Format("(%s == 0 or 1 + %s or 2 * (%s))", isWithin(events.Bad), isWithin(events.MayBeBad), hasEvents)
	}
	best, worst := q.Upper, q.Lower
	if o.Comparison == AtMost {
		best, worst = q.Lower, q.Upper
	}
	admits := func(bound string) string {
		return promql.Format("(%s %s bool %s)", bound, string(o.Comparison), o.limit())
	}
	if best == worst {
		return promql.Format("(2 * %s)", admits(best))
	}
	return promql.Or(promql.Format("2 * (%s == 1)", admits(worst)), admits(best))
}

// limit writes the target with its slack.
func (o Objective) limit() string {
	if o.Comparison == AtMost {
		return promql.Number(o.Target * (1 + slack))
	}
	return promql.Number(o.Target * (1 - slack))
}
