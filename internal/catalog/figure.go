package catalog

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Stat says how a figure is computed.
type Stat int

// The statistics. Those from TotalRate on combine several signals, and their
// Figure names the signal that they need first.
const (
	Total    Stat = iota // A counter's growth.
	Rate                 // A counter's growth per measured second.
	Mean                 // The mean of a gauge over time, or of a histogram's samples.
	Max                  // The highest reading of a gauge on any one engine.
	Quantile             // A histogram's quantile.
	TotalRate
	PeakOutputRate
	LowOutputRate
	PeakTotalRate
	LowTotalRate
	HitRatio
	GPUHitRatio
	ExternalHitRatio
	LMCacheHitRatio
	ErrorRatio
	GPUMemoryRatio
	AbandonedRatio
)

// A Figure is one number that a report can show and an objective can judge.
type Figure struct {
	// Name ends with the unit, as in "ttft_p95_seconds".
	Name     string
	Title    string
	Unit     Unit
	Signal   *Signal
	Stat     Stat
	Quantile float64
}

// IsService reports whether f describes what a client gets: latency or errors.
// The other figures fall whenever demand is low.
func (f Figure) IsService() bool {
	return f.Stat == ErrorRatio || f.Stat == AbandonedRatio || slices.Contains([]*Signal{TTFT, ITL, TPOT, E2E, QueueTime, PrefillTime}, f.Signal)
}

// Percent returns a quantile as the percentage that it was named by.
func (f Figure) Percent() float64 { return math.Round(f.Quantile*1e10) / 1e8 }

// IsGPU reports whether f comes from a GPU exporter.
func (f Figure) IsGPU() bool { return f.Signal.IsGPU() }

// Figures that combine signals.
var (
	TotalThroughput     = Figure{Name: "total_tokens_per_second", Title: "Total throughput", Unit: TokensPerSecond, Signal: PromptTokens, Stat: TotalRate}
	PeakThroughput      = Figure{Name: "peak_output_tokens_per_second", Title: "Peak throughput", Unit: TokensPerSecond, Signal: OutputTokens, Stat: PeakOutputRate}
	LowThroughput       = Figure{Name: "low_output_tokens_per_second", Title: "Lowest throughput", Unit: TokensPerSecond, Signal: OutputTokens, Stat: LowOutputRate}
	PeakTotalThroughput = Figure{Name: "peak_total_tokens_per_second", Title: "Peak total throughput", Unit: TokensPerSecond, Signal: PromptTokens, Stat: PeakTotalRate}
	LowTotalThroughput  = Figure{Name: "low_total_tokens_per_second", Title: "Lowest total throughput", Unit: TokensPerSecond, Signal: PromptTokens, Stat: LowTotalRate}
	CacheHitRatio       = Figure{Name: "cache_hit_ratio", Title: "Cache hit ratio", Unit: Ratio, Signal: CachedTokens, Stat: HitRatio}
	GPUCacheHitRatio    = Figure{Name: "gpu_cache_hit_ratio", Title: "GPU cache hit ratio", Unit: Ratio, Signal: GPUCachedTokens, Stat: GPUHitRatio}
	ExternalCacheHits   = Figure{Name: "external_cache_hit_ratio", Title: "External cache hit ratio", Unit: Ratio, Signal: ExternalCachedTokens, Stat: ExternalHitRatio}
	LMCacheOwnHitRatio  = Figure{Name: "lmcache_hit_ratio", Title: "LMCache's own hit ratio", Unit: Ratio, Signal: LMCacheLookups, Stat: LMCacheHitRatio}
	RequestErrorRatio   = Figure{Name: "error_ratio", Title: "Error ratio", Unit: Ratio, Signal: HTTPRequests, Stat: ErrorRatio}
	// RequestAbandonedRatio is the share of requests whose client gave up, as at a timeout.
	RequestAbandonedRatio = Figure{Name: "abandoned_ratio", Title: "Abandoned requests", Unit: Ratio, Signal: TapRequests, Stat: AbandonedRatio}
	GPUMemoryUtilization  = Figure{Name: "gpu_memory_ratio", Title: "GPU memory", Unit: Ratio, Signal: GPUMemoryUsed, Stat: GPUMemoryRatio}
)

// Total returns the figure for a counter's growth.
func (s *Signal) Total() Figure {
	return Figure{Name: s.Name, Title: s.Title, Unit: s.Unit, Signal: s, Stat: Total}
}

// Rate returns the figure for a counter's growth per second.
func (s *Signal) Rate() Figure {
	f := Figure{Name: s.Name + "_per_second", Title: s.Title + " per second", Unit: PerSecond, Signal: s, Stat: Rate}
	if s.Unit == Tokens {
		f.Unit = TokensPerSecond
	}
	if s == OutputTokens {
		f.Title = "Throughput"
	}
	return f
}

// Mean returns the figure for the mean of a gauge or a histogram.
func (s *Signal) Mean() Figure {
	if s.Kind == Histogram {
		return s.figure(Mean, "_mean", " mean")
	}
	return s.figure(Mean, "", "")
}

// Max returns the figure for a gauge's highest reading on one engine.
func (s *Signal) Max() Figure { return s.figure(Max, "_max", ", highest on one engine") }

// Percentile returns the figure for a histogram's quantile p / 100.
func (s *Signal) Percentile(p float64) Figure {
	text := "p" + strconv.FormatFloat(p, 'f', -1, 64)
	f := s.figure(Quantile, "_"+text, " "+text)
	f.Quantile = p / 100
	return f
}

func (s *Signal) figure(stat Stat, name, title string) Figure {
	if s.Unit != Count {
		name += "_" + string(s.Unit)
	}
	return Figure{Name: s.Name + name, Title: s.Title + title, Unit: s.Unit, Signal: s, Stat: stat}
}

// Percentiles are those that every report gives.
var Percentiles = []float64{50, 90, 95, 99}

// Figures lists what every report measures.
func Figures() []Figure {
	all := []Figure{
		TotalThroughput, PeakThroughput, LowThroughput, PeakTotalThroughput, LowTotalThroughput,
		CacheHitRatio, GPUCacheHitRatio, ExternalCacheHits, LMCacheOwnHitRatio, RequestErrorRatio, RequestAbandonedRatio, GPUMemoryUtilization,
	}
	for _, s := range EngineSignals {
		switch s.Kind {
		case Counter:
			all = append(all, s.Total(), s.Rate())
		case Amount, Level:
			all = append(all, s.Mean(), s.Max())
		case Histogram:
			all = append(all, s.Mean())
			for _, p := range Percentiles {
				all = append(all, s.Percentile(p))
			}
		}
	}
	for _, s := range GPUSignals {
		all = append(all, s.Mean())
	}
	return all
}

// ShortName is f's name in an objective: a customary one, or Name without a
// unit that the rest already implies.
func (f Figure) ShortName() string {
	switch {
	case f == OutputTokens.Rate():
		return "throughput"
	case f == TotalThroughput:
		return "total_throughput"
	case f == Requests.Rate():
		return "request_rate"
	case f == WaitingRequests.Mean():
		return "queue_length"
	case f.Stat == Mean || f.Stat == Max || f.Stat == Quantile || f.Stat == GPUMemoryRatio:
		return strings.TrimSuffix(f.Name, "_"+string(f.Unit))
	default:
		return f.Name
	}
}

var percentileName = regexp.MustCompile(`^(.+)_p(\d\d?(?:\.\d+)?)(?:_[a-z]+)?$`)

// FigureNamed finds a figure by its name or short name. A histogram has every
// percentile between 0 and 100, as in "ttft_p99.9".
func FigureNamed(name string) (Figure, bool) {
	candidates := Figures()
	if m := percentileName.FindStringSubmatch(name); m != nil {
		p, _ := strconv.ParseFloat(m[2], 64) // The pattern admits only numbers.
		for _, s := range EngineSignals {
			if s.Kind == Histogram && s.Name == m[1] && p > 0 {
				candidates = append(candidates, s.Percentile(p))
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
