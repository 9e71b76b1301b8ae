// Package promql builds PromQL as text.
//
// An empty expression stands for series that the server does not have. An operation on
// one is empty too, and a union leaves it out. Every other result is safe as an operand.
package promql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// A Reading says what to take of each series, given its selector.
type Reading func(selector string) string

// Current reads each series as it is.
func Current(selector string) string { return selector }

// Over reads each series through a function of a range, such as rate. The window
// may be a dashboard's variable.
func Over(function, window string) Reading {
	return func(selector string) string { return fmt.Sprintf("%s(%s[%s])", function, selector, window) }
}

// Duration writes the length of a window.
func Duration(d time.Duration) string { return model.Duration(d).String() }

// Number writes v without the noise of binary arithmetic.
func Number(v float64) string { return strconv.FormatFloat(v, 'g', 12, 64) }

// Format fills a format with operands, unless one of them is empty.
func Format(format string, operands ...string) string {
	if slices.Contains(operands, "") {
		return ""
	}
	args := make([]any, len(operands))
	for i, operand := range operands {
		args[i] = operand
	}
	return fmt.Sprintf(format, args...)
}

// Labels lists the labels of a grouping or a join.
type Labels []model.LabelName

// With returns l and those of the names that it lacks.
func (l Labels) With(names ...model.LabelName) Labels {
	for _, name := range names {
		if !slices.Contains(l, name) {
			l = append(slices.Clip(l), name)
		}
	}
	return l
}

// String returns the list in brackets.
func (l Labels) String() string { return "(" + model.LabelNames(l).String() + ")" }

// Aggregate applies an operator such as sum to expr.
func Aggregate(operator string, by Labels, expr string) string {
	if len(by) == 0 {
		return Format("%s(%s)", operator, expr)
	}
	return Format("%s by %s (%s)", operator, by.String(), expr)
}

// Sum adds up the series of expr.
func Sum(by Labels, expr string) string { return Aggregate("sum", by, expr) }

// Max takes the largest of the series of expr.
func Max(by Labels, expr string) string { return Aggregate("max", by, expr) }

// Group has a 1 for each group in which expr has a series.
func Group(by Labels, expr string) string { return Aggregate("group", by, expr) }

func present(exprs []string) []string {
	return slices.DeleteFunc(slices.Clone(exprs), func(e string) bool { return e == "" })
}

func operator(name string, on Labels) string {
	if on == nil {
		return " " + name + " "
	}
	return " " + name + " on " + on.String() + " "
}

// First takes each series from the first expression that has one with the same
// values of the labels in on, or of all labels if on is nil.
func First(on Labels, exprs ...string) string {
	if exprs = present(exprs); len(exprs) < 2 {
		return strings.Join(exprs, "")
	}
	return "(" + strings.Join(exprs, operator("or", on)) + ")"
}

// Or is First on all labels.
func Or(exprs ...string) string { return First(nil, exprs...) }

// And keeps the series of expr that have a match in the condition.
func And(expr string, on Labels, condition string) string {
	return Format("(%s%s%s)", expr, operator("and", on), condition)
}

// Unless keeps the series of expr that have no match in the condition, which may be empty.
func Unless(expr string, on Labels, condition string) string {
	if condition == "" {
		return expr
	}
	return Format("(%s%s%s)", expr, operator("unless", on), condition)
}

// Plus adds expressions that have the labels in by, any of which may lack a series.
func Plus(by Labels, exprs ...string) string { return combine("sum", by, exprs) }

// Largest takes the largest of expressions that have the labels in by, any of which may lack a series.
func Largest(by Labels, exprs ...string) string { return combine("max", by, exprs) }

// combine marks each expression with a label, so that "or" keeps all of their series.
func combine(operator string, by Labels, exprs []string) string {
	if exprs = present(exprs); len(exprs) < 2 {
		return strings.Join(exprs, "")
	}
	for i := 1; i < len(exprs); i++ {
		exprs[i] = SetLabel(exprs[i], "term", strconv.Itoa(i))
	}
	return Aggregate(operator, by, Or(exprs...))
}

// Ratio has no value where the whole is zero.
func Ratio(part, whole string) string { return Format("(%s / (%s > 0))", part, whole) }

// SetLabel gives every series of expr a label.
func SetLabel(expr string, name model.LabelName, value string) string {
	return Format(`label_replace(%s, %q, %s, "", "")`, expr, string(name), strconv.Quote(value))
}

// CopyLabel gives a label the value of another, on the series that have that one.
func CopyLabel(expr string, to, from model.LabelName) string {
	return ExtractLabel(expr, to, from, "(.+)")
}

// ExtractLabel gives a label the first group of a pattern, where another label matches it.
func ExtractLabel(expr string, to, from model.LabelName, pattern string) string {
	return Format(`label_replace(%s, %q, "$1", %q, %q)`, expr, string(to), string(from), pattern)
}

// OverTime applies an aggregation such as avg to the value of expr at each minute of a window.
func OverTime(aggregation, window, expr string) string {
	if model.LegacyValidation.IsValidMetricName(expr) {
		return Over(aggregation+"_over_time", window)(expr)
	}
	return Format("%s_over_time((%s)[%s:1m])", aggregation, expr, window)
}
