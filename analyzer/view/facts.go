package view

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
)

// A phrase words one figure: text has a %s for its value.
type phrase struct {
	text   string
	figure figure.Figure
}

// say joins the phrases whose figures were measured.
func (s scope) say(phrases ...phrase) string {
	var parts []string
	for _, p := range phrases {
		if value, ok := s.Figures[p.figure.Name]; ok {
			parts = append(parts, fmt.Sprintf(p.text, report.Bounded(value, p.figure.Unit)))
		}
	}
	return strings.Join(parts, ", ")
}

// measured returns one block of the facts that have a value, if any has.
func measured(groups ...report.Facts) []report.Block {
	facts := slices.DeleteFunc(slices.Concat(groups...), func(f report.Fact) bool { return f.Value == "" })
	if len(facts) == 0 {
		return nil
	}
	return []report.Block{facts}
}

func (s scope) trafficFacts(span analyzer.Range) report.Facts {
	window := " over " + seconds(span.PeakWindowSeconds)
	return report.Facts{
		{Label: "Output", Value: s.say(phrase{"%s tokens", figure.Total(catalog.OutputTokens)}, phrase{"mean %s", figure.Rate(catalog.OutputTokens)},
			phrase{"peak %s", figure.PeakThroughput}, phrase{"low %s" + window, figure.LowThroughput})},
		{Label: "With prompts", Value: s.say(phrase{"%s prompt tokens", figure.Total(catalog.PromptTokens)}, phrase{"mean %s", figure.TotalThroughput},
			phrase{"peak %s", figure.PeakTotalThroughput}, phrase{"low %s", figure.LowTotalThroughput})},
		{Label: "Requests", Value: s.say(phrase{"%s finished", figure.Total(catalog.Requests)}, phrase{"%s", figure.Rate(catalog.Requests)}, phrase{"%s failed", figure.ErrorRatio},
			phrase{"%s abandoned", figure.AbandonedRatio}, phrase{"%s running", figure.Mean(catalog.RunningRequests)}, phrase{"%s waiting on average", figure.Mean(catalog.WaitingRequests)})},
		{Label: "Tap", Value: tapSentence(s.Tap)},
	}
}

// tapSentence says where latencies and failures come from.
func tapSentence(t *analyzer.Tap) string {
	switch {
	case t == nil:
		return ""
	case len(t.UsedFor) == 0:
		return fmt.Sprintf("sees only %s of the traffic, so latencies are the engines' own", percent(t.Share))
	case !slices.Contains(t.UsedFor, catalog.TTFT.Name):
		return "gives " + strings.Join(t.UsedFor, ", ") + ", but not TTFT, since not every reply is streamed"
	default:
		return "gives " + strings.Join(t.UsedFor, ", ")
	}
}

func (s scope) cacheFacts() report.Facts {
	return report.Facts{
		{Label: "Cache hits", Value: s.say(phrase{"%s of prompt tokens", figure.CacheHitRatio}, phrase{"GPU %s", figure.GPUCacheHitRatio}, phrase{"external %s", figure.ExternalCacheHitRatio})},
		{Label: "LMCache", Value: s.say(phrase{"%s of its lookups hit", figure.LMCacheHitRatio}, phrase{"%s evictions", figure.Total(catalog.LMCacheEvictions)})},
		{Label: "KV cache", Value: s.say(phrase{"%s in use", figure.Mean(catalog.KVUsage)}, phrase{"%s at most", figure.Max(catalog.KVUsage)}, phrase{"%s preemptions", figure.Total(catalog.Preemptions)})},
	}
}

func (s scope) gpuFacts() report.Facts {
	text := s.say(phrase{"%s busy", figure.Mean(catalog.GPUUtilization)}, phrase{"%s of memory", figure.GPUMemoryUtilization}, phrase{"%s each", figure.Mean(catalog.GPUPower)})
	if s.GPUsFleetWide && text != "" {
		text += " (fleet-wide: no mapping says which GPUs are these engines')"
	}
	return report.Facts{{Label: "GPUs", Value: text}}
}

func (s scope) latencyBlocks() (blocks []report.Block) {
	table := report.Table{Columns: []report.Column{{Title: "Latency"}, {Title: "mean", Numeric: true}}}
	for _, p := range figure.Percentiles {
		table.Columns = append(table.Columns, report.Column{Title: fmt.Sprintf("p%g", p), Numeric: true})
	}
	for _, signal := range analyzer.Latencies {
		row := report.Cells(signal.Title, s.say(phrase{"%s", figure.Mean(signal)}))
		for _, p := range figure.Percentiles {
			row = append(row, report.Text{Text: s.say(phrase{"%s", figure.Percentile(signal, p)})})
		}
		if row[2].Text != "" {
			table.Rows = append(table.Rows, row)
		}
	}
	if len(table.Rows) > 0 {
		blocks = append(blocks, table)
	}
	return blocks
}
