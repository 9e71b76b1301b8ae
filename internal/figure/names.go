package figure

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpubooster/internal/catalog"
)

func named(s *catalog.Signal, stat Stat, name, title string) Figure {
	if s.Unit != catalog.Count {
		name += "_" + string(s.Unit)
	}
	return Figure{Name: s.Name + name, Title: s.Title + title, Unit: s.Unit, Signal: s, Stat: stat}
}

// Percentiles are those that every report gives.
var Percentiles = []float64{50, 90, 95, 99}

// All lists what every report measures.
func All() []Figure {
	all := []Figure{
		Availability, TotalThroughput, PeakThroughput, LowThroughput, PeakTotalThroughput, LowTotalThroughput,
		CacheHitRatio, GPUCacheHitRatio, ExternalCacheHitRatio, LMCacheHitRatio, ErrorRatio, AbandonedRatio, GPUMemoryUtilization,
	}
	for _, s := range catalog.EngineSignals {
		switch s.Kind {
		case catalog.Counter:
			all = append(all, Total(s), Rate(s))
		case catalog.Amount, catalog.Level:
			all = append(all, Mean(s), Max(s))
		case catalog.Histogram:
			all = append(all, Mean(s))
			for _, p := range Percentiles {
				all = append(all, Percentile(s, p))
			}
		}
	}
	for _, s := range catalog.GPUSignals {
		all = append(all, Mean(s))
	}
	return all
}

// ShortName is f's name in an objective: a customary one, or Name without a
// unit that the rest already implies.
func (f Figure) ShortName() string {
	switch {
	case f == Throughput:
		return "throughput"
	case f == TotalThroughput:
		return "total_throughput"
	case f.Stat == StatRate && f.Signal == catalog.Requests:
		return "request_rate"
	case f.Stat == StatMean && f.Signal == catalog.WaitingRequests:
		return "queue_length"
	case slices.Contains([]Stat{StatMean, StatMax, StatQuantile, StatGPUMemory, StatAvailability}, f.Stat):
		return strings.TrimSuffix(f.Name, "_"+string(f.Unit))
	default:
		return f.Name
	}
}

var percentileName = regexp.MustCompile(`^(.+)_p(\d\d?(?:\.\d+)?)(?:_[a-z]+)?$`)

// Named finds a figure by its name or short name. A histogram has every
// percentile between 0 and 100, as in "ttft_p99.9".
func Named(name string) (Figure, bool) {
	candidates := All()
	if m := percentileName.FindStringSubmatch(name); m != nil {
		p, _ := strconv.ParseFloat(m[2], 64) // The pattern admits only numbers.
		for _, s := range catalog.EngineSignals {
			if s.Kind == catalog.Histogram && s.Name == m[1] && p > 0 {
				candidates = append(candidates, Percentile(s, p))
			}
		}
	}
	for _, f := range candidates {
		if f.Name == name || f.ShortName() == name {
			return f, true
		}
	}
	return Figure{}, false
}
