package figure

import (
	"slices"
	"time"

	"gpubooster/internal/catalog"
	"gpubooster/internal/promql"
	"gpubooster/internal/query"
	"gpubooster/internal/tally"
)

// Total returns the figure for a counter's growth.
func Total(s *catalog.Signal) Figure {
	return Figure{Name: s.Name, Title: s.Title, Unit: s.Unit, Signal: s, Stat: StatTotal}
}

// Rate returns the figure for a counter's growth per second.
func Rate(s *catalog.Signal) Figure {
	f := Figure{Name: s.Name + "_per_second", Title: s.Title + " per second", Unit: catalog.PerSecond, Signal: s, Stat: StatRate}
	if s.Unit == catalog.Tokens {
		f.Unit = catalog.TokensPerSecond
	}
	if s == catalog.OutputTokens {
		f.Title = "Throughput"
	}
	return f
}

// Rates of tokens. A total has prompt and output tokens together.
var (
	Throughput          = Rate(catalog.OutputTokens)
	TotalThroughput     = tokenRate("total", "Total throughput", catalog.PromptTokens, StatTotalRate)
	PeakThroughput      = tokenRate("peak_output", "Peak throughput", catalog.OutputTokens, StatPeakRate)
	LowThroughput       = tokenRate("low_output", "Lowest throughput", catalog.OutputTokens, StatLowRate)
	PeakTotalThroughput = tokenRate("peak_total", "Peak total throughput", catalog.PromptTokens, StatPeakRate)
	LowTotalThroughput  = tokenRate("low_total", "Lowest total throughput", catalog.PromptTokens, StatLowRate)
)

func tokenRate(name, title string, s *catalog.Signal, stat Stat) Figure {
	return Figure{Name: name + "_tokens_per_second", Title: title, Unit: catalog.TokensPerSecond, Signal: s, Stat: stat}
}

// counters returns those that a rate adds up.
func (f Figure) counters() []*catalog.Signal {
	if f.Stat != StatRate && f.Signal == catalog.PromptTokens {
		return []*catalog.Signal{catalog.PromptTokens, catalog.OutputTokens}
	}
	return []*catalog.Signal{f.Signal}
}

// needs returns an error for the first of the signals that c lacks.
func (c *Counts) needs(signals ...*catalog.Signal) error {
	for _, s := range signals {
		if !c.Has(s) {
			return NotExportedError{s}
		}
	}
	return nil
}

func totalOf(f Figure, c *Counts) (Estimate, error) {
	return Exactly(c.Counters[f.Signal]), c.needs(f.Signal)
}

func totalQuery(f Figure, w query.Writer, win Window) Query {
	return exactQuery(perDeployment(w, f.Signal, w.Series(f.Signal, promql.Over("increase", win.Length))))
}

// growth returns that of some counters, and the time that it took. A step without one of them
// counts only with its downtime, since a missing counter is not zero.
func (s Step) growth(counters []*catalog.Signal) (growth float64, known time.Duration) {
	if s.Known == 0 {
		return 0, 0
	}
	for _, counter := range counters {
		if !s.Has(counter) {
			return 0, s.Down
		}
		growth += s.Counters[counter]
	}
	return growth, s.Known
}

// rateOf counts downtime, and leaves out the time that was not measured.
func rateOf(f Figure, c *Counts) (Estimate, error) {
	var growth, seconds float64
	counters := f.counters()
	for _, step := range c.Steps {
		g, known := step.growth(counters)
		growth, seconds = growth+g, seconds+known.Seconds()
	}
	wasOnlyDown := seconds > 0 && !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Scraped > 0 })
	if err := c.needs(counters...); err != nil && !wasOnlyDown {
		return Estimate{}, err
	}
	if seconds == 0 {
		return Estimate{}, ErrTooShort
	}
	return Exactly(growth / seconds), nil
}

func (f Figure) sumQuery(w query.Writer, read promql.Reading) (sum string) {
	for i, s := range f.counters() {
		if one := perDeployment(w, s, w.Series(s, read)); i == 0 {
			sum = one
		} else {
			sum = promql.Format("(%s + %s)", sum, one)
		}
	}
	return sum
}

// watched has a 1 for each deployment with a replica that is scraped, whether up or down.
func watched(w query.Writer) string { return promql.Group(w.ByDeployment(), w.ReplicaUp()) }

// orDown is 0 where every replica is down.
func orDown(w query.Writer, rate string) string {
	return promql.Format("(%s or %s == 0)", rate, promql.Max(w.ByDeployment(), w.ReplicaUp()))
}

func rateQuery(f Figure, w query.Writer, win Window) Query {
	if !win.IsWhole {
		return exactQuery(orDown(w, f.sumQuery(w, win.rate())))
	}
	// Without the offset, Prometheus 2 counts both ends of a range of whole minutes.
	minutes := promql.Format("count_over_time((%s)[%s:1m] offset 1s)", watched(w), win.Length)
	return exactQuery(promql.Format("(%s / 60 / %s)", f.sumQuery(w, promql.Over("increase", win.Length)), minutes))
}

// extremeRateOf picks among the fine steps that were mostly measured.
func extremeRateOf(f Figure, c *Counts) (Estimate, error) {
	if err := c.needs(f.Signal); err != nil {
		return Estimate{}, err
	}
	var rates []float64
	counters := f.counters()
	for _, step := range c.FineSteps {
		if growth, known := step.growth(counters); known >= step.Length*9/10 {
			rates = append(rates, growth/known.Seconds())
		}
	}
	if len(rates) == 0 {
		return Estimate{}, ErrTooShort
	}
	// Traffic in the steps that were left out can make the mean pass every other step.
	// A lone step is read at other scrapes than the mean, and so can differ from it too.
	if mean, err := rateOf(f, c); err == nil && (len(c.FineSteps) > 1 || len(c.Steps) == 1 && c.Steps[0].Length == c.FineSteps[0].Length) {
		rates = append(rates, mean.Value)
	}
	if f.Stat == StatPeakRate {
		return Exactly(slices.Max(rates)), nil
	}
	return Exactly(slices.Min(rates)), nil
}

// extremeRateQuery looks at the five-minute windows that were measured from their start.
func extremeRateQuery(f Figure, w query.Writer, win Window) Query {
	extreme := "min"
	if f.Stat == StatPeakRate {
		extreme = "max"
	}
	before := promql.Format("%s offset 5m", w.OfTargets(catalog.Up))
	return exactQuery(promql.OverTime(extreme, win.Length, promql.And(orDown(w, f.sumQuery(w, rate5m)), w.Identity, before)))
}

// WritesNoText reports whether a model did the work of an embeddings model or a reranker: at most one token a request.
func WritesNoText(t *tally.Tally) bool {
	requests := t.Counters[catalog.Requests]
	return requests > 0 && t.Has(catalog.OutputTokens) && t.Counters[catalog.OutputTokens] <= requests && t.Histograms[catalog.ITL].Count == 0
}
