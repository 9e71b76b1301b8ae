package backtest_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	promconfig "github.com/prometheus/common/config"
	"github.com/prometheus/common/model"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/value"
	promengine "github.com/prometheus/prometheus/promql"
	promrules "github.com/prometheus/prometheus/rules"
	"github.com/prometheus/prometheus/tsdb"

	"gpubooster/internal/embedded"
	"gpubooster/internal/embedded/embeddedtest"
	"gpubooster/internal/promapi"
	"gpubooster/internal/timespan"
	"gpubooster/rules/backtest"
)

const (
	semantics      = "testdata/semantics.yml"
	scrapeInterval = 15 * time.Second
	historyLength  = 5 * time.Hour
)

var (
	epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	stale = math.Float64frombits(value.StaleNaN)
)

type sample struct {
	labels labels.Labels
	at     time.Time
	value  float64
}

// troubledFleet returns, oldest first, what Prometheus would store of targets
// that crash, leave discovery and drop series, stale markers included.
func troubledFleet(seed uint64, staggered bool) (all []sample) {
	random := rand.New(rand.NewPCG(seed, 0))
	// flip changes a state so that it lasts about the given numbers of scrapes.
	flip := func(on *bool, onFor, offFor int) {
		if *on && random.IntN(onFor) == 0 || !*on && random.IntN(offFor) == 0 {
			*on = !*on
		}
	}
	for i := range 3 {
		start := epoch
		if staggered {
			start = start.Add(time.Duration(random.IntN(15_000)) * time.Millisecond)
		}
		listed, up, flagged, busy, requests, listedFor := true, true, false, false, 0.0, 0
		live := map[string]bool{}
		for at := start; at.Before(epoch.Add(historyLength)); at = at.Add(scrapeInterval) {
			// An interval can be told only of a target that stays for a few scrapes.
			if listedFor++; !listed || listedFor > 4 {
				flip(&listed, 300, 12)
			}
			flip(&up, 80, 6)
			flip(&flagged, 4, 10)
			flip(&busy, 25, 25)
			page := map[string]float64{}
			switch {
			case !listed:
				listedFor = 0
			case !up:
				page["up"], requests = 0, 0
			default:
				queue := random.IntN(5)
				if busy {
					queue += 6
				}
				requests += float64(queue * 15)
				page["up"], page["queue"], page["requests_total"] = 1, float64(queue), requests
				if flagged {
					page["flag"] = 1
				}
			}
			for _, name := range []string{"up", "queue", "requests_total", "flag"} {
				v, present := page[name]
				if !present {
					v = stale
				}
				if present || live[name] {
					all = append(all, sample{labels.FromStrings("__name__", name, "job", "engine", "instance", fmt.Sprint("gpu", i)), at, v})
				}
				live[name] = present
			}
		}
	}
	slices.SortStableFunc(all, func(a, b sample) int { return a.at.Compare(b.at) })
	return all
}

func blocksOf(t *testing.T, samples []sample) string {
	return embeddedtest.Blocks(t, func(h *embedded.History) error {
		for _, s := range samples {
			if err := h.Sample(s.labels, s.at, s.value); err != nil {
				return err
			}
		}
		return nil
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func spanOf(from, to time.Duration) timespan.Span {
	return timespan.Span{From: model.Time(epoch.Add(from).UnixMilli()), To: model.Time(epoch.Add(to).UnixMilli())}
}

func run(t *testing.T, url, rules string, span timespan.Span) *backtest.Result {
	t.Helper()
	client := must(promapi.NewClient(url, "", promconfig.DefaultHTTPClientConfig))
	result, err := backtest.Run(t.Context(), client, must(backtest.Load("rules.yml", []byte(rules))), span)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func semanticsText() string { return string(must(os.ReadFile(semantics))) }

// evaluateForReal runs the groups of Prometheus' rules manager on a TSDB while the
// samples arrive, and returns the firings within span that ALERTS shows.
func evaluateForReal(t *testing.T, samples []sample, span timespan.Span) []backtest.Firing {
	opts := tsdb.DefaultOptions()
	opts.WALSegmentSize = -1
	db := must(tsdb.Open(t.TempDir(), nil, nil, opts, nil))
	defer db.Close()
	db.DisableCompactions()
	ctx := context.Background()
	ask := promrules.EngineQueryFunc(promengine.NewEngine(promengine.EngineOpts{
		MaxSamples: 1e6, Timeout: time.Minute, EnableAtModifier: true, EnableNegativeOffset: true,
		NoStepSubqueryIntervalFn: func(int64) int64 { return time.Minute.Milliseconds() },
	}), db)
	manager := promrules.NewManager(&promrules.ManagerOptions{
		QueryFunc: ask, AppendableV2: db, Queryable: db, Logger: promslog.NewNopLogger(),
		NotifyFunc: func(context.Context, string, ...*promrules.Alert) {},
	})
	groups, errs := manager.LoadGroups(time.Minute, labels.EmptyLabels(), "", nil, false, semantics)
	if errs != nil {
		t.Fatal(errs)
	}
	var firings []backtest.Firing
	open := map[string]int{}
	from, to := span.From.Time().UTC(), span.To.Time().UTC()
	// Evaluation begins with the first scrape.
	for now := samples[0].at.Add(scrapeInterval - 1).Truncate(scrapeInterval); !now.After(to); now = now.Add(scrapeInterval) {
		app := db.Appender(ctx)
		for ; len(samples) > 0 && !samples[0].at.After(now); samples = samples[1:] {
			must(app.Append(0, samples[0].labels, samples[0].at.UnixMilli(), samples[0].value))
		}
		if err := app.Commit(); err != nil {
			t.Fatal(err)
		}
		for _, name := range groupOrder {
			g := groups[promrules.GroupKey(semantics, name)]
			if now.UnixMilli()%g.Interval().Milliseconds() != 0 {
				continue
			}
			for _, alert := range g.AlertingRules() {
				alert.SetRestored(true)
			}
			g.Eval(ctx, now)
		}
		still := map[string]int{}
		for _, s := range must(ask(ctx, `ALERTS{alertstate="firing"}`, now)) {
			i, ok := open[s.Metric.String()]
			if !ok {
				f := backtest.Firing{Alert: s.Metric.Get("alertname"), Labels: model.LabelSet{}, Start: now}
				labels.NewBuilder(s.Metric).Del("__name__", "alertname", "alertstate").Range(func(l labels.Label) {
					f.Labels[model.LabelName(l.Name)] = model.LabelValue(l.Value)
				})
				i, firings = len(firings), append(firings, f)
			}
			still[s.Metric.String()], firings[i].End = i, now.Add(scrapeInterval)
		}
		open = still
	}
	firings = slices.DeleteFunc(firings, func(f backtest.Firing) bool { return !f.End.After(from) })
	for i := range firings {
		f := &firings[i]
		if f.FiringAtStart = f.Start.Before(from); f.FiringAtStart {
			f.Start = from
		}
		if f.FiringAtEnd = f.End.After(to); f.FiringAtEnd {
			f.End = to
		}
	}
	return firings
}

// groupOrder has the groups that record before those that read them.
var groupOrder = []string{"records", "late", "alerts", "in-order", "delayed", "limited"}

// lines returns firings in a form that can be compared whatever their order.
func lines(firings []backtest.Firing) (all []string) {
	for _, f := range firings {
		all = append(all, fmt.Sprint(f.Alert, f.Labels, " ", f.Start.Sub(epoch), " ", f.End.Sub(epoch), " ", f.FiringAtStart, " ", f.FiringAtEnd))
	}
	slices.Sort(all)
	return all
}
