package report

import "strings"

// SpreadsheetText puts an apostrophe before what a spreadsheet would take for a formula.
func SpreadsheetText(text string) string {
	text = OneLine(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}
