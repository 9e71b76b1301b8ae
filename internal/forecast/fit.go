// Package forecast fits package perfmodel to what a server was seen to do, and says with a range what it
// would do under other traffic or settings. Its functions are pure.
package forecast

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/mat"

	"gpubooster/internal/catalog"
	"gpubooster/internal/figure"
	"gpubooster/internal/perfmodel"
)

// An Observation is what a server did under some traffic.
type Observation struct {
	Server  Server
	Traffic Traffic
	// Seen holds exact figures. Those of evidence count, and the others are ignored.
	Seen map[figure.Figure]float64
}

// evidence lists the figures that a fit reads, each with the relative error that a right model still makes.
var evidence = []struct {
	figure.Figure
	noise float64
}{
	{figure.Mean(catalog.TPOT), 0.02}, {figure.Mean(catalog.ITL), 0.03}, {figure.Percentile(catalog.ITL, 50), 0.03},
	{figure.Mean(catalog.TTFT), 0.05}, {figure.Percentile(catalog.TTFT, 50), 0.1}, {figure.Percentile(catalog.TTFT, 99), 0.1},
	{figure.Mean(catalog.PrefillTime), 0.07}, {figure.Mean(catalog.E2E), 0.05}, {figure.Mean(catalog.RunningRequests), 0.07},
}

// A Model is the costs that fit one server, with how far they can be trusted.
type Model struct {
	// Check is the error on data that a fit did not see.
	Check    Check
	Hardware Hardware

	parameters
	covariance *mat.SymDense
	// doubt is a further relative error, for traffic whose mix and timing were inferred.
	doubt float64
	// fitted is the server whose costs they are.
	fitted Server
	seen   []point
}

// A Check says how a fit on the lighter loads did on the heaviest.
type Check struct {
	Fitted  int `json:"observations_fitted"`
	HeldOut int `json:"observations_held_out"`
	// Error is the mean relative error of the held-out figures.
	Error float64 `json:"error_ratio"`
}

func (c Check) String() string {
	return fmt.Sprintf("fitted on the %d lighter of %d observations, the model was off by %.1f%% on the rest", c.Fitted, c.Fitted+c.HeldOut, 100*c.Error)
}

// A RefusalError says that the data cannot support an answer, and which load test would.
type RefusalError struct {
	Reason string
	// Traffic is that of the test.
	Traffic Traffic
}

func (r *RefusalError) Error() string {
	load := "--concurrency 1,4,16"
	if t := r.Traffic; t.Streams > 0 {
		load = fmt.Sprintf("--concurrency %d,%d", max(t.Streams/8, 1), max(t.Streams/2, 2))
	} else if rate := t.peakRate(); rate > 0 {
		load = fmt.Sprintf("--rate %.3g,%.3g", rate/8, rate/2)
	}
	return fmt.Sprintf("%s; this load test of one replica would do: booster-loadtest run %s --input-tokens %.0f --output-tokens %.0f --duration 1m",
		r.Reason, load, cmp.Or(r.Traffic.Prompt.Mean, 1024), cmp.Or(r.Traffic.Output.Mean, 256))
}

// worstCheck is the error beyond which a model is not trusted at all.
const worstCheck = 0.25

// Fit returns the model of a server. The error is a *RefusalError.
func Fit(observations []Observation, h Hardware) (*Model, error) {
	return fit(observations, h, worstCheck)
}

// FitToSearch is Fit for a search whose proposals are then measured, and so takes a model however it did in its check.
// Near its limit, a server with a few very long prompts has latencies that no model repeats under other arrivals.
func FitToSearch(observations []Observation, h Hardware) (*Model, error) {
	return fit(observations, h, math.Inf(1))
}

func fit(observations []Observation, h Hardware, mostError float64) (*Model, error) {
	var points []point
	for _, o := range observations {
		if p, isUsable := newPoint(o); isUsable {
			points = append(points, p)
		}
	}
	if len(points) < 2 {
		refusal := &RefusalError{Reason: "a fit needs two observations with latencies or running requests, so that it can be checked"}
		if len(observations) > 0 {
			refusal.Traffic = Traffic{Prompt: observations[0].Traffic.Prompt, Output: observations[0].Traffic.Output}
		}
		return nil, refusal
	}
	slices.SortStableFunc(points, func(a, b point) int { return cmp.Compare(a.inFlight, b.inFlight) })
	m := &Model{Hardware: h, fitted: points[len(points)-1].Server, seen: points}
	m.Check = Check{Fitted: len(points) - max(len(points)/4, 1), HeldOut: max(len(points)/4, 1)}

	lighter := points[:m.Check.Fitted]
	m.parameters = firstGuess(lighter, m.priors())
	m.improve(lighter)
	m.Check.Error = m.meanError(points[m.Check.Fitted:])
	if !(m.Check.Error <= mostError) {
		return nil, &RefusalError{"the model does not describe this server: " + m.Check.String(), Traffic{Prompt: points[0].Traffic.Prompt, Output: points[0].Traffic.Output}}
	}
	m.improve(points)
	return m, nil
}

// A point is an observation with its requests drawn.
type point struct {
	Observation
	load perfmodel.Load
	// gap is about the time of a step, and inFlight about the requests that an engine held.
	gap, inFlight float64
}

func newPoint(o Observation) (p point, isUsable bool) {
	seen, t := o.Seen, o.Traffic.Blended()
	running, e2e := seen[figure.Mean(catalog.RunningRequests)], seen[figure.Mean(catalog.E2E)]
	if e2e == 0 && t.Rate > 0 {
		e2e = running / t.Rate
	}
	p = point{Observation: o, gap: cmp.Or(seen[figure.Mean(catalog.TPOT)], seen[figure.Mean(catalog.ITL)], e2e/max(t.Output.Mean, 1))}
	inFlight := cmp.Or(float64(t.Streams), t.peakRate()*cmp.Or(e2e, p.gap*t.Output.Mean))
	if !(p.gap > 0 && inFlight > 0 && t.Prompt.Mean >= 1 && t.Output.Mean >= 1) {
		return p, false
	}
	p.inFlight = inFlight / float64(o.Server.Engines)
	// A long run shows no more than one in which each stream has sent some dozens of requests.
	if t.Requests > max(40*t.Streams, 1000) {
		p.Traffic.Requests = 0
	}
	p.load = p.Traffic.load(o.Server.Settings, max(300, int(8*inFlight)))
	return p, len(p.load.Requests) > 0
}

// errors appends the logarithm of forecast over seen for each figure of evidence, divided by noise if weigh is true.
func (m *Model) errors(to []float64, p point, with parameters, weigh bool) []float64 {
	t := try(p.Server, m.costsOn(p.Server, with), p.load, p.Traffic.isSteady())
	for _, e := range evidence {
		if seen := p.Seen[e.Figure]; seen > 0 {
			miss := math.Log(t.value(e.Figure) / seen)
			if math.IsNaN(miss) || math.IsInf(miss, 0) {
				miss = 0
			}
			if weigh {
				// The loss grows in proportion for a large miss, so that one odd figure cannot pull the fit far.
				miss = math.Copysign(math.Sqrt(8*(math.Hypot(1, miss/e.noise/2)-1)), miss)
			}
			to = append(to, miss)
		}
	}
	return to
}

func (m *Model) meanError(points []point) float64 {
	var misses []float64
	for _, p := range points {
		misses = m.errors(misses, p, m.parameters, false)
	}
	var sum float64
	for _, miss := range misses {
		sum += math.Abs(math.Expm1(miss))
	}
	return sum / float64(len(misses))
}

func (m *Model) residuals(points []point, with parameters) *mat.VecDense {
	all := with.missesOf(m.priors())
	for _, p := range points {
		all = m.errors(all, p, with, true)
	}
	return mat.NewVecDense(len(all), all)
}

// improve runs Levenberg and Marquardt's method from the present parameters, and keeps their covariance.
// The scheduler moves in jumps, so slopes are taken over a wide step.
func (m *Model) improve(points []point) {
	const rounds, step, smallGain = 10, 0.08, 0.01
	residuals := m.residuals(points, m.parameters)
	for range rounds {
		slopes := mat.NewDense(residuals.Len(), len(m.parameters), nil)
		var columns sync.WaitGroup
		for i := range m.parameters {
			columns.Go(func() {
				moved := m.parameters
				moved[i] += step
				change := m.residuals(points, moved)
				change.SubVec(change, residuals)
				change.ScaleVec(1/step, change)
				slopes.SetCol(i, change.RawVector().Data)
			})
		}
		columns.Wait()
		before := mat.Dot(residuals, residuals)
		if residuals = m.descend(points, slopes, residuals); mat.Dot(residuals, residuals) > (1-smallGain)*before {
			return
		}
	}
}

// descend takes the least damped step that lowers the loss, if any does, and returns the residuals after it.
func (m *Model) descend(points []point, slopes *mat.Dense, residuals *mat.VecDense) *mat.VecDense {
	var gradient mat.VecDense
	gradient.MulVec(slopes.T(), residuals)
	for i, damping := range []float64{0.01, 3, 30, 300, 3000} {
		var (
			curvature mat.SymDense
			factors   mat.Cholesky
			move      mat.VecDense
		)
		curvature.SymOuterK(1, slopes.T())
		for j := range m.parameters {
			curvature.SetSym(j, j, curvature.At(j, j)+damping)
		}
		if !factors.Factorize(&curvature) || factors.SolveVecTo(&move, &gradient) != nil {
			continue
		}
		if covariance := new(mat.SymDense); i == 0 && factors.InverseTo(covariance) == nil {
			m.covariance = covariance
		}
		moved := m.parameters
		for j := range moved {
			moved[j] -= min(max(move.AtVec(j), -1), 1)
		}
		if after := m.residuals(points, moved); mat.Dot(after, after) < mat.Dot(residuals, residuals) {
			m.parameters = moved
			return after
		}
	}
	return residuals
}
