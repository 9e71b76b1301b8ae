package forecast

import (
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
	"gpubooster/internal/slo"
)

// A Range is a forecast figure. The truth should lie from Low to High nine times in ten.
// It is no figure.Estimate, so that it cannot pass for a measurement.
type Range struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

func rangeOf(value, a, b float64) Range { return Range{value, min(value, a, b), max(value, a, b)} }

// A Forecast is what a server would do under some traffic.
type Forecast struct {
	// likely has the fitted costs, and fast and slow those at the ends of their range.
	likely, fast, slow *trial
	slack              float64
}

// Figure returns a figure, unless the model does not give it. It gives rates of tokens and requests, the
// mean and percentiles of each latency, running requests and the cache hit ratio.
func (f *Forecast) Figure(of figure.Figure) (Range, bool) {
	r := rangeOf(f.likely.value(of), f.fast.value(of), f.slow.value(of))
	if of.Stat == figure.StatQuantile || of.Signal == catalog.TTFT {
		// These also depend on how requests happen to meet, which the costs do not move.
		r.Low, r.High = r.Low*math.Exp(-f.slack), r.High*math.Exp(f.slack)
	}
	return r, !math.IsNaN(r.Low+r.High) && !math.IsInf(r.High, 0)
}

// Judge returns Met if the whole range meets every latency objective, Missed if all of it misses one, and otherwise Undetermined.
func (f *Forecast) Judge(objectives []slo.Objective) slo.Verdict {
	switch {
	case f.slow.missed(objectives) == nil:
		return slo.Met
	case f.fast.missed(objectives) != nil:
		return slo.Missed
	default:
		return slo.Undetermined
	}
}

// LikelyMeets reports whether the likeliest values meet every latency objective.
func (f *Forecast) LikelyMeets(objectives []slo.Objective) bool {
	return f.likely.missed(objectives) == nil
}

// missed returns the latency objective that the trial misses by most, or nil.
func (t *trial) missed(objectives []slo.Objective) (worst *slo.Objective) {
	most := 1.0
	for i, o := range objectives {
		if !o.Figure.IsLatency() || o.Comparison != slo.AtMost {
			continue
		}
		if times := t.value(o.Figure) / o.Target; times > most {
			worst, most = &objectives[i], times
		}
	}
	return worst
}

// farthest is how many doublings from the data a forecast may reach.
const farthest = 6

// Forecast runs the model. The error is a *RefusalError.
func (m *Model) Forecast(s Server, t Traffic) (*Forecast, error) {
	load, err := m.draw(s, t)
	if err != nil {
		return nil, err
	}
	costs := m.costsOn(s, m.parameters)
	f := &Forecast{likely: try(s, costs, load, t.isSteady())}
	if f.slack, err = m.slack(s, t, f.likely); err != nil {
		return nil, err
	}
	f.fast, f.slow = try(s, costs.Scaled(math.Exp(-f.slack)), load, t.isSteady()), try(s, costs.Scaled(math.Exp(f.slack)), load, t.isSteady())
	return f, nil
}

// LikelyMeets is Forecast.LikelyMeets at a third of the cost, for a search.
func (m *Model) LikelyMeets(s Server, t Traffic, objectives []slo.Objective) bool {
	_, meets := m.LikelyValue(figure.Throughput, s, t, objectives)
	return meets
}

// LikelyValue returns a figure without its range, for a search, unless the objectives would be missed.
func (m *Model) LikelyValue(f figure.Figure, s Server, t Traffic, objectives []slo.Objective) (_ float64, meets bool) {
	load, err := m.draw(s, t)
	if err != nil {
		return 0, false
	}
	run := try(s, m.costsOn(s, m.parameters), load, t.isSteady())
	return run.value(f), run.missed(objectives) == nil
}

// mostRequests keeps a forecast within some seconds.
const mostRequests = 1_000_000

func (m *Model) draw(s Server, t Traffic) (perfmodel.Load, error) {
	heaviest := m.seen[len(m.seen)-1]
	inFlight := min(float64(t.Streams)+t.Rate*t.Output.Mean*heaviest.gap, float64(s.Engines*s.MaxSequences))
	steadyCount := max(1500, 12*inFlight)
	count := max(float64(t.Requests), steadyCount)
	for _, p := range t.Phases {
		count += p.Rate * p.Length.Seconds()
	}
	if count > mostRequests || t.Streams > mostRequests/12 {
		return perfmodel.Load{}, fmt.Errorf("that takes over %d requests to model; forecast a part of the fleet, or a shorter run", mostRequests)
	}
	if t.Streams == 0 && !(t.peakRate() > 0) {
		return perfmodel.Load{}, errors.New("there is no traffic to forecast")
	}
	load := t.load(s.Settings, max(int(steadyCount), 4*t.Streams))
	if len(load.Requests) == 0 {
		return load, errors.New("there is too little traffic to forecast")
	}
	return load, nil
}

// slack returns the logarithm of the factor by which the costs may be off for some traffic. It has three
// parts: what the data leaves open, the error on held-out data, and the distance from the data.
func (m *Model) slack(s Server, t Traffic, likely *trial) (float64, error) {
	const nineInTen, leastError = 1.645, 0.02
	t = t.Blended()
	distance := m.distance(s, t, likely)
	if distance > farthest {
		t = t.Times(1 / float64(s.Engines))
		return 0, &RefusalError{fmt.Sprintf("that is %.0f doublings of the batch and the lengths away from the data", distance), t}
	}
	return nineInTen * math.Hypot(math.Hypot(m.uncertainty(s, t, likely), m.perDoubling()*distance), math.Hypot(max(m.Check.Error, leastError), m.doubt)), nil
}

// perDoubling returns what the form of the model may miss, each time that a batch or a length doubles. Data
// of one load tests no form: a step's time may then grow with any power of the batch from 0 to 1.
func (m *Model) perDoubling() float64 {
	const tested, untested = 0.035, math.Ln2 * 0.29 // The second factor is the deviation of such a power.
	doublingsSeen := math.Log2(m.seen[len(m.seen)-1].inFlight / m.seen[0].inFlight)
	return untested + (tested-untested)*min(doublingsSeen, 1)
}

// distance counts the doublings that lead from the nearest observation to a forecast. A smaller batch lies
// between the observations and an empty step, and so is near.
func (m *Model) distance(s Server, t Traffic, likely *trial) float64 {
	doublings := func(a, b float64) float64 { return math.Abs(math.Log2(max(a, 1) / max(b, 1))) }
	running := likely.value(figure.Mean(catalog.RunningRequests)) / float64(s.Engines)
	nearest := math.Inf(1)
	for _, p := range m.seen {
		seen := p.Traffic.Blended()
		// A reply's length matters only through the context that it makes.
		lengths := max(doublings(t.Prompt.Mean, seen.Prompt.Mean), doublings(t.Prompt.Mean+t.Output.Mean/2, seen.Prompt.Mean+seen.Output.Mean/2))
		resharding := 2 * doublings(float64(s.TensorParallel), float64(p.Server.TensorParallel))
		nearest = min(nearest, math.Hypot(doublings(max(running, p.inFlight), p.inFlight), lengths)+resharding)
	}
	return nearest
}

// uncertainty returns the relative standard error of the GPU time that a request takes, by the covariance of the fit.
func (m *Model) uncertainty(s Server, t Traffic, likely *trial) float64 {
	if m.covariance == nil {
		return worstCheck
	}
	running := max(likely.value(figure.Mean(catalog.RunningRequests))/float64(s.Engines), 1)
	computed := t.Prompt.Mean * (1 - t.Reuse)
	decode := perfmodel.Work{Decoding: int(running), Context: int(running * (t.Prompt.Mean + t.Output.Mean/2))}
	prefill := perfmodel.Work{Prefill: int(computed), Attended: int(computed * t.Prompt.Mean / 2)}
	logTime := func(p parameters) float64 {
		costs := m.costsOn(s, p)
		return math.Log(costs.StepTime(prefill).Seconds() + costs.StepTime(decode).Seconds()*t.Output.Mean/running)
	}
	const nudge = 0.1
	slopes := mat.NewVecDense(parameterCount, nil)
	for i := range parameterCount {
		moved := m.parameters
		moved[i] += nudge
		slopes.SetVec(i, (logTime(moved)-logTime(m.parameters))/nudge)
	}
	return math.Sqrt(mat.Inner(slopes, m.covariance, slopes))
}
