package view

import (
	"fmt"
	"strings"

	"gpubooster/analyzer"
	"gpubooster/analyzer/planning"
	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

func headroomSentence(h *analyzer.Headroom) string {
	if h == nil {
		return "not known: too few requests were judged against a latency or error objective"
	}
	switch {
	case h.Forecast == nil:
		return measuredHeadroom(h)
	case h.Reached: // A limit that was measured is worth more than one that is forecast.
		return measuredHeadroom(h) + "; " + forecastHeadroom(h.Forecast)
	default:
		return forecastHeadroom(h.Forecast)
	}
}

func forecastHeadroom(h *planning.Headroom) string {
	return fmt.Sprintf("forecast: a replica takes %s of the usual requests, and got at most %s; the model was off by %s on data that it had not seen",
		capacityRate(h.Capacity), report.Quantity(h.PeakRate, catalog.PerSecond), percent(h.Check.Error))
}

func measuredHeadroom(h *analyzer.Headroom) string {
	load := func(v float64) string { return report.Quantity(v, catalog.TokensPerSecond) }
	held := "the service objectives held"
	if len(h.Unproven) > 0 {
		held = "no service objective was proven missed"
	}
	var text string
	switch {
	case h.HeldUpTo != nil:
		text = fmt.Sprintf("%s up to %s; one was missed at the highest load judged, %s, which was too brief to prove a limit", held, load(*h.HeldUpTo), load(h.PeakLoad))
	case !h.Reached:
		text = fmt.Sprintf("limit not reached: %s at the highest load judged, %s", held, load(h.PeakLoad))
	case h.Limit == nil:
		return "none: service objectives were mostly missed at every load up to the highest judged, " + load(h.PeakLoad)
	default:
		text = fmt.Sprintf("%s up to %s; the highest load judged, %s, was %s of that", held, load(*h.Limit), load(h.PeakLoad), percent(h.PeakLoad / *h.Limit))
	}
	if len(h.Unproven) > 0 {
		text += " (unproven there: " + strings.Join(h.Unproven, ", ") + ")"
	}
	return text
}

func (r Report) briefHeadroom() report.Facts {
	if len(r.Models) != 1 || r.Models[0].Headroom == nil {
		return nil
	}
	return report.Facts{{Label: "Headroom", Value: headroomSentence(r.Models[0].Headroom)}}
}

func (r Report) headroomBlocks() []report.Block {
	if r.Partial || r.Source.Log != "" {
		return nil
	}
	var facts report.Facts
	for _, m := range r.Models {
		facts = append(facts, report.Fact{Label: title(m), Value: headroomSentence(m.Headroom)})
	}
	return append(measured(facts), report.Notes{fmt.Sprintf(
		"Load counts prompt and output tokens, in steps of %s that had enough requests to judge. For higher loads, see booster-analyze forecast.",
		seconds(min(r.Range.StepSeconds, r.Range.PeakWindowSeconds)))})
}

// energy writes joules in the unit that electricity is sold in.
func energy(joules float64) string {
	if wattHours := joules / 3600; wattHours < 1000 {
		return report.Number(wattHours) + " Wh"
	}
	return report.Number(joules/3.6e6) + " kWh"
}

func (s scope) costFacts() report.Facts {
	c := s.Cost
	if c == nil && s.Priced {
		return report.Facts{{Label: "Cost", Value: "not known: " + s.CostMissing}}
	}
	var parts []string
	if c != nil && c.Joules != nil {
		parts = append(parts, energy(*c.Joules))
	}
	if c != nil && c.Price != nil {
		parts = append(parts, report.Number(*c.Price)+" in GPU time")
	}
	if parts == nil {
		return nil
	}
	return report.Facts{{Label: "Cost", Value: strings.Join(parts, " and ") + " per million output tokens"}}
}

func (s scope) costBlocks() []report.Block {
	c := s.Cost
	if c == nil {
		return []report.Block{report.Notes{"Not known: " + s.CostMissing + "."}}
	}
	stats := report.Stats{{Label: "GPU time", Value: report.Text{Text: report.Number(c.GPUHours) + " hours"}, Note: "while tokens were measured"}}
	note := "Prompts and idle time are included."
	if c.Joules != nil {
		stats = append(stats, report.Stat{Label: "Energy", Value: report.Text{Text: energy(*c.Joules)}, Note: "per million output tokens"})
		note += " Energy is that of the GPUs alone."
	}
	if c.Price != nil {
		stats = append(stats, report.Stat{Label: "Cost", Value: report.Text{Text: report.Number(*c.Price)}, Note: "per million output tokens, in the price's currency"})
	} else {
		note += " A cost needs gpus.hourly_price in booster.yaml."
	}
	return []report.Block{stats, report.Notes{note}}
}
