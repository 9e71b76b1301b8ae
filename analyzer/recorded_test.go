package analyzer_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"

	"gpubooster/analyzer"
	"gpubooster/internal/config"
	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/inventory"
	"gpubooster/internal/query"
	"gpubooster/internal/sim"
	"gpubooster/internal/timespan"
)

// backfill evaluates the rules for long reports on a server and writes their
// series into h, as promtool does. Like a real group they run at no round time.
func backfill(ctx context.Context, url string, from, to time.Time, h *embedded.History) error {
	cfg := config.Default()
	cfg.Prometheus.URL = url
	client, scope, err := inventory.Connect(cfg)
	if err != nil {
		return err
	}
	span := timespan.Span{From: model.TimeFromUnix(from.Unix() + 77), To: model.TimeFromUnix(to.Unix())}
	found, err := inventory.Read(ctx, client, scope, span)
	if err != nil {
		return err
	}
	for _, rule := range (query.Writer{Inventory: found, Scheme: cfg.Scheme}).History() {
		found, err := client.Range(ctx, rule.Expr, span.From, span.To, rule.Interval)
		for _, s := range found {
			name := labels.NewBuilder(labels.FromStrings(model.MetricNameLabel, rule.Name))
			for label, value := range s.Labels {
				name.Set(string(label), string(value))
			}
			series := name.Labels()
			for _, p := range s.Points {
				err = errors.Join(err, h.Sample(series, p.T.Time(), p.V))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestRecordingRulesGiveTheSameAnswersOrAreNotUsed(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	s := sim.HealthyDay(simStart)
	s.Duration, s.ScrapeInterval, s.Load = 8*day, time.Minute, sim.DailyLoad(0.2, 0.6)
	s.Workload.Output.Median = 20
	s.Outages = []sim.Outage{{Host: "sim-1", From: 3 * day, For: time.Hour}}
	// The counter of failures is born in this burst, with all of them.
	s.ErrorBursts = []sim.ErrorBurst{{From: 2*day + time.Second, For: 50 * time.Second, Share: 1}}
	end := simStart.Add(s.Duration)
	dir := embeddedtest.Blocks(t, func(h *embedded.History) error {
		_, err := sim.Play(t.Context(), s, func(s sim.Scrape) error { return h.Scrape(s.Time, s.Job, s.Instance, s.Up, s.Gatherer) })
		return err
	})
	server := embeddedtest.Start(t, embedded.Options{DataDir: dir})
	raw := analyze(t, server.URL(), end.Add(-7*day), end)
	rules := embedded.NewHistory(dir)
	if err := errors.Join(backfill(t.Context(), server.URL(), simStart.Add(day/20), end, rules), server.Close(), rules.Close()); err != nil {
		t.Fatal(err)
	}
	url := embeddedtest.ServeDir(t, dir)

	recorded := analyze(t, url, end.Add(-7*day), end)
	if raw.Source.Recorded || !recorded.Source.Recorded {
		t.Fatalf("recorded: %t without the rules and %t with them", raw.Source.Recorded, recorded.Source.Recorded)
	}
	for name, want := range raw.Figures {
		got, ok := recorded.Figures[name]
		tolerance := 0.002
		if strings.HasPrefix(name, "peak_") || strings.HasPrefix(name, "low_") {
			tolerance = 0.25 // Of other windows, which hold as few as 40 requests.
		}
		if !ok || math.Abs(got.Value-want.Value) > tolerance*want.Value+1e-9 {
			t.Errorf("%s is %+v from the rules and %+v without", name, got, want)
		}
	}
	for i, want := range raw.Objectives {
		if got := recorded.Objectives[i]; got.Verdict != want.Verdict {
			t.Errorf("%s is %s from the rules and %s without", want.Name(), got.Verdict, want.Verdict)
		}
	}

	if analyze(t, url, simStart, end).Source.Recorded {
		t.Error("the rules were used for a range that begins before them")
	}
	for _, selector := range []string{`instance="sim-0:8000"`, `instance!="sim-0:8000"`} {
		cfg := config.Default()
		cfg.Prometheus.URL, cfg.Prometheus.Selector.Text = url, selector
		a, err := analyzer.New(cfg)
		if err != nil {
			t.Fatal(err)
		}
		to := model.TimeFromUnix(end.Unix())
		if r, err := a.Analyze(t.Context(), timespan.Span{From: to.Add(-7 * day), To: to}); err != nil || r.Source.Recorded {
			t.Errorf("the sums over all replicas were used for %s (%v)", selector, err)
		}
	}
}
