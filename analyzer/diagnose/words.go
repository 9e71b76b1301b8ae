package diagnose

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpubooster/analyzer/measure"
	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/report"
	"gpubooster/internal/slo"
)

func percent(ratio float64) string { return report.Quantity(ratio, catalog.Ratio) }

func seconds(s float64) string { return report.Quantity(s, catalog.Seconds) }

func whole(n float64) string { return report.Number(math.Round(n)) }

// plain writes a number as a flag takes it.
func plain(v float64) string { return strconv.FormatFloat(v, 'f', -1, 64) }

// powerOfTwo returns the largest one that is at most v.
func powerOfTwo(v float64) float64 { return math.Exp2(math.Floor(math.Log2(v))) }

// mostListed is how many GPUs or replicas a sentence names.
const mostListed = 4

func gpuName(g *measure.GPU) string {
	if g.Index == "" {
		return cmp.Or(g.UUID, "a GPU") + " on " + g.Host
	}
	return "GPU " + g.Index + " on " + g.Host
}

func describeObjective(o slo.Objective, value figure.Estimate) string {
	return fmt.Sprintf("%s was %s (target %s).", o.Figure.Title, report.Against(value, o.Target, o.Figure.Unit), report.Target(o))
}

// describeLoad gives, as far as it is known, what an engine held and where the time to a first token went.
func describeLoad(st *stretch) string {
	var parts []string
	for _, part := range []struct {
		signal *catalog.Signal
		format string
	}{
		{catalog.RunningRequests, "%s requests ran on each engine"},
		{catalog.WaitingRequests, "%s waited on each"},
	} {
		if mean := st.mean(part.signal); mean >= 0 {
			parts = append(parts, fmt.Sprintf(part.format, report.Quantity(mean, part.signal.Unit)))
		}
	}
	if len(parts) == 0 {
		return describeFirstToken(st)
	}
	return " On average " + strings.Join(parts, " and ") + "." + describeFirstToken(st)
}

// describeFirstToken splits the mean time to a first token. The rest goes into tokenizing and the API server.
func describeFirstToken(st *stretch) string {
	total, queue, prefill := st.mean(catalog.TTFT), st.queueTime(), st.mean(catalog.PrefillTime)
	if math.IsNaN(total + queue + prefill) {
		return ""
	}
	const tooShortToName = 0.001
	if rest := total - queue - prefill; rest >= tooShortToName {
		return fmt.Sprintf(" A first token took %s: %s in the queue, %s of prefill and %s for the rest.", seconds(total), seconds(queue), seconds(prefill), seconds(rest))
	}
	return fmt.Sprintf(" A first token took %s: %s in the queue and %s of prefill.", seconds(total), seconds(queue), seconds(prefill))
}
