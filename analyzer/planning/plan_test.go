package planning

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
	"go.yaml.in/yaml/v3"

	"gpubooster/internal/catalog"
	"gpubooster/internal/config"
	"gpubooster/internal/deployment"
	"gpubooster/internal/engine"
	"gpubooster/internal/figure"
	"gpubooster/internal/forecast"
	"gpubooster/internal/inventory"
	"gpubooster/internal/sim"
	"gpubooster/internal/slo"
)

// meetsDefaults reports whether one replica of a scenario holds the default latency objectives at a rate.
func meetsDefaults(t *testing.T, s sim.Scenario, rate float64) bool {
	t.Helper()
	s.Replicas, s.Load, s.Duration = s.Replicas[:1], sim.ConstantLoad(rate), 10*time.Minute
	truth, err := sim.Play(t.Context(), s, func(sim.Scrape) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	ttft, _ := truth.TTFT.Quantile(0.95)
	itl, _ := truth.ITL.Quantile(0.95)
	return ttft <= 200*time.Millisecond && itl <= 50*time.Millisecond
}

func TestPlanHoldsWhatTheSimulatorThenDoes(t *testing.T) {
	s := ramp(2, 20)
	cfg := config.Default()
	cfg.GPUs.HourlyPrice = 3
	a, err := Plan(t.Context(), play(t, s), cfg, Question{Rate: 100, Changes: []engine.Change{{Setting: "--max-num-seqs", Proposed: "64"}}})
	if err != nil || len(a.Forecasts) != 1 || !a.Simulated {
		t.Fatalf("got %+v, %v", a, err)
	}
	f := a.Forecasts[0]
	capped := ramp(0, 0)
	capped.Replicas[0].Config.MaxNumSeqs = 64
	for _, c := range []struct {
		forecast.Capacity
		sim.Scenario
	}{{f.Now.Capacity, s}, {f.Capacity, capped}} {
		t.Logf("%+v", c.Capacity)
		if !meetsDefaults(t, c.Scenario, c.Rate.Low) || meetsDefaults(t, c.Scenario, c.Rate.High) {
			t.Errorf("the simulator's capacity is outside %+v", c.Capacity)
		}
	}
	if f.Capacity.Limit != forecast.SequenceSlots || f.Now.Verdict != slo.Met || !f.Overloaded {
		t.Errorf("limited by %s, overloaded %t, and %s as it is", f.Capacity.Limit, f.Overloaded, f.Now.Verdict)
	}
	if _, isGiven := f.Figures["ttft_p95_seconds"]; isGiven {
		t.Error("a queue that grows without end has a first-token time")
	}
	if n, rate := float64(*f.ReplicasNeeded), f.Capacity.Rate.Value; n*rate < 100 || (n-1)*rate >= 100 {
		t.Errorf("%g replicas of %g requests a second for 100", n, rate)
	}
	// Two replicas of four GPUs ran for half an hour, and one would have done.
	wantNear(t, "the money saved", f.Now.Schedule.Saved.Cost.Value, 6, 0.001)
}

func TestHoursCutAPeriodThatSpansThem(t *testing.T) {
	at := func(hour, minute int) model.Time {
		return model.Time(time.Date(2026, 3, 1, hour, minute, 0, 0, time.UTC).UnixMilli())
	}
	hours := byHour([]period{{From: at(23, 40), To: at(25, 10)}})
	for hour, want := range map[int]time.Duration{23: 20 * time.Minute, 0: time.Hour, 1: 10 * time.Minute} {
		if len(hours[hour]) != 1 || hours[hour][0].Duration() != want {
			t.Errorf("hour %d has %v, want %s", hour, hours[hour], want)
		}
	}
}

func TestReplayWaitsForAReplicaToLoad(t *testing.T) {
	// A replica takes 10 requests a second, each for 5 s. After ten minutes the rate goes from 5 to 12.
	replicas := fleet{
		[]forecast.Capacity{{Rate: forecast.Range{Value: 10}}},
		func(_ int, utilization float64) float64 { return 50 * utilization },
	}
	var periods []period
	for i, rate := range []float64{5, 5, 12, 12, 12, 5, 5, 5} {
		from := model.Time(0).Add(time.Duration(i) * 5 * time.Minute)
		periods = append(periods, period{From: from, To: from.Add(5 * time.Minute), rate: rate})
	}
	a := Autoscaler{Threshold: 40, Utilization: 0.8, MinReplicas: 1, MaxReplicas: 2, LoadSeconds: 225, ScaleDownSeconds: 300}
	r := a.replay(replicas, periods)
	// 15 s to notice and 225 s to load leave a backlog of 480, which two replicas clear in 60 s.
	if len(r.Breaches) != 1 || r.Breaches[0].Start.Unix() != 600 {
		t.Fatalf("the breaches are %v, want one from 600 s", r.Breaches)
	}
	wantNear(t, "the breach", r.BreachSeconds, 300, 0.06)
	// The second replica runs from 10 minutes in until 5 minutes after the rate fell.
	wantNear(t, "the replica-hours", r.ReplicaHours, (40.0+20)/60, 0.01)

	a.MinReplicas = 2
	if r := a.replay(replicas, periods); len(r.Breaches) > 0 {
		t.Errorf("two replicas breach: %v", r.Breaches)
	}
}

func TestScaledObjectKeepsNamesAsText(t *testing.T) {
	id := deployment.ID{Model: "org/\"x\"}\n---\n: y", Labels: model.LabelSet{"namespace": "prod"}}
	a := Answer{Forecasts: []Forecast{
		{ID: id, Autoscaler: &Autoscaler{Threshold: 12.5, podLabels: model.LabelSet{"pod": "chat-7d9f8b6c54-x2k9p"}}},
		{ID: id, Autoscaler: &Autoscaler{}},
	}}
	w, err := inventory.Writer(config.Default(), inventory.Expected())
	if err != nil {
		t.Fatal(err)
	}
	text, err := a.ScaledObjects(w, "http://prometheus:9090", "")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for decoder, o := yaml.NewDecoder(bytes.NewReader(text)), new(scaledObject); decoder.Decode(o) == nil; {
		names = append(names, o.Metadata.Namespace+"/"+o.Spec.ScaleTargetRef.Name)
		if _, err := parser.NewParser(parser.Options{}).ParseExpr(o.Spec.Triggers[0].Metadata.Query); err != nil {
			t.Error(err)
		}
	}
	if want := []string{"prod/chat", "prod/org-x-y"}; !slices.Equal(names, want) {
		t.Errorf("the targets are %q, want %q in\n%s", names, want, text)
	}
}

func TestAFewLongPromptsDoNotAskForAnIdleFleet(t *testing.T) {
	d := mustFit(t, play(t, ramp(2, 20)))
	p := planner{Deployment: d, objectives: onLatency(config.Default().All())}
	var rates []float64
	// The first tokens of these prompts miss a p95 by themselves from a share of 5%.
	for _, share := range []float64{0.03, 0.04, 0.049, 0.06} {
		usual, surge := workload{Traffic: d.mix}, workload{Traffic: d.mix}
		surge.Others = forecast.Others{Share: share, Prompt: forecast.Lengths{Mean: 28_000}, Output: forecast.Lengths{Mean: 300}}
		r, err := p.size(oneEngine(d.Server), []workload{usual, surge})
		if err != nil || !slices.Equal(r.waived[1], []string{"ttft_p95"}) {
			t.Fatalf("with a share of %g, %v are waived: %v", share, r.waived, err)
		}
		rates = append(rates, r.capacities[1].Rate.Value)
	}
	if slices.Max(rates) > 2.5*slices.Min(rates) {
		t.Errorf("twice the long prompts moved the capacity through %v", rates)
	}
}

func TestHeadroomHoldsWhatTheSimulatorThenDoes(t *testing.T) {
	s := ramp(2, 20)
	h := mustFit(t, play(t, s)).Headroom(config.Default().All())
	if h == nil || !meetsDefaults(t, s, h.Capacity.Rate.Low) || meetsDefaults(t, s, h.Capacity.Rate.High) {
		t.Fatalf("the simulator's capacity is outside %+v", h)
	}
	// The last five minutes have a mean of 18.5 requests a second, on two replicas.
	wantNear(t, "a replica's peak rate", h.PeakRate, 9.25, 0.05)
}

func TestClientsThatWaitForRepliesOverloadNothing(t *testing.T) {
	d := mustFit(t, play(t, ramp(2, 20)))
	p, history := planner{Deployment: d, objectives: onLatency(config.Default().All())}, d.demand()
	capped := oneEngine(d.Server)
	capped.MaxSequences = 8
	r, err := p.size(capped, history.workloads)
	if err != nil {
		t.Fatal(err)
	}
	history.periods = []period{{Span: history.periods[0].Span, rate: 20, replicas: 1, clients: 32}}
	asItWas, err := p.outlook(r, history, 1)
	if err != nil || asItWas.Overloaded {
		t.Fatalf("got %+v, %v", asItWas, err)
	}
	// By Little's law, the clients are the rate times the time of a request.
	wantNear(t, "the clients", asItWas.Figures["e2e_mean_seconds"].Value*asItWas.Figures[figure.Rate(catalog.Requests).Name].Value, 32, 0.1)
	if doubled, err := p.outlook(r, history.asked(Question{Traffic: 2}), 1); err != nil || !doubled.Overloaded {
		t.Errorf("at twice the rate, got %+v, %v", doubled, err)
	}
}

func TestASurgeIsForecastAsSlowAsItWas(t *testing.T) {
	s := sim.DemoDay(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC))
	s.Duration, s.Surges[0].From = 90*time.Minute, time.Hour
	s.Load = func(at time.Duration) float64 { return 4 + 10*min(at.Hours(), 1) }
	a, err := Plan(t.Context(), play(t, s), config.Default(), Question{})
	if err != nil || len(a.Forecasts) != 1 {
		t.Fatalf("got %+v, %v", a, err)
	}
	// In the simulator, first tokens then took about a minute.
	f := a.Forecasts[0]
	if ttft := f.Figures["ttft_p95_seconds"]; !f.Overloaded && ttft.High < 30 {
		t.Errorf("the surge is forecast to have a TTFT p95 of %+v", ttft)
	}
}
