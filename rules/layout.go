package rules

import (
	"strings"

	"github.com/prometheus/prometheus/promql/parser"
)

// lineWidth is that of an expression, without the file's own indentation.
const lineWidth = 170

// layOut prints expr with the brackets that it needs, and breaks it only where a line would be too long.
func layOut(expr parser.Expr) string { return breakLines(withoutSpareBrackets(expr, nil, false), "") }

// withoutSpareBrackets drops those that neither bind anything nor show the order of mixed operators.
func withoutSpareBrackets(expr parser.Expr, outer *parser.BinaryExpr, isLeft bool) parser.Expr {
	switch e := expr.(type) {
	case *parser.ParenExpr:
		inner := withoutSpareBrackets(e.Expr, nil, false)
		operation, isBinary := inner.(*parser.BinaryExpr)
		if !isBinary || outer == nil {
			return inner
		}
		continuesChain := isLeft && outer.Op.IsSetOperator() && (operation.Op == parser.LOR) == (outer.Op == parser.LOR)
		if continuesChain || outer.Op.IsSetOperator() && !operation.Op.IsSetOperator() {
			return inner
		}
		e.Expr = inner
	case *parser.BinaryExpr:
		e.LHS, e.RHS = withoutSpareBrackets(e.LHS, e, true), withoutSpareBrackets(e.RHS, e, false)
	case *parser.AggregateExpr:
		e.Expr = withoutSpareBrackets(e.Expr, nil, false)
	case *parser.Call:
		for i, arg := range e.Args {
			e.Args[i] = withoutSpareBrackets(arg, nil, false)
		}
	}
	return expr
}

// breakLines returns expr without the indentation of its first line.
func breakLines(expr parser.Expr, indent string) string {
	if len(indent)+len(expr.String()) <= lineWidth {
		return expr.String()
	}
	deeper := indent + "  "
	switch e := expr.(type) {
	case *parser.BinaryExpr:
		left, right := breakLines(e.LHS, indent), e.ShortString()+" "+breakLines(e.RHS, deeper)
		lastLine := left[strings.LastIndex(left, "\n")+1:]
		if !e.Op.IsSetOperator() && len(lastLine)+len(right) < lineWidth {
			return left + " " + right
		}
		return left + "\n" + indent + right
	case *parser.ParenExpr:
		return "(" + breakLines(e.Expr, deeper) + ")"
	case *parser.AggregateExpr:
		if e.Param == nil {
			return e.ShortString() + "(\n" + deeper + breakLines(e.Expr, deeper) + ")"
		}
	case *parser.Call:
		var rest strings.Builder
		for _, arg := range e.Args[1:] {
			rest.WriteString(", " + arg.String())
		}
		return e.Func.Name + "(" + breakLines(e.Args[0], deeper) + rest.String() + ")"
	}
	return expr.String()
}
