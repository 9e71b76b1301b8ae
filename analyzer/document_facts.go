package analyzer

import (
	"fmt"
	"slices"
	"strings"

	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

// A phrase words one figure: text has a %s for its value.
type phrase struct {
	text   string
	figure catalog.Figure
}

// say joins the phrases whose figures were measured.
func (s *Scope) say(phrases ...phrase) string {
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

func (s *Scope) trafficFacts(span Range) report.Facts {
	window := " over " + seconds(span.PeakWindowSeconds)
	return report.Facts{
		{Label: "Output", Value: s.say(phrase{"%s tokens", catalog.OutputTokens.Total()}, phrase{"mean %s", catalog.OutputTokens.Rate()},
			phrase{"peak %s", catalog.PeakThroughput}, phrase{"low %s" + window, catalog.LowThroughput})},
		{Label: "With prompts", Value: s.say(phrase{"%s prompt tokens", catalog.PromptTokens.Total()}, phrase{"mean %s", catalog.TotalThroughput},
			phrase{"peak %s", catalog.PeakTotalThroughput}, phrase{"low %s", catalog.LowTotalThroughput})},
		{Label: "Requests", Value: s.say(phrase{"%s finished", catalog.Requests.Total()}, phrase{"%s", catalog.Requests.Rate()}, phrase{"%s failed", catalog.RequestErrorRatio},
			phrase{"%s abandoned", catalog.RequestAbandonedRatio}, phrase{"%s running", catalog.RunningRequests.Mean()}, phrase{"%s waiting on average", catalog.WaitingRequests.Mean()})},
		{Label: "Tap", Value: s.Tap.String()},
	}
}

func (s *Scope) cacheFacts() report.Facts {
	return report.Facts{
		{Label: "Cache hits", Value: s.say(phrase{"%s of prompt tokens", catalog.CacheHitRatio}, phrase{"GPU %s", catalog.GPUCacheHitRatio}, phrase{"external %s", catalog.ExternalCacheHits})},
		{Label: "LMCache", Value: s.say(phrase{"%s of its lookups hit", catalog.LMCacheOwnHitRatio}, phrase{"%s evictions", catalog.LMCacheEvictions.Total()})},
		{Label: "KV cache", Value: s.say(phrase{"%s in use", catalog.KVUsage.Mean()}, phrase{"%s at most", catalog.KVUsage.Max()}, phrase{"%s preemptions", catalog.Preemptions.Total()})},
	}
}

func (s *Scope) gpuFacts() report.Facts {
	text := s.say(phrase{"%s busy", catalog.GPUUtilization.Mean()}, phrase{"%s of memory", catalog.GPUMemoryUtilization}, phrase{"%s each", catalog.GPUPower.Mean()})
	if s.GPUsFleetWide && text != "" {
		text += " (fleet-wide: no mapping says which GPUs are these engines')"
	}
	return report.Facts{{Label: "GPUs", Value: text}}
}

func (s *Scope) latencyBlocks() (blocks []report.Block) {
	table := report.Table{Columns: []report.Column{{Title: "Latency"}, {Title: "mean", Numeric: true}}}
	for _, p := range catalog.Percentiles {
		table.Columns = append(table.Columns, report.Column{Title: fmt.Sprintf("p%g", p), Numeric: true})
	}
	for _, signal := range latencies {
		row := report.Cells(signal.Title, s.say(phrase{"%s", signal.Mean()}))
		for _, p := range catalog.Percentiles {
			row = append(row, report.Text{Text: s.say(phrase{"%s", signal.Percentile(p)})})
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
