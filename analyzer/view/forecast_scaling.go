package view

import (
	"fmt"
	"strconv"
	"strings"

	"gpubooster/analyzer/planning"
	"gpubooster/internal/catalog"
	"gpubooster/internal/report"
)

func (p plan) hourBlocks() []report.Block {
	if p.Schedule == nil {
		return nil
	}
	hasPresent := p.Now != nil && p.Now.Schedule != nil
	t := report.Table{Columns: []report.Column{{Title: "Hour (UTC)"}, {Title: "Peak rate", Numeric: true}, {Title: "Had", Numeric: true}}}
	if hasPresent {
		t.Columns = append(t.Columns, report.Column{Title: "Needed as it is", Numeric: true})
	}
	t.Columns = append(t.Columns, report.Column{Title: "Needed", Numeric: true})
	for i, h := range p.Hours {
		row := []string{fmt.Sprintf("%02d:00", h.Hour), report.Quantity(h.PeakRate, catalog.PerSecond), report.Number(h.Had)}
		if hasPresent {
			row = append(row, ranged(p.Now.Hours[i].Needed, catalog.Count))
		}
		t.Rows = append(t.Rows, report.Cells(append(row, ranged(h.Needed, catalog.Count))...))
	}

	c := p.outlookColumns("Scaled by the hour")
	schedule := func(label string, cell func(*planning.Schedule) string) {
		c.add(label, func(o *planning.Outlook) string {
			if o.Schedule == nil {
				return ""
			}
			return cell(o.Schedule)
		})
	}
	schedule("Had (measured)", func(s *planning.Schedule) string { return describeUsage(s.Had) })
	schedule("Needed", func(s *planning.Schedule) string { return describeHours(s.Needed) })
	schedule("Saved", func(s *planning.Schedule) string { return describeHours(s.Saved) })
	schedule("Money saved", func(s *planning.Schedule) string {
		if s.Saved.Cost == nil {
			return ""
		}
		return ranged(*s.Saved.Cost, catalog.Count)
	})
	return []report.Block{t, c.Table, report.Notes{"Totals are over the range, with no replica to spare. A saving below 0 is a further cost."}}
}

func describeHours(s planning.Spending) string {
	if s.GPUHours == nil {
		return ranged(s.ReplicaHours, catalog.Count) + " replica-hours"
	}
	return ranged(*s.GPUHours, catalog.Count) + " GPU-hours"
}

func describeUsage(u planning.Usage) string {
	switch {
	case u.GPUHours == nil:
		return report.Number(u.ReplicaHours) + " replica-hours"
	case u.Cost == nil:
		return report.Number(*u.GPUHours) + " GPU-hours"
	default:
		return report.Number(*u.GPUHours) + " GPU-hours, costing " + report.Number(*u.Cost)
	}
}

func (p plan) splitBlocks() []report.Block {
	if len(p.Splits) == 0 {
		return nil
	}
	t := report.Table{Columns: []report.Column{
		{Title: "Replicas"}, {Title: "Tensor parallel size", Numeric: true}, {Title: "Highest rate of all"}, {Title: "Limited by"},
	}}
	var notes report.Notes
	for _, s := range p.Splits {
		if s.Capacity == nil {
			notes = append(notes, fmt.Sprintf("No forecast for %s at a size of %d: %s.", describePools(s), s.TensorParallel, s.Reason))
			continue
		}
		t.Rows = append(t.Rows, report.Cells(describePools(s), strconv.Itoa(s.TensorParallel), capacityRate(*s.Capacity), capacityLimit(*s.Capacity)))
	}
	if t.Rows == nil {
		return []report.Block{notes}
	}
	return []report.Block{t, append(report.Notes{"The likeliest best is first. Where ranges overlap, only a load test can tell."}, notes...)}
}

func describePools(s planning.Split) string {
	if s.PrefillReplicas == 0 {
		return report.Plural(s.Replicas, "replica")
	}
	return fmt.Sprintf("%d prefill and %d decode", s.PrefillReplicas, s.Replicas-s.PrefillReplicas)
}

func (p plan) autoscalerBlocks() []report.Block {
	a := p.Autoscaler
	if a == nil {
		return nil
	}
	loadTime := seconds(a.LoadSeconds) + ", " + string(a.LoadSource)
	if a.LoadSource == planning.LoadTimeAssumed {
		loadTime += ": no replica was seen to start; booster-analyze forecast takes --load-time"
	}
	return []report.Block{report.Facts{
		{Label: "Signal", Value: fmt.Sprintf("requests running or waiting, %s for each replica (%s of its capacity)", report.Number(a.Threshold), percent(a.Utilization))},
		{Label: "Replicas", Value: fmt.Sprintf("%d to %d; one is removed after %s without need", a.MinReplicas, a.MaxReplicas, seconds(float64(a.ScaleDownSeconds)))},
		{Label: "Time to load", Value: loadTime},
		{Label: "Replayed cost", Value: describeUsage(a.Replay.Usage) + ", with up to " + report.Plural(a.Replay.MostReplicas, "replica")},
		{Label: "Replayed breaches", Value: describeBreaches(a.Replay)},
	}, report.Notes{"The threshold was chosen on the history that it is replayed on. booster-analyze forecast --keda FILE writes the ScaledObject."}}
}

func describeBreaches(r planning.Replay) string {
	if len(r.Breaches) == 0 {
		return "none"
	}
	const mostListed = 5
	starts := make([]string, len(r.Breaches))
	for i, b := range r.Breaches {
		starts[i] = report.Time(b.Start)
	}
	return strings.Join([]string{strconv.Itoa(len(r.Breaches)), seconds(r.BreachSeconds) + " in all", "from " + report.List(starts, mostListed)}, ", ")
}
